"""Checkpoints that hold everything, appear atomically, and restore at the size that was saved."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow.fs
from ray import cloudpickle
from ray.rllib.utils.checkpoints import CHECKPOINT_VERSION_LEARNER_AND_ENV_RUNNER
from ray.tune import Checkpoint

from rllib_ina.env.check import try_team
from rllib_ina.errors import InputError
from rllib_ina.inference import files
from rllib_ina.rllib.growth import Growing, State, factory_of
from rllib_ina.spec.stages import stages_reached
from rllib_ina.spec.team import Team

STATE = "algorithm_state.pkl"
Location = str | PathLike


class Checkpointed(Growing):
    def save_to_path(
        self, path: Location | None = None, *, filesystem: Any = None, **options: Any
    ) -> str:
        """Save into a folder or a URI, and return it. Other files there are left alone."""
        if unsupported := [name for name, value in options.items() if value]:
            raise InputError(f"A growing team's checkpoint does not support {unsupported[0]!r}.")
        path = path or tempfile.mkdtemp()
        if _is_remote(path, filesystem):
            with tempfile.TemporaryDirectory() as scratch:
                self.save_to_path(scratch)
                if filesystem is None:
                    filesystem, target = pyarrow.fs.FileSystem.from_uri(str(path))
                else:
                    target = str(path)
                filesystem.create_dir(target)
                pyarrow.fs.copy_files(scratch, target, destination_filesystem=filesystem)
            return str(path)
        folder = Path(path).expanduser().absolute()
        state = {
            "format_version": files.FORMAT_VERSION,
            "team": self.team.to_json(),
            "schedule": [tuple(stage) for stage in self._stages],
            "stages_done": self._stages_done,
            "snapshot": self._snapshot(),
        }
        recipe = {"class": type(self), "ctor_args_and_kwargs": self.get_ctor_args_and_kwargs()}
        metadata = {"checkpoint_version": str(CHECKPOINT_VERSION_LEARNER_AND_ENV_RUNNER)}
        with files.staged(folder) as staging:
            self._save_team(staging)
            (staging / "rllib_checkpoint.json").write_text(json.dumps(metadata), encoding="utf-8")
            for name, data in {self.CLASS_AND_CTOR_ARGS_FILE_NAME: recipe, STATE: state}.items():
                with (staging / name).open("wb") as file:
                    cloudpickle.dump(data, file, protocol=5)
        return str(folder)

    def restore_from_path(
        self, path: Location, *, filesystem: Any = None, component: str | None = None
    ) -> None:
        """Take on the saved team, whole. This algorithm's own settings stay in force."""
        if component:
            raise InputError(
                "A growing team restores whole. To load weights alone, use set_weights."
            )
        with _local(path, filesystem) as folder:
            state = _unpickle(folder, STATE)
        files.check_version(state, folder)
        saved, start = Team.from_json(state["team"]), self.team
        team = start if saved.size == start.size else try_team(factory_of(self.config), saved.size)
        if _outline(saved) != _outline(team):
            raise InputError(
                f"{path} was trained on another environment or layout. It holds "
                f"{_outline(saved)}, and this one has {_outline(team)}."
            )
        self._check_snapshot(state["snapshot"], path)
        self._become(team, lambda _: self._load(state["snapshot"]))
        self._schedule_paused, self._stages_done = False, state["stages_done"]
        if state["schedule"] != [tuple(stage) for stage in self._stages]:
            self._stages_done = stages_reached(self._stages, saved.size, self.config._first_size)

    @classmethod
    def from_checkpoint(cls, path: Location | Checkpoint, filesystem: Any = None) -> Any:
        with _local(path, filesystem) as folder:
            recipe = _unpickle(folder, cls.CLASS_AND_CTOR_ARGS_FILE_NAME)
            if not issubclass(recipe["class"], cls):
                raise InputError(f"{path} holds {recipe['class'].__name__}, not {cls.__name__}.")
            args, kwargs = recipe["ctor_args_and_kwargs"]
            algorithm = recipe["class"](*args, **kwargs)
            try:
                algorithm.restore_from_path(folder)
            except BaseException:
                algorithm.stop()
                raise
        return algorithm

    def _save_team(self, folder: Path) -> None:
        """Write the files that can be read without pickle. `team.json` must be one."""
        description = {"format_version": files.FORMAT_VERSION, "team": self.team.to_json()}
        (folder / files.DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")

    def _check_snapshot(self, snapshot: State, path: Location) -> None:
        """Raise `InputError` if this algorithm cannot take the snapshot on."""


def _outline(team: Team) -> dict[str, Any]:
    return {
        role.name: (list(role.agents), [block.width for block in role.blocks], role.action_space)
        for role in team.roles
    }


def _unpickle(folder: Path, name: str) -> Any:
    files.read_description(folder)
    with files.reading(folder / name), (folder / name).open("rb") as file:
        return cloudpickle.load(file)


def _is_remote(path: Location, filesystem: Any) -> bool:
    return "://" in str(path) or not isinstance(filesystem, pyarrow.fs.LocalFileSystem | None)


@contextmanager
def _local(path: Location | Checkpoint, filesystem: Any) -> Iterator[Path]:
    if not isinstance(path, Checkpoint) and not _is_remote(path, filesystem):
        yield Path(path).expanduser()
        return
    checkpoint = path if isinstance(path, Checkpoint) else Checkpoint(str(path), filesystem)
    with checkpoint.as_directory() as folder:
        yield Path(folder)
