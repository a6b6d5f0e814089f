"""What checkpoints and exports share: a format version, and files that appear only whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from typing import Any

from rllib_ina.errors import InputError

FORMAT_VERSION = 2
DESCRIPTION = "team.json"
STAGING = ".saving"


def version_of(data: Any, path: Path) -> int:
    """The format version of what was read from `path`, if this release can open it."""
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not saved by rllib-ina.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this rllib-ina reads up to "
            f"{FORMAT_VERSION}. Upgrade rllib-ina."
        )
    return version


def read_description(folder: Path) -> dict[str, Any]:
    if not (folder / DESCRIPTION).is_file():
        inside = sorted(str(file.parent) for file in folder.glob(f"[!.]*/{DESCRIPTION}"))
        hint = f" It holds these: {', '.join(inside)}." if inside else ""
        state = f"has no {DESCRIPTION}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} is no rllib-ina checkpoint or export: it {state}.{hint}")
    with reading(folder / DESCRIPTION):
        description = json.loads((folder / DESCRIPTION).read_bytes())
    version_of(description, folder)
    return description


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Report any failure to parse `file` as damage."""
    try:
        yield
    except InputError, ImportError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{file} is missing, cut off or damaged ({error}).") from error


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A place to write files, which then replace their namesakes in `folder`, each atomically.

    Whoever reads a file needs no other from the same save, so a crash at any point loses nothing.
    """
    staging = folder / STAGING
    rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        files = [file for file in staging.rglob("*") if file.is_file()]
        for file in files:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        # The description goes last: until a first save is whole, the folder is no checkpoint.
        for file in sorted(files, key=lambda file: file.name == DESCRIPTION):
            target = folder / file.relative_to(staging)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    finally:
        rmtree(staging, ignore_errors=True)


def fits_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except TypeError, ValueError:
        return False
    return True
