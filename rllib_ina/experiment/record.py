"""The record of a run, kept in `run.json`: all that it was started with, and how far it is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

FORMAT_VERSION = 2
LATEST = "latest"  # the folder of the checkpoint within a stage

Row = dict[str, Any]


@dataclass
class Record:
    env: str
    env_config: Row
    algorithm: str
    method: str  # its name in comparisons
    seed: int
    sizes: list[int]
    steps: list[int]
    settings: Row  # all else that learning depends on
    scoring: Row = field(default_factory=dict)
    start: str | None = None  # the path of the team that it started from
    start_sha256: str | None = None  # of that team's weights
    start_steps: int = 0  # that team's lifetime steps
    ends: list[int] = field(default_factory=list)  # the lifetime step of each finished stage
    newest: str | None = None  # the folder of the newest team

    @property
    def grew(self) -> bool:
        """Whether the last team started from an earlier one."""
        return len(self.sizes) > 1 or self.start_steps > 0

    @property
    def planned_bounds(self) -> list[int]:
        """The lifetime steps at which the run starts, and at which each stage is due to end."""
        return list(accumulate(self.steps, initial=self.start_steps))

    @property
    def bounds(self) -> list[int]:
        """The same, with the real end of each finished stage, which may be a fragment later."""
        return [self.start_steps, *self.ends, *self.planned_bounds[len(self.ends) + 1 :]]

    @property
    def last_finished(self) -> str | None:
        """The folder of the last team whose stage is over."""
        return team_name(self.sizes[len(self.ends) - 1]) if self.ends else None


def team_name(size: int) -> str:
    return f"team_{size}"


def differences(these: Mapping[str, Any], those: Mapping[str, Any]) -> Iterator[str]:
    """The names that both have, with unequal values. An older record lacks the newer settings."""
    return (name for name in these if name in those and these[name] != those[name])
