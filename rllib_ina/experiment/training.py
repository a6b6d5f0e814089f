"""A staged run: train each size, save it, score it, and grow."""

import re
import secrets
import time
from contextlib import closing
from pathlib import Path
from shutil import rmtree
from statistics import fmean
from typing import Any

from ray.tune.utils import flatten_dict

from rllib_ina.compat.torch import has_compiler
from rllib_ina.env.copies import sharing_copies
from rllib_ina.errors import InputError
from rllib_ina.experiment.events import EventLog
from rllib_ina.experiment.folder import Location, RunFolder, locked
from rllib_ina.experiment.listener import Listener
from rllib_ina.experiment.plan import Plan
from rllib_ina.experiment.record import LATEST, Record, Row, team_of
from rllib_ina.experiment.saved import score_team
from rllib_ina.experiment.signals import stopping_on_signals
from rllib_ina.experiment.starting import prepare
from rllib_ina.rllib.growth import factory_of
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.team import Team
from rllib_ina.waiting import Stopped, stop_requested

SAVE_EVERY = 120  # seconds
REPAYS_COMPILING = 20_000  # in a stage: updates times agents, or a runner's calls of its policy
SMALL_BATCH = 128  # steps; an update on more counts as several
LOGGED = ("team/", "env_runners/", "learners/", "evaluation/")
EVAL_SEED, FINAL_SEED = 1, 0  # a final score never uses the episodes that were watched


@sharing_copies()
def train(
    plan: Plan,
    out: Location | None = None,
    *,
    resume: bool = False,
    listener: Listener | None = None,
) -> RunFolder:
    """Run a plan in the folder `out`. Ctrl-C or SIGTERM saves the run, then raises `Stopped`."""
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to carry on.")
    folder, listener = RunFolder(out or _new_folder(plan)), listener or Listener()
    teams = plan.teams()
    with locked(folder.path):
        record, checkpoint = prepare(plan, teams, folder, resume)
        algorithm = _fitted_config(plan, record, teams, listener).build_algo()
        # After the build, since Ray sets a handler of its own when it starts.
        with stopping_on_signals():
            try:
                Run(plan, record, folder, algorithm, listener).to_end(checkpoint)
            finally:
                algorithm.stop()
        from rllib_ina.experiment.plots import draw_run  # matplotlib is slow to import

        draw_run(folder)
    return folder


def _new_folder(plan: Plan) -> Path:
    env = plan.config.env
    name = re.sub(r"\W+", "_", str(getattr(env, "__name__", env)).split("/")[-1])
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


def _fitted_config(plan: Plan, record: Record, teams: list[Team], listener: Listener) -> Any:
    config, steps = plan.first_config().debugging(seed=record.seed), record.steps
    envs = config.num_envs_per_env_runner * max(1, config.num_env_runners)
    if max(map(config.rollout_length, teams)) > (
        shortest := -(-min(steps) // envs)
    ):  # it would overrun a stage
        config.rollout_fragment_length = shortest
    # Where the user has not said, compile what a stage calls often enough to repay it.
    if config.torch_compile_learner is None:
        work = fmean(count * len(team.agents) for count, team in zip(steps, teams, strict=True))
        rule = config.rule(teams[0])
        updates = rule.updates_per_step * max(1, rule.batch_size / SMALL_BATCH)
        config.torch_compile_learner = work * updates >= REPAYS_COMPILING
    if config.torch_compile_worker is None:
        on_cpu = not config.num_gpus_per_env_runner
        config.torch_compile_worker = on_cpu and fmean(steps) / envs >= REPAYS_COMPILING
    if (config.torch_compile_learner or config.torch_compile_worker) and not has_compiler():
        listener.say("No C++ compiler was found, so training runs eagerly, which is slower.")
        config.torch_compile_learner = config.torch_compile_worker = False
    return config


class Run:
    """The record and the logs say what is left to do, so a run can be cut off at any point."""

    def __init__(
        self, plan: Plan, record: Record, folder: RunFolder, algorithm: Any, listener: Listener
    ) -> None:
        self.record, self.folder, self.listener = record, folder, listener
        self.algorithm, self.stage_configs = algorithm, plan.changes()
        self.env_steps = self.stage = 0
        self.unsaved = True  # the algorithm holds something that no checkpoint of this run does
        self.saved_at = time.monotonic()

    def to_end(self, checkpoint: Path | None) -> None:
        """`checkpoint` is the run's own newest, or the team that it starts from."""
        self._begin(checkpoint)
        try:
            with closing(self.events):
                if checkpoint and self.unsaved:  # the run must not depend on another's files
                    self._save_latest()
                for stage in range(max(0, len(self.record.ends) - 1), len(self.record.sizes)):
                    self._stage(stage)
        except (Stopped, Exception) as error:
            # A signal also reaches the compiler and Ray's processes, whose calls then fail.
            if not (isinstance(error, Stopped) or stop_requested.is_set()):
                raise
            stop_requested.clear()
            if self.unsaved:
                self._save_latest()
            stop_requested.set()  # so that closing the algorithm waits for no remote runner
            stopped, saved = Stopped(), self.folder.newest_team()
            stopped.add_note(f"Saved {saved}. Carry on with --out {self.folder.path} --resume.")
            raise stopped from None

    def _begin(self, checkpoint: Path | None) -> None:
        record, folder = self.record, self.folder
        if checkpoint:
            self.algorithm.restore_from_path(checkpoint)
            self.env_steps = self.algorithm.trained_team().env_steps
        resumed = checkpoint is not None and folder.exists() and checkpoint == folder.newest_team()
        if checkpoint and resumed:
            record.newest, self.unsaved = checkpoint.name, False
        else:
            record.newest, record.start_steps = None, self.env_steps
        folder.write_record(record)
        folder.rewind(self.env_steps if resumed else -1)
        self.events = EventLog(folder.path, self.env_steps)
        self.watched = {
            team_of(row): row["env_steps"] for row in folder.rows("scores") if not row["final"]
        }
        spent = [row["cpu_seconds"] for row in folder.rows("progress")]
        self.cpu_offset = max(spent) - time.process_time() if spent else 0.0

    def _stage(self, stage: int) -> None:
        record, self.stage = self.record, stage
        if stage == len(record.ends):
            self._advance(record.sizes[stage])
            self._enter(stage)
            self.algorithm.plan_stage(record.steps[stage], record.planned_bounds[stage])
            while self.env_steps < record.planned_bounds[stage + 1]:
                if time.monotonic() - self.saved_at > SAVE_EVERY and self.unsaved:
                    self._save_latest()
                self._watch(stage)
                self._log(self._iterate(stage))
            self._save_team()
        if record.team_name(stage) not in map(team_of, self.folder.final_rows()):
            self._watch(stage)
            self._score(final=True)

    def _enter(self, stage: int) -> None:
        """A team from another run keeps what its stages changed, unless this run says."""
        size, config = self.record.sizes[stage], self.algorithm.config
        if stage and self.record.newest != LATEST:  # or it was saved within this stage
            self.algorithm.begin_stage(size, self.stage_configs[stage])
        elif not stage:
            own = config._unchanged.items()
            changes = {key: x for key, x in own if x != config.env_config[key]}
            if changes or size != self.algorithm.team.size:
                self.algorithm.begin_stage(size, changes)

    def _iterate(self, stage: int) -> Row:
        """Train up to the next whole iteration, scoring or end of the stage.

        These are fixed steps, so a run that was stopped inside an iteration grows at the same step.
        """
        if stop_requested.is_set():
            raise Stopped
        begin, end = self.record.planned_bounds[stage : stage + 2]
        settings, name = vars(self.algorithm.config), "min_sample_timesteps_per_iteration"
        usual = settings[name]
        whole = max(1, usual) - (self.env_steps - begin) % max(1, usual)
        due = min(end, self._next_scoring(stage, self.env_steps))
        settings[name], self.unsaved = min(whole, due - self.env_steps), True
        try:
            return self.algorithm.train()
        finally:
            settings[name] = usual

    def _next_scoring(self, stage: int, env_steps: int) -> int:
        """The first of the stage's evenly spaced steps that lies after `env_steps`."""
        begin, end = self.record.planned_bounds[stage : stage + 2]
        evals = self.record.scoring["evals"] or 1
        passed = (env_steps - begin) * evals // (end - begin)
        return begin - (passed + 1) * (begin - end) // evals

    def _watch(self, stage: int) -> None:
        """Score the team on the way, if that is due."""
        team = self.record.team_name(stage)
        due = self._next_scoring(stage, self.watched[team]) if team in self.watched else 0
        if self.record.scoring["evals"] and self.env_steps >= due:
            self._score(final=False)
            self.watched[team] = self.env_steps

    def _save_latest(self) -> None:
        self.algorithm.save_to_path(self.folder.latest)
        self._saved(self.folder.latest)

    def _save_team(self) -> None:
        self.algorithm.save_to_path(path := self.folder.path / self.record.team_name(self.stage))
        self.record.ends.append(self.env_steps)
        self._saved(path)
        rmtree(self.folder.latest, ignore_errors=True)

    def _saved(self, checkpoint: Path) -> None:
        """The record names a checkpoint only once that is whole."""
        self.record.newest = checkpoint.name
        self.folder.write_record(self.record)
        self.unsaved, self.saved_at = False, time.monotonic()

    def _log(self, result: Row) -> None:
        self.env_steps = result["num_env_steps_sampled_lifetime"]
        team, runners = result["team"], result["env_runners"]
        row = {name: team[name] for name in ("return_per_agent", "newcomer_return")}
        row |= {
            "episode_length": runners["episode_len_mean"],
            "lifetime_episodes": runners["num_episodes_lifetime"],
            "info": team["info"],
        }
        self.folder.append("progress", self._position() | row)
        flat = flatten_dict({name: x for name, x in result.items() if name != "config"})
        self.events.add({k: x for k, x in flat.items() if k.startswith(LOGGED)}, self.env_steps)
        self._advance(team["size"], team["return_per_agent"])

    def _advance(self, size: Size, recent_return: float | None = None) -> None:
        done = self.env_steps - self.record.start_steps
        self.listener.advance(done, sum(self.record.steps), size, recent_return)

    def _score(self, final: bool) -> None:
        started, config, scoring = time.process_time(), self.algorithm.config, self.record.scoring
        figures = score_team(
            self.algorithm.trained_team(),
            factory_of(config),
            config.team_size,
            scoring["episodes" if final else "eval_episodes"],
            FINAL_SEED if final else EVAL_SEED,
            scoring["max_episode_steps"],
            final,
        )
        del figures["agent_returns"]
        self.cpu_offset -= time.process_time() - started  # the log's CPU time is training's alone
        self.folder.append("scores", self._position() | {"final": final} | figures)
        self.events.add({"score/return_per_agent": figures["return_per_agent"]}, self.env_steps)

    def _position(self) -> Row:
        cpu = round(time.process_time() + self.cpu_offset, 2)
        row = {"env_steps": self.env_steps, "size": self.algorithm.team.size, "cpu_seconds": cpu}
        return row | ({"visit": visit} if (visit := self.record.visit(self.stage)) > 1 else {})
