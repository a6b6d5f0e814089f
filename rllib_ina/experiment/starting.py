"""The record that a run starts with, and the checks of it against what its folder holds."""

import hashlib
import secrets
from dataclasses import replace
from pathlib import Path

from rllib_ina.errors import InputError
from rllib_ina.experiment.folder import Location, RunFolder, team_in
from rllib_ina.experiment.plan import Plan
from rllib_ina.experiment.record import Record, Row, differences
from rllib_ina.experiment.settings import plain, settings_of
from rllib_ina.inference import files
from rllib_ina.inference.trained import WEIGHTS
from rllib_ina.spec.team import Team


def prepare(
    plan: Plan, teams: list[Team], folder: RunFolder, resume: bool
) -> tuple[Record, Path | None]:
    """The run's record, and the team to restore first. Nothing is written."""
    if resume:
        record = resumed_record(plan, teams, folder)
        return record, folder.newest_team() or _start_again(plan, record, folder)
    if folder.exists() or any(folder.path.glob(f"*/{files.DESCRIPTION}")):
        raise InputError(
            f"{folder.path} already holds a run. Add --resume, or choose another --out."
        )
    if (folder.path / files.DESCRIPTION).exists():
        raise InputError(f"{folder.path} already holds a team. Choose another --out.")
    record = _asked(plan, teams, secrets.randbelow(10**6), grown=False)
    if plan.start is None:
        return record, None
    start = team_in(plan.start)
    return replace(record, start=_absolute(plan.start), start_sha256=_sha256(start)), start


def _asked(plan: Plan, teams: list[Team], default_seed: int, grown: bool) -> Record:
    config = plan.first_config()
    return Record(
        env=str(getattr(config.env, "__name__", config.env)),
        env_config=plain(config.env_config),
        algorithm=config.algo_class.__name__,
        method=plan.method or plan.algorithm,
        seed=default_seed if config.seed is None else int(config.seed),
        sizes=[team.size for team in teams],
        steps=plan.stage_steps(grown),
        settings=settings_of(config, teams),
        scoring=plan.scoring(),
        stage_configs=plain(plan.changes()),
    )


def resumed_record(plan: Plan, teams: list[Team], folder: RunFolder) -> Record:
    """The folder's record, with the changes that a resumed run may make. Others are refused."""
    if not folder.exists():
        raise InputError(f"{folder.path} holds no run to resume. Leave --resume out to start one.")
    saved = folder.read_record()
    asked = _asked(plan, teams, saved.seed, grown=bool(saved.start or saved.start_steps))
    if plan.steps is None:  # the stages that it has planned keep their steps
        asked.steps[: len(saved.steps)] = saved.steps[: len(asked.steps)]
    before, now = _fixed(saved), _fixed(asked)
    for name in differences(before, now):
        raise InputError(
            f"The run in {folder.path} has {name}={before[name]!r}, and this command has "
            f"{now[name]!r}. Repeat its options, or start a new run from it with --from."
        )
    done = len(saved.ends)
    begun = saved.sizes[: done + 1]
    if (asked.sizes[: len(begun)], asked.steps[:done]) != (begun, saved.steps[:done]):
        raise InputError(
            f"The run in {folder.path} has --team {saved.sizes} and --steps {saved.steps}. "
            "A resumed run can add stages, but not change those that it has been through."
        )
    if asked.stage_configs[: len(begun)] != saved.stage_configs[: len(begun)]:
        raise InputError(
            f"The stages of the run in {folder.path} change {saved.stage_configs}. Repeat its "
            "--stage-arg."
        )
    if plan.start is not None and _absolute(plan.start) != saved.start:
        _check_start(saved, team_in(plan.start), folder)
    changes = ("method", "sizes", "steps", "settings", "scoring", "stage_configs")
    return replace(saved, **{name: getattr(asked, name) for name in changes})


def _start_again(plan: Plan, saved: Record, folder: RunFolder) -> Path | None:
    """The team that a run started from, if any, for a run that has saved none of its own."""
    if not (saved.start or saved.start_steps):
        return None
    if (start := plan.start or saved.start) is None:
        raise InputError(f"The run in {folder.path} began with --from, and needs that team again.")
    _check_start(saved, team_in(start), folder)
    return team_in(start)


def _fixed(record: Record) -> Row:
    """What a resumed run must keep."""
    names = ("env", "env_config", "algorithm", "seed")
    return {name: getattr(record, name) for name in names} | record.settings


def _check_start(saved: Record, team: Path, folder: RunFolder) -> None:
    if saved.start_sha256:
        same = _sha256(team) == saved.start_sha256
    else:  # from nothing, or in format 1, which recorded only the team's steps
        same = 0 < saved.start_steps == files.read_description(team)["env_steps"]
    if not same:
        raise InputError(
            f"{team} is not the team that the run in {folder.path} started from. "
            "Give that team with --from, or choose another --out."
        )


def _absolute(path: Location) -> str:
    return str(Path(path).expanduser().resolve())


def _sha256(team: Path) -> str:
    with files.reading(team / WEIGHTS), (team / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
