"""The runs that a comparison needs, each checked before any of them trains."""

from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

from rllib_ina.cli.environment import default_algorithm, factory_from
from rllib_ina.cli.folder import RunFolder
from rllib_ina.cli.main import ALGORITHMS
from rllib_ina.cli.plan import Plan
from rllib_ina.cli.train import plan_from
from rllib_ina.env.check import check_sizes
from rllib_ina.errors import InputError, nearest

EVALS = 10  # in a stage


@dataclass(frozen=True)
class Trial:
    """One method with one seed. `options` are those of the `train` command that runs it."""

    method: str
    options: Namespace

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.options.out)

    def __str__(self) -> str:
        return f"{self.method}, seed {self.options.seed}"

    def plan(self) -> Plan:
        options = _with(self.options, resume=self.folder.exists())
        return replace(plan_from(options), method=self.method)

    def is_finished(self) -> bool:
        return (self.folder.team(self.options.team[-1]) / "team.json").exists()

    def steps_done(self) -> int:
        return max((row["env_steps"] for row in self.folder.rows("progress")), default=0)


def plan_trials(options: Namespace, out: Path) -> list[Trial]:
    """Seed by seed, so that a comparison cut short has some runs of every method."""
    if any(key == "seed" for key, _ in options.set):
        raise InputError("compare sets each run's seed. Give their number with --seeds.")
    evals = EVALS if options.evals is None else options.evals
    options = _with(options, env=options.targets[0], evals=evals, start=None, resume=False)
    sizes = options.team or [None]
    teams = check_sizes(factory_from(options), sizes[0], sizes[1:])
    options.team = options.team or [teams[0].size]
    default = default_algorithm(teams[0])
    names = [name.strip() for name in (options.methods or f"{default},scratch").split(",")]
    methods = {name: _parse(name, default) for name in names}
    if len(set(methods.values())) < len(names):
        raise InputError(f"--methods {options.methods} names one method twice.")
    if len(teams) < 2 and any(scratch for *_, scratch in methods.values()):
        raise InputError("To compare growing with scratch, give two sizes or more: --team 2,4.")
    trials = []
    for name, (algorithm, paper, scratch) in methods.items():
        own = _with(options, algo=algorithm, paper=paper, seed=0, out=None)
        try:
            plan = plan_from(own)
            plan.config.check_teams(teams[-1:] if scratch else teams)
        except InputError as error:
            error.add_note(f"That is for the method {name}.")
            raise
        own.steps = plan.steps
        if scratch:
            own = _with(own, team=sizes[-1:], steps=[sum(plan.steps)], evals=evals * len(sizes))
        trials += [
            Trial(name, _with(own, seed=seed, out=out / name / f"seed_{seed}"))
            for seed in range(options.seeds)
        ]
    for trial in trials:
        trial.plan()  # refuses a folder that another command's run is in
    return sorted(trials, key=lambda trial: trial.options.seed)


def _parse(method: str, default: str) -> tuple[str, bool, bool]:
    """The algorithm, whether it has the paper's settings, and whether it trains from scratch."""
    known = {"scratch": (default, False, True)} | {
        algorithm + "+paper" * paper + "+scratch" * scratch: (algorithm, paper, scratch)
        for algorithm in ALGORITHMS
        for paper in (False, True)
        for scratch in (False, True)
    }
    if method not in known:
        raise InputError(
            f"Unknown method {method!r}.{nearest(method, known)} A method is scratch, or one of "
            f"{', '.join(ALGORITHMS)}, which +paper and then +scratch may follow."
        )
    return known[method]


def _with(options: Namespace, **changes: object) -> Namespace:
    return Namespace(**vars(options) | changes)
