"""What a staged run is to do, and the checks that come before it starts."""

import json
import math
import re
import secrets
import time
from argparse import Namespace
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rllib_ina.cli.budgets import budget
from rllib_ina.cli.environment import checkpoint_in
from rllib_ina.cli.folder import Row, RunFolder
from rllib_ina.errors import InputError
from rllib_ina.inference.files import read_description

FIXED = ("env", "env_config", "algorithm", "seed", "settings")  # a resumed run must keep these


@dataclass
class Plan:
    config: Any  # a TeamConfig
    sizes: list[int]
    steps: list[int]
    out: Path
    method: str  # its name in comparisons
    episodes: int
    evals: int
    eval_episodes: int
    start: Path | None = None  # a checkpoint to grow from
    resume: bool = False

    def to_json(self) -> Row:
        config = self.config
        described = {
            "env": str(getattr(config.env, "__name__", config.env)),
            "env_config": config.env_config,
            "algorithm": config.algo_class.__name__,
            "method": self.method,
            "seed": config.seed,
            "sizes": self.sizes,
            "steps": self.steps,
            "settings": asdict(config.settings()),
        }
        return json.loads(json.dumps(described, default=lambda value: type(value).__name__))


def make_plan(
    config: Any, method: str, sizes: list[int], steps: list[int] | None, options: Namespace
) -> Plan:
    """`options` has the flags of `add_run_options` and `add_scoring_options`."""
    default, start = budget(config.env), options.start and checkpoint_in(options.start)
    if start:
        read_description(start)
    steps = steps or default.steps(len(sizes), grown=start is not None)
    if len(steps) not in (1, len(sizes)):
        raise InputError(
            f"--steps has {len(steps)} values for {len(sizes)} team sizes: give one, or one each."
        )
    if len(set(sizes)) < len(sizes):
        raise InputError(
            "A size can stand only once in --team. To return to one, start a new run with --from."
        )
    if config.growth_schedule:
        raise InputError("--team and --steps are the schedule here: leave growth_schedule out.")
    if options.resume and not options.out:
        raise InputError("--resume needs --out, the folder of the run to carry on.")
    name = re.sub(r"\W+", "_", str(config.env).split("/")[-1])
    out = (options.out or Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")).expanduser()
    folder = RunFolder(out)
    if options.seed is not None:
        config.debugging(seed=options.seed)
    if config.seed is None:
        config.debugging(
            seed=folder.read_plan()["seed"] if folder.exists() else secrets.randbelow(10**6)
        )
    plan = Plan(
        config.team(size=config.team_size and sizes[0]),
        sizes,
        steps * (len(sizes) // len(steps)),
        out,
        method,
        options.episodes or default.episodes,
        options.evals or 0,
        options.eval_episodes or default.eval_episodes,
        start,
        options.resume,
    )
    config.validate()
    _fit_iterations(plan)
    _check_folder(plan, folder)
    return plan


def _fit_iterations(plan: Plan) -> None:
    """Shorten iterations and fragments where a stage would otherwise overrun its steps."""
    config = plan.config
    config.min_sample_timesteps_per_iteration = math.gcd(
        config.min_sample_timesteps_per_iteration,
        *plan.steps,
        *(steps // plan.evals for steps in plan.steps if plan.evals and steps % plan.evals == 0),
    )
    worlds = config.num_envs_per_env_runner * max(1, config.num_env_runners)
    config.rollout_fragment_length = min(
        config.rollout_fragment_length, -(-min(plan.steps) // worlds)
    )


def _check_folder(plan: Plan, folder: RunFolder) -> None:
    if not plan.resume:
        if (
            folder.exists()
            or any(plan.out.glob("*/team.json"))
            or (plan.out / "team.json").exists()
        ):
            raise InputError(
                f"{plan.out} already holds a run. Add --resume, or choose another --out."
            )
        return
    if not folder.exists():
        raise InputError(f"{plan.out} holds no run to resume. Leave --resume out to start one.")
    saved, now = folder.read_plan(), plan.to_json()
    before, after = ({**{k: p[k] for k in FIXED[:-1]}, **p["settings"]} for p in (saved, now))
    for name in (name for name in after if before.get(name) != after[name]):
        raise InputError(
            f"The run in {plan.out} has {name}={before.get(name)!r}, and this command has "
            f"{after[name]!r}. Repeat its options, or start a new run from it with --from."
        )
    done = sum((folder.team(size) / "team.json").exists() for size in saved["sizes"])
    if (saved["sizes"][: done + 1], saved["steps"][:done]) != (
        plan.sizes[: min(done + 1, len(saved["sizes"]))],
        plan.steps[:done],
    ):
        raise InputError(
            f"The run in {plan.out} has --team {saved['sizes']} and --steps {saved['steps']}. "
            "A resumed run can add stages, but not change those that it has been through."
        )
