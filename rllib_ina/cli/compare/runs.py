"""Finding finished runs, and grouping them into methods."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from rllib_ina.cli.folder import Row, RunFolder
from rllib_ina.cli.plots import has_grown
from rllib_ina.errors import InputError
from rllib_ina.inference import files


@dataclass(frozen=True)
class Run:
    """A finished run. Its figures are those of its last team."""

    folder: RunFolder
    plan: Row
    scores: list[Row]
    grown_at: int  # the lifetime step at which the last team was formed
    watched: dict[int, float]  # the scores on the way, by lifetime step
    steps: int
    final: float

    @property
    def size(self) -> int:
        return self.plan["sizes"][-1]

    @property
    def grew(self) -> bool:
        return has_grown(self.plan)

    @property
    def first(self) -> float | None:
        """The score before any training at the last size."""
        return self.watched.get(self.grown_at)

    def reaches(self, threshold: float) -> int | None:
        """The lifetime step of the first score that is at least `threshold`."""
        scores = [*self.watched.items(), (self.steps, self.final)]
        return min((steps for steps, score in scores if score >= threshold), default=None)


@dataclass(frozen=True)
class Study:
    env: str
    methods: dict[str, list[Run]]  # the runs of one differ only in their seeds
    notes: list[str]  # on the runs that were left out


def read_study(paths: list[Path]) -> Study:
    groups: dict[tuple[str, str], dict[int, Run]] = defaultdict(dict)
    notes, folders = [], _find(paths)
    env = _one_environment(folders)
    for folder in folders:
        if (run := _read(folder)) is None:
            notes.append(f"Left out {folder.path}, which has no final score for its last size.")
            continue
        seeds = groups[run.plan["method"], json.dumps(_traits(run), sort_keys=True)]
        if (twin := seeds.setdefault(run.plan["seed"], run)) is not run:
            notes.append(f"Left out {folder.path}, which repeats the seed of {twin.folder.path}.")
    if not groups:
        raise InputError(" ".join(["There is no finished run to compare.", *notes]))
    methods = [[seeds[seed] for seed in sorted(seeds)] for seeds in groups.values()]
    firsts = [runs[0] for runs in methods]
    return Study(env, {_name(runs[0], firsts): runs for runs in methods}, notes)


def _find(paths: list[Path]) -> list[RunFolder]:
    found: dict[Path, RunFolder] = {}
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Give one environment, or folders of runs.")
        plans = [x for x in sorted(path.rglob("run.json")) if x.parent.name != files.STAGING]
        if not plans:
            raise InputError(f"{path} holds no run: there is no run.json in it or below it.")
        found |= {plan.parent.resolve(): RunFolder(plan.parent) for plan in plans}
    return list(found.values())


def _read(folder: RunFolder) -> Run | None:
    plan, scores = folder.read_plan(), folder.rows("scores")
    with files.reading(folder.path):
        scores = [row for row in scores if row["return_per_agent"] is not None]
        finals = {row["size"]: row for row in scores if row["final"]}
        *earlier, size = plan["sizes"]
        if size not in finals:
            return None
        watched = [row for row in scores if row["size"] == size and not row["final"]]
        return Run(
            folder,
            plan,
            scores,
            grown_at=finals[earlier[-1]]["env_steps"] if earlier else plan["start_steps"],
            watched={row["env_steps"]: row["return_per_agent"] for row in watched},
            steps=finals[size]["env_steps"],
            final=finals[size]["return_per_agent"],
        )


def _traits(run: Run) -> Row:
    """What tells apart runs that have one method's name."""
    plan = run.plan
    return {
        "team": ",".join(map(str, plan["sizes"])),
        "steps": ",".join(map(str, plan["steps"])),
        "start_steps": plan["start_steps"],
        "algorithm": plan["algorithm"],
        **plan["settings"],
    }


def _name(run: Run, others: list[Run]) -> str:
    """The method's name, and as much more as tells it from its namesakes."""
    own, method = _traits(run), run.plan["method"]
    namesakes = [_traits(other) for other in others if other.plan["method"] == method]
    keys = [key for key in own if any(other.get(key) != own[key] for other in namesakes)]
    if all(other["steps"] == own["steps"] for other in namesakes if other["team"] == own["team"]):
        keys = [key for key in keys if key != "steps"]  # the sizes say enough
    return " ".join([method, *(f"{key}={own[key]}" for key in keys)])


def _one_environment(folders: list[RunFolder]) -> str:
    first = _environment(folders[0])
    for folder in folders:
        if (other := _environment(folder)) != first:
            raise InputError(
                f"{folders[0].path} trained on {first}, and {folder.path} on {other}. "
                "Compare one environment at a time."
            )
    return first


def _environment(folder: RunFolder) -> str:
    with files.reading(folder.path / "run.json"):
        plan = folder.read_plan()
        arguments = [f"{key}={value!r}" for key, value in sorted(plan["env_config"].items())]
        return plan["env"] + f" ({', '.join(arguments)})" * bool(arguments)
