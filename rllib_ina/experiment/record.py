"""The record of a run, kept in `run.json`: all that it was started with, and how far it is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Any

from rllib_ina.spec.sizes import Size, label, size_from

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
    sizes: list[Size]
    steps: list[int]
    settings: Row  # all else that learning depends on
    scoring: Row = field(default_factory=dict)
    start: str | None = None  # the path of the team that it started from
    start_sha256: str | None = None  # of that team's weights
    start_steps: int = 0  # that team's lifetime steps
    ends: list[int] = field(default_factory=list)  # the lifetime step of each finished stage
    newest: str | None = None  # the folder of the newest team
    stage_configs: list[Row] = field(default_factory=list)  # each stage's changes to env_config

    def __post_init__(self) -> None:
        self.sizes = list(map(size_from, self.sizes))
        self.stage_configs = self.stage_configs or [{} for _ in self.sizes]

    def visit(self, stage: int) -> int:
        """How many times the run has had this stage's size, counting this one."""
        return self.sizes[: stage + 1].count(self.sizes[stage])

    def team_name(self, stage: int) -> str:
        return team_name(self.sizes[stage], self.visit(stage))

    @property
    def last_env_config(self) -> Row:
        return reduce(or_, self.stage_configs, self.env_config)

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
        return self.team_name(len(self.ends) - 1) if self.ends else None


def team_name(size: Size, visit: int = 1) -> str:
    return f"team_{label(size)}" + f"_{visit}" * (visit > 1)


def team_of(row: Row) -> str:
    """The name of the team that a logged row describes."""
    return team_name(row["size"], row.get("visit", 1))


def differences(these: Mapping[str, Any], those: Mapping[str, Any]) -> Iterator[str]:
    """The names that both have, with unequal values. An older record lacks the newer settings."""
    return (name for name in these if name in those and these[name] != those[name])
