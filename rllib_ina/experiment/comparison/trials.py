"""The runs that a comparison needs, each checked before any of them trains."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rllib_ina.errors import InputError
from rllib_ina.experiment.folder import RunFolder
from rllib_ina.experiment.plan import Plan
from rllib_ina.experiment.starting import resumed_record


@dataclass(frozen=True)
class Trial:
    """One method with one seed."""

    plan: Plan
    folder: RunFolder

    def __str__(self) -> str:
        return f"{self.plan.method}, seed {self.plan.seed}"

    def is_finished(self) -> bool:
        saved = self.folder.read_record().ends if self.folder.exists() else []
        return len(saved) == len(self.folder.final_rows()) == len(self.plan.stage_steps())

    def steps_done(self) -> int:
        done = [row["env_steps"] for row in self.folder.rows("progress")]
        return done[-1] - self.folder.read_record().start_steps if done else 0


def plan_trials(methods: Mapping[str, Plan], seeds: int, out: Path) -> list[Trial]:
    """Seed by seed, so that a comparison cut short has some runs of every method."""
    trials = []
    for name, plan in methods.items():
        if plan.seed is not None or plan.config.seed is not None:
            raise InputError("compare sets each run's seed. Give their number with --seeds.")
        try:
            teams = plan.teams()
        except InputError as error:
            error.add_note(f"That is for the method {name}.")
            raise
        for seed in range(seeds):
            folder = RunFolder(out / name / f"seed_{seed}")
            trial = Trial(replace(plan, method=name, seed=seed), folder)
            if folder.exists():
                resumed_record(trial.plan, teams, folder)  # refuses another plan's run
            trials.append(trial)
    return sorted(trials, key=lambda trial: trial.plan.seed or 0)
