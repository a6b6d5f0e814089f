"""Rows of whole-team transitions, kept where the learner is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_ina.compat.torch import unfilled_memory
from rllib_ina.spec.settings import MEMORY, SEQUENCE
from rllib_ina.spec.team import Role, Team

Transitions = list[dict[str, Tensor]]
"""The columns of each of a team's observers, [rows, agents, numbers]."""
Packed = dict[str, Tensor]
"""Transitions as one matrix [rows, numbers] for each dtype, so that one gather samples them."""
Fields = dict[str, tuple[str, int]]
"""The dtype of each column, and its width for one agent."""


class Column(NamedTuple):
    dtype: str
    start: int
    agents: int
    width: int

    def by_agent(self, packed: Packed) -> Tensor:
        """A view of this column as [agents, rows, width]."""
        matrix = packed[self.dtype]
        shape, strides = (self.agents, len(matrix), self.width), (self.width, matrix.stride(0), 1)
        return matrix.as_strided(shape, strides, matrix.storage_offset() + self.start)


def observed_fields(role: Role, prefix: str = "") -> Fields:
    return {prefix + name: (str(x.dtype), x.shape[-1]) for name, x in role.blank(0).items()}


def float_fields(**widths: int) -> Fields:
    return {name: ("float32", width) for name, width in widths.items()}


def advice_fields(role: Role) -> Fields:
    """The best teacher's action and value. "advised" is 0 in rows that were stored without them."""
    return float_fields(advised_action=role.actions.width, advised_value=1, advised=1)


class Buffer(ABC):
    """A ring of `capacity` rows. It takes no memory before its first row."""

    capacity: int
    sequence = 1  # consecutive rows that are drawn together

    def __init__(self, team: Team, device: str = "cpu") -> None:
        self.team, self.device = team, device
        self._lay_out({})

    def hold_memory(self, *columns: str) -> None:
        """For recurrent policies: keep these states too, and draw rows in sequences."""
        self.sequence = SEQUENCE
        self._lay_out(float_fields(**dict.fromkeys(columns, MEMORY), follows=1))

    def _lay_out(self, more: Fields) -> None:
        self.columns: list[dict[str, Column]] = []
        self._widths: dict[str, int] = {}
        for role in self.team.observers:
            self.columns.append({})
            fields = self.fields(role) | ({} if role is self.team.state else more)
            for name, (dtype, width) in fields.items():
                start = self._widths.get(dtype, 0)
                self.columns[-1][name] = Column(dtype, start, len(role.agents), width)
                self._widths[dtype] = start + len(role.agents) * width
        self.row_bytes = sum(np.dtype(dtype).itemsize * n for dtype, n in self._widths.items())
        self.storage, self.added = self._allocate(0), 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @abstractmethod
    def fields(self, role: Role) -> Fields: ...

    def add(self, transitions: Transitions) -> None:
        """Store transitions, over the oldest ones. A column that they lack gets zeros."""
        if len(self.storage["float32"]) < self.capacity:
            held, self.storage = self.storage, self._allocate(self.capacity)
            for dtype, matrix in held.items():
                self.storage[dtype][: len(matrix)] = matrix
        self.added += self._write(self.storage, self.added, transitions)

    def gather(self, rows: Tensor) -> Packed:
        return {dtype: matrix.index_select(0, rows) for dtype, matrix in self.storage.items()}

    def unpack(self, packed: Packed) -> Transitions:
        """Views on packed rows, by observer and column."""
        return [
            {name: column.by_agent(packed).transpose(0, 1) for name, column in columns.items()}
            for columns in self.columns
        ]

    def get_state(self) -> dict[str, Any]:
        """Views on the rows, which change as more are added."""
        stored = self.unpack({k: matrix[: len(self)] for k, matrix in self.storage.items()})
        columns = [{name: x.cpu().numpy() for name, x in role.items()} for role in stored]
        return {"added": self.added, "columns": columns}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore rows to their places, or, if the capacity has changed, oldest first.

        They go into new storage, so a failure changes nothing.
        """
        stored = [
            {k: torch.from_numpy(np.require(x, requirements="W")) for k, x in role.items()}
            for role in state["columns"]
        ]
        rows, added = len(stored[0]["reward"]), state["added"]
        if rows != min(added, self.capacity):
            stored = [{k: x.roll(-(added % rows), 0) for k, x in role.items()} for role in stored]
            added = rows
        storage = self._allocate(self.capacity if rows else 0)
        self._write(storage, 0, stored)
        self.storage, self.added = storage, added

    def _allocate(self, rows: int) -> Packed:
        with unfilled_memory():  # so that rows take no memory until they are stored
            return {
                dtype: torch.empty(rows, width, dtype=getattr(torch, dtype), device=self.device)
                for dtype, width in self._widths.items()
            }

    def _write(self, storage: Packed, first: int, transitions: Transitions) -> int:
        count = len(transitions[0]["reward"])
        done = max(0, count - self.capacity)
        while done < count:
            start = (first + done) % self.capacity
            rows = min(count - done, self.capacity - start)
            views = self.unpack({k: matrix[start : start + rows] for k, matrix in storage.items()})
            for columns, given in zip(views, transitions, strict=True):
                for name, column in columns.items():
                    column[:] = given[name][done : done + rows] if name in given else 0
            done += rows
        return count


class RolloutBuffer(Buffer):
    """The rows since an on-policy rule last learned. It grows, so that none is lost."""

    def __init__(self, team: Team, extras: list[Fields], capacity: int, device: str) -> None:
        self.extras, self.capacity = extras, capacity
        super().__init__(team, device)

    def fields(self, role: Role) -> Fields:
        if role is self.team.state:
            return observed_fields(role)
        own = float_fields(reward=1, advantage=1, value_target=1)
        return observed_fields(role) | own | self.extras[self.team.roles.index(role)]

    def add(self, transitions: Transitions) -> None:
        self.capacity = max(self.capacity, self.added + len(transitions[0]["reward"]))
        super().add(transitions)

    def set_state(self, state: dict[str, Any]) -> None:
        self.capacity = max(self.capacity, state["added"])
        super().set_state(state)

    def minibatches(self, rows: Tensor, size: int, generator: torch.Generator) -> Iterator[Packed]:
        """One epoch over `rows`, in random order. The few that fill no minibatch are left out."""
        runs = rows[: len(rows) - len(rows) % self.sequence].view(-1, self.sequence)
        order = runs[torch.randperm(len(runs), generator=generator, device=self.device)].flatten()
        return map(self.gather, order.split(size)[: len(rows) // size])

    def clear(self) -> None:
        self.added = 0
