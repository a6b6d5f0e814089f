"""A run's folder: its record, its logs and its checkpoints."""

import errno
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from rllib_ina.errors import InputError
from rllib_ina.experiment.record import FORMAT_VERSION, LATEST, Record, Row, team_name, team_of
from rllib_ina.experiment.upgrade import from_format_1
from rllib_ina.inference import files
from rllib_ina.spec.sizes import Size, size_from

RECORD = "run.json"
LOGS = ("progress", "scores")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
Location = str | PathLike


class RunFolder:
    """`progress.jsonl` has a row for each iteration, and `scores.jsonl` one for each scoring."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path).expanduser()
        self.latest = self.path / LATEST

    def __fspath__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return (self.path / RECORD).is_file()

    def team(self, size: Size, visit: int = 1) -> Path:
        return self.path / team_name(size, visit)

    def newest_team(self) -> Path | None:
        """The newest checkpoint, if there has been one. Any other may be deleted."""
        record = self.read_record()
        name = record.newest
        if name == LATEST and not (self.latest / files.DESCRIPTION).exists():
            name = record.last_finished
        if name and not (self.path / name).exists():
            raise InputError(
                f"{self.path / name}, the newest team of its run, is missing. Put it back, or "
                "name an earlier team's own folder: --from starts a new run from one."
            )
        return self.path / name if name else None

    def read_record(self) -> Record:
        file = self.path / RECORD
        with files.reading(file):
            saved = json.loads(file.read_bytes())
            version = saved.pop("format_version")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{file} has format version {version}, and this rllib-ina reads up to "
                    f"{FORMAT_VERSION}. Upgrade rllib-ina."
                )
            if version == 1:
                return from_format_1(saved, self.path, self.rows("progress") + self.rows("scores"))
            return Record(**saved)

    def write_record(self, record: Record) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **asdict(record)}, indent=1)
        with files.staged(self.path) as staging:
            (staging / RECORD).write_text(text, encoding="utf-8")

    def rows(self, log: str) -> list[Row]:
        """The rows of "progress" or "scores". A last line that a crash cut short is left out."""
        file = self.path / f"{log}.jsonl"
        with files.reading(file):
            lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
            rows = (json.loads(line) for line in lines if line.strip())
            return [{k: size_from(x) if k == "size" else x for k, x in row.items()} for row in rows]

    def final_rows(self) -> list[Row]:
        """The final score of each stage that has one."""
        return list({team_of(row): row for row in self.rows("scores") if row["final"]}.values())

    def final_scores(self) -> dict[Size, Row]:
        """By size. Where one came twice, it has its last."""
        return {row["size"]: row for row in self.final_rows()}

    def append(self, log: str, row: Row) -> None:
        row = {k: None if isinstance(x, float) and math.isnan(x) else x for k, x in row.items()}
        with (self.path / f"{log}.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def rewind(self, env_steps: int) -> None:
        """Drop what was logged after the checkpoint that a run resumes from."""
        with files.staged(self.path) as staging:
            for log in LOGS:
                kept = (row for row in self.rows(log) if row["env_steps"] <= env_steps)
                text = "".join(json.dumps(row) + "\n" for row in kept)
                (staging / f"{log}.jsonl").write_text(text, encoding="utf-8")


def team_in(path: Location) -> Path:
    """The checkpoint or export at `path`. A run's folder stands for its newest team."""
    folder = RunFolder(path)
    team = folder.newest_team() if folder.exists() else folder.path
    if team is None:
        raise InputError(f"The run in {folder.path} has not saved a team yet.")
    files.read_description(team)
    return team


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other runs out. The system frees the lock if the process dies."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / ".lock"
    try:
        held = FileLock(file).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{folder} is in use by another run. Wait for it to end, or choose another --out."
        ) from None
    with held:
        try:
            yield
        except OSError as error:
            if error.errno in NO_ROOM:
                error.add_note(f"(What {folder} had saved is intact. Make room, then resume it.)")
            raise
        finally:
            if made and list(folder.iterdir()) == [file]:  # a run that never began leaves nothing
                with suppress(OSError):
                    file.unlink()
                    for path in made:
                        path.rmdir()
