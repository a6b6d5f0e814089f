"""Replay of n-step transitions."""

import torch

from rllib_ina.data.buffer import (
    Buffer,
    Fields,
    Packed,
    Transitions,
    advice_fields,
    float_fields,
    observed_fields,
)
from rllib_ina.errors import InputError
from rllib_ina.spec.limits import usable_memory
from rllib_ina.spec.team import Role, Team

DEFAULT_CAPACITY = 100_000
DEFAULT_BYTES = 1 << 30  # the default capacity shrinks to fit this


class TeamReplayBuffer(Buffer):
    """A ring of transitions, sampled uniformly. Subclasses may override `add` and `sample`."""

    def __init__(self, team: Team, capacity: int | None = None, device: str = "cpu") -> None:
        super().__init__(team, device)
        self._asked = capacity
        self._fit_capacity()

    def hold_memory(self, *columns: str) -> None:
        super().hold_memory(*columns)
        self._fit_capacity()

    def fields(self, role: Role) -> Fields:
        observed = observed_fields(role) | observed_fields(role, "next_")
        if role is self.team.state:
            return observed
        return observed | float_fields(action=role.actions.width, reward=1, discount=1)

    def add(self, transitions: Transitions) -> None:
        super().add(transitions)
        for columns in self.unpack(self.storage) if self.sequence > 1 else ():
            if "follows" in columns:  # the row before the oldest is now the newest
                columns["follows"][self.added % self.capacity] = 0

    def sample(self, count: int, generator: torch.Generator) -> Packed:
        shape = (count // self.sequence,)
        rows = torch.randint(len(self), shape, generator=generator, device=self.device)
        if self.sequence > 1:
            steps = torch.arange(self.sequence, device=self.device)
            rows = (rows[:, None] + steps).flatten() % len(self)
        return self.gather(rows)

    def _fit_capacity(self) -> None:
        default = max(1, min(DEFAULT_CAPACITY, DEFAULT_BYTES // self.row_bytes))
        self.capacity = self._asked or default
        on_gpu = self.device != "cpu"
        room = 0.8 * torch.cuda.mem_get_info(self.device)[1] if on_gpu else usable_memory()
        if (needed := self.capacity * self.row_bytes) > room:
            raise InputError(
                f"A replay of {self.capacity:,} steps for {len(self.team.agents)} agents needs "
                f"{needed / 1e9:,.1f} GB, and the limit on this {'GPU' if on_gpu else 'machine'} "
                f'is {room / 1e9:,.1f} GB. Lower replay_buffer_config["capacity"] to '
                f"{int(0.6 * room / self.row_bytes):,} or less."
            )


class AdviceReplayBuffer(TeamReplayBuffer):
    """The paper's ERBKT: each transition also holds the best teacher's action and its Q-value."""

    def fields(self, role: Role) -> Fields:
        return super().fields(role) | ({} if role is self.team.state else advice_fields(role))
