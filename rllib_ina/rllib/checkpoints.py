"""Checkpoints that hold everything, appear atomically, and restore at the size that was saved."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pyarrow.fs
from ray import cloudpickle
from ray.rllib.utils.checkpoints import CHECKPOINT_VERSION_LEARNER_AND_ENV_RUNNER
from ray.tune import Checkpoint

import rllib_ina
from rllib_ina import format1
from rllib_ina.env.check import try_team
from rllib_ina.errors import InputError
from rllib_ina.inference import files
from rllib_ina.rllib.growth import Growing, State, factory_of
from rllib_ina.spec.layout import Block
from rllib_ina.spec.stages import Stage
from rllib_ina.spec.team import Team

STATE = "algorithm_state.pkl"
Location = str | PathLike


class _Pickler(cloudpickle.CloudPickler):
    """Stores our classes by their public names, so that their code can move."""

    def reducer_override(self, obj: Any) -> Any:
        name = obj.__name__ if isinstance(obj, type) else ""
        if name and getattr(rllib_ina, name, None) is obj:
            return resolve_name, (f"rllib_ina:{name}",)
        return super().reducer_override(obj)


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
            "due": self._due,
            "changed": self.config._changed,
            "snapshot": self._snapshot(),
        }
        recipe = {"class": type(self), "ctor_args_and_kwargs": self.get_ctor_args_and_kwargs()}
        metadata = {"checkpoint_version": str(CHECKPOINT_VERSION_LEARNER_AND_ENV_RUNNER)}
        with files.staged(folder) as staging:
            self._save_team(staging)
            (staging / "rllib_checkpoint.json").write_text(json.dumps(metadata), encoding="utf-8")
            for name, data in {self.CLASS_AND_CTOR_ARGS_FILE_NAME: recipe, STATE: state}.items():
                with (staging / name).open("wb") as file:
                    _Pickler(file, protocol=5).dump(data)
        return str(folder)

    def restore_from_path(
        self, path: Location, *, filesystem: Any = None, component: str | None = None
    ) -> None:
        """Take on a checkpoint, whole, or an export's weights. The settings here stay in force."""
        if component:
            raise InputError(
                "A growing team restores whole. To load weights alone, use set_weights."
            )
        with _local(path, filesystem) as folder:
            if "architecture" in files.read_description(folder) and not any(folder.glob("*.pkl")):
                self._start_from(folder)
                return
            state = _unpickle(folder, STATE)
        with files.reading(Path(str(path), STATE)):
            if files.version_of(state, folder) == 1:
                state = format1.upgrade_checkpoint(state)
            saved, snapshot = Team.from_json(state["team"]), state["snapshot"]
            changes = self._check_snapshot(snapshot, path) or {}
        if (changed := state.get("changed", {})) != self.config._changed:
            changes |= self.config.with_changes(changed)
        self._become(self._config_like(saved, path, **changes), lambda _: self._load(snapshot))
        self._schedule_paused, self._stages_done = False, state["stages_done"]
        self._due = state["due"]
        if [Stage(*stage) for stage in state["schedule"]] != self._stages:
            self._stages_done = self.config.stages_reached()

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

    def _config_like(self, saved: Team, path: Location, **changes: Any) -> Any:
        """The config for the saved team, or None if this algorithm has that one."""
        factory = factory_of(self.config, changes.get("env_config"))
        is_same = saved.size == self.team.size and "env_config" not in changes
        team = self.team if is_same else try_team(factory, saved.size)
        own_layout = self.config.layout is not None  # otherwise the saved one holds
        if (theirs := _outline(saved, own_layout)) != (ours := _outline(team, own_layout)):
            raise InputError(
                f"{path} was trained on another environment or layout. It holds {theirs}, and "
                f"this one has {ours}."
            )
        team = team.arranged_as(saved, blocks=not own_layout)
        return None if team == self.team and not changes else self._config_for(team, **changes)

    def _start_from(self, export: Path) -> None:
        raise InputError(f"{export} is an export, which {type(self).__name__} cannot start from.")

    def _save_team(self, folder: Path) -> None:
        """Write the files that can be read without pickle. `team.json` must be one."""
        description = {"format_version": files.FORMAT_VERSION, "team": self.team.to_json()}
        (folder / files.DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")

    def _check_snapshot(self, snapshot: State, path: Location) -> State | None:
        """Raise `InputError` if the snapshot cannot be taken on. Returns the settings it needs."""


def _outline(team: Team, blocks: bool) -> dict[str, Any]:
    return {
        role.name: (
            sorted(role.agents, key=repr),
            [replace(b, name="", per_size=()).read_as(Block("", 0)) for b in role.blocks]
            if blocks
            else role.width,
            role.actions.choices or role.action_space,
        )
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
