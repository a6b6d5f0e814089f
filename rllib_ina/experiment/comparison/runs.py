"""Finding finished runs, and grouping them into methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rllib_ina.errors import InputError
from rllib_ina.experiment.folder import RECORD, Location, RunFolder
from rllib_ina.experiment.record import Record, Row, differences, team_of
from rllib_ina.inference import files
from rllib_ina.spec.sizes import Size, label


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run. Its figures are those of its last team."""

    folder: RunFolder
    record: Record
    scores: list[Row]
    grown_at: int  # the lifetime step at which the last team was formed
    watched: dict[int, float]  # the scores on the way, by lifetime step
    steps: int
    final: float
    cpu_seconds: dict[int, float]  # of training so far, by the lifetime step of each score

    @property
    def size(self) -> Size:
        return self.record.sizes[-1]

    @property
    def grew(self) -> bool:
        return self.record.grew

    @property
    def first(self) -> float | None:
        """The score before any training at the last size."""
        return self.watched.get(self.grown_at)

    def score_within(self, cpu_seconds: float) -> float | None:
        """The last team's latest score after that much CPU time, if it had one by then."""
        scores = self.watched | {self.steps: self.final}
        known = [x for steps, x in scores.items() if self.cpu_seconds[steps] <= cpu_seconds]
        return known[-1] if known else None

    def reaches(self, threshold: float) -> int | None:
        """The lifetime step of the first score that is at least `threshold`."""
        scores = [*self.watched.items(), (self.steps, self.final)]
        return min((steps for steps, score in scores if score >= threshold), default=None)


@dataclass(frozen=True)
class Study:
    env: str
    methods: dict[str, list[Run]]  # the runs of one differ only in their seeds
    notes: list[str]  # on the runs that were left out


def read_study(paths: Sequence[Location]) -> Study:
    notes, runs, folders = [], [], _find(paths)
    env = _one_environment(folders)
    for folder in folders:
        if run := _read(folder):
            runs.append(run)
        else:
            notes.append(f"Left out {folder.path}, which has no final score for its last size.")
    if not runs:
        raise InputError(" ".join(["There is no finished run to compare.", *notes]))
    groups, methods, repeats = _groups(runs), {}, []
    for group in groups:
        seeds: dict[int, Run] = {}
        for run in group:
            if (twin := seeds.setdefault(run.record.seed, run)) is not run:
                repeats.append(
                    f"Left out {run.folder.path}, which repeats the seed of {twin.folder.path}."
                )
        name = _name(group[0], [other[0] for other in groups])
        methods[name] = [seeds[seed] for seed in sorted(seeds)]
    return Study(env, methods, repeats + notes)


def _groups(runs: list[Run]) -> list[list[Run]]:
    """Runs that differ only in their seeds.

    An older record has fewer settings. Its run joins a group only where just one agrees with it.
    """
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: -len(_traits(run))):
        own = _traits(run)
        fitting = [
            group
            for group in groups
            if group[0].record.method == run.record.method
            and not any(differences(own, _traits(group[0])))
        ]
        equal = [group for group in fitting if _traits(group[0]) == own]
        if equal or len(fitting) == 1:
            (equal or fitting)[0].append(run)
        else:
            groups.append([run])
    return sorted(groups, key=lambda group: min(map(runs.index, group)))


def _find(paths: Sequence[Location]) -> list[RunFolder]:
    found: dict[Path, RunFolder] = {}
    for path in (Path(path).expanduser() for path in paths):
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Give one environment, or folders of runs.")
        records = [x for x in sorted(path.rglob(RECORD)) if x.parent.name != files.STAGING]
        if not records:
            raise InputError(f"{path} holds no run: there is no run.json in it or below it.")
        found |= {file.parent.resolve(): RunFolder(file.parent) for file in records}
    return list(found.values())


def _read(folder: RunFolder) -> Run | None:
    record, scores = folder.read_record(), folder.rows("scores")
    with files.reading(folder.path):
        scores = [row for row in scores if row["return_per_agent"] is not None]
        finals = {team_of(row): row for row in scores if row["final"]}
        *earlier, last = map(record.team_name, range(len(record.sizes)))
        if last not in finals:
            return None
        watched = [row for row in scores if team_of(row) == last and not row["final"]]
        return Run(
            folder,
            record,
            scores,
            grown_at=finals[earlier[-1]]["env_steps"] if earlier else record.start_steps,
            watched={row["env_steps"]: row["return_per_agent"] for row in watched},
            steps=finals[last]["env_steps"],
            final=finals[last]["return_per_agent"],
            cpu_seconds=_cpu_seconds(record, scores),
        )


def _cpu_seconds(record: Record, scores: list[Row]) -> dict[int, float]:
    """None are known where the log lacks some: an earlier run's, or that of remote processes."""
    is_remote = record.settings.get("num_env_runners") or record.settings.get("num_learners")
    if record.start_steps or is_remote or not all("cpu_seconds" in row for row in scores):
        return {}
    return {row["env_steps"]: row["cpu_seconds"] for row in scores}


def _traits(run: Run) -> Row:
    """What tells apart runs that have one method's name."""
    record = run.record
    return {
        "team": ",".join(map(label, record.sizes)),
        "stage_configs": str(record.stage_configs) if any(record.stage_configs) else "",
        "steps": ",".join(map(str, record.steps)),
        "start_steps": record.start_steps,
        "algorithm": record.algorithm,
        **record.settings,
        **{name: x for name, x in record.scoring.items() if name == "max_episode_steps"},
    }


def _name(run: Run, others: list[Run]) -> str:
    """The method's name, and as much more as tells it from its namesakes."""
    own, method = _traits(run), run.record.method
    namesakes = [_traits(other) for other in others if other.record.method == method]
    keys = [key for key in own if any(other.get(key, own[key]) != own[key] for other in namesakes)]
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
    with files.reading(folder.path / RECORD):
        record = folder.read_record()
        arguments = [f"{key}={value!r}" for key, value in sorted(record.last_env_config.items())]
        return record.env + f" ({', '.join(arguments)})" * bool(arguments)
