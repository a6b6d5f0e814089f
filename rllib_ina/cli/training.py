"""A staged run: train each size, score it, save it, and grow."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from numbers import Real
from shutil import rmtree
from statistics import fmean
from typing import Any

from ray.tune.utils import flatten_dict
from rich.console import Console
from tensorboardX import SummaryWriter

from rllib_ina.cli.display import progress_bar, score_table
from rllib_ina.cli.folder import RunFolder
from rllib_ina.cli.plan import Plan
from rllib_ina.compat.torch import has_compiler
from rllib_ina.env.check import check_sizes
from rllib_ina.env.score import cast, newcomers, score, summary
from rllib_ina.rllib.growth import factory_of
from rllib_ina.spec.team import Team

SAVE_EVERY = 120  # seconds
REPAYS_COMPILING = 20_000  # in a stage: updates times agents, or a runner's calls of its policy
LOGGED = ("team/", "env_runners/", "learners/", "evaluation/")
EVAL_SEED, FINAL_SEED = 1, 0  # a final score never uses the episodes that were watched


def train(plan: Plan, console: Console | None = None) -> int:
    """Run a plan to its end, or to Ctrl-C. Returns the exit status."""
    console, config = console or Console(highlight=False, markup=False), plan.config
    teams = check_sizes(factory_of(config), config.team_size, plan.sizes[1:])
    config.check_teams(teams)
    choose_compiling(config, plan.steps, teams)
    if (config.torch_compile_learner or config.torch_compile_worker) and not has_compiler():
        console.print("No C++ compiler was found, so training runs eagerly, which is slower.")
        config.torch_compile_learner = config.torch_compile_worker = False
    algorithm = config.build_algo()
    try:
        return Run(plan, algorithm, console).to_end()
    finally:
        algorithm.stop()


def choose_compiling(config: Any, budgets: list[int], teams: list[Team]) -> None:
    """Where the user has not said, compile what a stage calls often enough to repay it."""
    if config.torch_compile_learner is None:
        work = fmean(steps * len(team.agents) for steps, team in zip(budgets, teams, strict=True))
        config.torch_compile_learner = work * config.settings().updates_per_step >= REPAYS_COMPILING
    if config.torch_compile_worker is None:
        calls = fmean(budgets) / config.num_envs_per_env_runner / max(1, config.num_env_runners)
        on_cpu = not config.num_gpus_per_env_runner
        config.torch_compile_worker = on_cpu and calls >= REPAYS_COMPILING


class Run:
    def __init__(self, plan: Plan, algorithm: Any, console: Console) -> None:
        self.plan, self.algorithm, self.console = plan, algorithm, console
        self.folder = folder = RunFolder(plan.out)
        last = folder.last_checkpoint() if plan.resume else None
        if last or plan.start:
            algorithm.restore_from_path(last or plan.start)
        self.env_steps = algorithm.trained_team().env_steps
        self.start = folder.read_plan()["start_steps"] if last else self.env_steps
        folder.write_plan(plan.to_json() | {"start_steps": self.start})
        folder.rewind(self.env_steps if last else -1)
        spent = [row["cpu_seconds"] for row in folder.rows("progress")]
        self.cpu_offset = max(spent) - time.process_time() if spent else 0.0
        self.saved_at = time.monotonic()

    def to_end(self) -> int:
        plan, folder = self.plan, self.folder
        ends = list(accumulate(plan.steps, initial=self.start))
        self.tensorboard = SummaryWriter(str(plan.out), purge_step=self.env_steps + 1)
        with (
            self.tensorboard,
            progress_bar(self.console, ends[-1] - self.start) as self.show,
            _interrupts() as self.stop,
        ):
            for size, begin, end in zip(plan.sizes, ends, ends[1:], strict=False):
                if not (folder.team(size) / "team.json").exists() and not self._stage(
                    size, begin, end
                ):
                    self.algorithm.save_to_path(folder.latest)
                    self.console.print(
                        f"Saved {folder.latest}. Carry on with --out {plan.out} --resume."
                    )
                    return 130
        rmtree(folder.latest, ignore_errors=True)
        finals = {row["size"]: row for row in folder.rows("scores") if row["final"]}
        self.console.print(score_table(list(finals.values())))
        self.console.print(f"Checkpoints, logs and curve.png are in {plan.out}")
        from rllib_ina.cli.plots import draw_run

        draw_run(folder)
        return 0

    def _stage(self, size: int, begin: int, end: int) -> bool:
        """Train one size, unless interrupted."""
        plan, algorithm = self.plan, self.algorithm
        self.show(size, self.env_steps - self.start, None)
        if algorithm.team.size != size:
            algorithm.resize(size)
        if plan.evals and size not in (row["size"] for row in self.folder.rows("scores")):
            self._score(plan.eval_episodes, final=False)
        while self.env_steps < end:
            before = self.env_steps
            try:
                self._log(algorithm.train())
            except Exception:
                if not self.stop.is_set():  # Ctrl-C also reaches the compiler, which then fails
                    raise
            if self.stop.is_set():
                return False
            tenths = [
                (steps - begin) * plan.evals // (end - begin) for steps in (before, self.env_steps)
            ]
            if tenths[0] < tenths[1]:
                self._score(plan.eval_episodes, final=False)
            if time.monotonic() - self.saved_at > SAVE_EVERY:
                algorithm.save_to_path(self.folder.latest)
                self.saved_at = time.monotonic()
        self._score(plan.episodes, final=True)
        algorithm.save_to_path(self.folder.team(size))
        return True

    def _log(self, result: dict[str, Any]) -> None:
        self.env_steps, team, runners = (
            result["num_env_steps_sampled_lifetime"],
            result["team"],
            result["env_runners"],
        )
        row = {name: team[name] for name in ("return_per_agent", "newcomer_return")}
        row |= {
            "episode_length": runners["episode_len_mean"],
            "lifetime_episodes": runners["num_episodes_lifetime"],
        }
        self.folder.append("progress", self._place() | row)
        del result["config"]
        for name, value in flatten_dict(result).items():
            if name.startswith(LOGGED) and isinstance(value, Real) and value == value:
                self.tensorboard.add_scalar(name, float(value), self.env_steps)
        self.show(team["size"], self.env_steps - self.start, team["return_per_agent"])

    def _score(self, episodes: int, final: bool) -> None:
        started, config = time.process_time(), self.algorithm.config
        trained, source = self.algorithm.trained_team(), factory_of(config)
        team, play = cast(trained, source, config.team_size)
        played = score(
            source, config.team_size, team, play, episodes, FINAL_SEED if final else EVAL_SEED
        )
        self.cpu_offset -= time.process_time() - started  # the log's CPU time is training's alone
        figures = summary(played, newcomers(trained, team))
        self.folder.append("scores", self._place() | {"final": final} | figures)
        self.tensorboard.add_scalar(
            "score/return_per_agent", figures["return_per_agent"], self.env_steps
        )

    def _place(self) -> dict[str, Any]:
        cpu = round(time.process_time() + self.cpu_offset, 2)
        return {"env_steps": self.env_steps, "size": self.algorithm.team.size, "cpu_seconds": cpu}


@contextmanager
def _interrupts() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets the event; a second has its usual effect."""
    stop = threading.Event()
    signals = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    usual = {number: signal.getsignal(number) for number in signals}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(number: int, frame: object) -> None:
        stop.set()
        restore()

    for number in signals:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()
