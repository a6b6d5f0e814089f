"""Replay: preallocated rows of whole-team transitions, kept where the learner is."""

from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from torch import Tensor

from rllib_ina.errors import InputError
from rllib_ina.spec.team import Role, Team
from rllib_ina.train.threads import unfilled_memory

DEFAULT_CAPACITY = 100_000
DEFAULT_BYTES = 1 << 30  # the default capacity shrinks to fit this

Transitions = list[dict[str, Tensor]]
"""Each role's columns, [rows, agents, numbers]."""
Packed = dict[str, Tensor]
"""Transitions as one matrix [rows, numbers] for each dtype, so that one gather samples them."""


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


class TeamReplayBuffer:
    """A ring of transitions, sampled uniformly. Subclasses may override `add` and `sample`."""

    def __init__(self, team: Team, capacity: int | None = None, device: str = "cpu") -> None:
        self.team, self.device = team, device
        self.columns: list[dict[str, Column]] = []
        widths: dict[str, int] = {}
        for role in team.roles:
            self.columns.append({})
            for name, (dtype, width) in self.fields(role).items():
                start = widths.get(dtype, 0)
                self.columns[-1][name] = Column(dtype, start, len(role.agents), width)
                widths[dtype] = start + len(role.agents) * width
        self.row_bytes = sum(np.dtype(dtype).itemsize * width for dtype, width in widths.items())
        self.capacity = capacity or max(1, min(DEFAULT_CAPACITY, DEFAULT_BYTES // self.row_bytes))
        self._check_room()
        with unfilled_memory():  # so that rows take no memory until they are stored
            self.storage: Packed = {
                dtype: torch.empty(self.capacity, width, dtype=getattr(torch, dtype), device=device)
                for dtype, width in widths.items()
            }
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def fields(self, role: Role) -> dict[str, tuple[str, int]]:
        """The dtype and the width for one agent of each of a role's columns."""
        seen = {name: (str(x.dtype), x.shape[-1]) for name, x in role.blank(0).items()}
        floats = {"action": role.actions.width, "reward": 1, "discount": 1}
        next_seen = {f"next_{name}": field for name, field in seen.items()}
        return seen | next_seen | {name: ("float32", width) for name, width in floats.items()}

    def add(self, transitions: Transitions) -> None:
        """Store transitions, over the oldest ones. A column that they lack gets zeros."""
        count = len(transitions[0]["reward"])
        done = max(0, count - self.capacity)
        while done < count:
            start = (self.added + done) % self.capacity
            rows = min(count - done, self.capacity - start)
            places = self.unpack({k: m[start : start + rows] for k, m in self.storage.items()})
            for place, given in zip(places, transitions, strict=True):
                for name, column in place.items():
                    column[:] = given[name][done : done + rows] if name in given else 0
            done += rows
        self.added += count

    def sample(self, count: int, generator: torch.Generator) -> Packed:
        rows = torch.randint(len(self), (count,), generator=generator, device=self.device)
        return {dtype: matrix.index_select(0, rows) for dtype, matrix in self.storage.items()}

    def unpack(self, packed: Packed) -> Transitions:
        """Views on packed rows, by role and column."""
        return [
            {name: column.by_agent(packed).transpose(0, 1) for name, column in columns.items()}
            for columns in self.columns
        ]

    def get_state(self) -> dict[str, Any]:
        stored = self.unpack({k: matrix[: len(self)] for k, matrix in self.storage.items()})
        columns = [{name: x.cpu().numpy() for name, x in role.items()} for role in stored]
        return {"added": self.added, "columns": columns}

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore rows to their places, or, if the capacity has changed, oldest first."""
        stored = [
            {k: torch.from_numpy(np.require(x, requirements="W")) for k, x in role.items()}
            for role in state["columns"]
        ]
        rows = len(stored[0]["reward"])
        in_place = rows == min(state["added"], self.capacity)
        if not in_place:
            oldest = state["added"] % rows
            stored = [{k: x.roll(-oldest, 0) for k, x in role.items()} for role in stored]
        self.added = 0
        TeamReplayBuffer.add(self, stored)
        if in_place:
            self.added = state["added"]

    def _check_room(self) -> None:
        on_gpu = self.device != "cpu"
        room = torch.cuda.mem_get_info(self.device)[1] if on_gpu else psutil.virtual_memory().total
        if (needed := self.capacity * self.row_bytes) > 0.8 * room:
            raise InputError(
                f"A replay of {self.capacity:,} steps for {len(self.team.agents)} agents needs "
                f"{needed / 1e9:,.1f} GB, and the {'GPU' if on_gpu else 'machine'} has "
                f'{room / 1e9:,.1f} GB. Lower replay_buffer_config["capacity"] to '
                f"{int(0.5 * room / self.row_bytes):,} or less."
            )


class AdviceReplayBuffer(TeamReplayBuffer):
    """The paper's ERBKT: each transition also holds the best teacher's action and its Q-value."""

    def fields(self, role: Role) -> dict[str, tuple[str, int]]:
        advice = {
            "advised_action": ("float32", role.actions.width),
            "advised_value": ("float32", 1),
        }
        return super().fields(role) | advice
