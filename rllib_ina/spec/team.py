"""The description of a team: its agents, grouped in roles that share spaces and a layout."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
from gymnasium import Space

from rllib_ina.errors import InputError
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.layout import Block
from rllib_ina.spec.observations import MASK_KEY, Observations
from rllib_ina.spec.spaces import space_from_json, space_to_json

AgentId = Any
Arrays = dict[str, np.ndarray]
"""Named arrays of one role, each [rows, agents, numbers]. A row is a world or a transition."""


def stem(agent: AgentId) -> str:
    """An id without its trailing digits and separator: agents that share one are alike."""
    return re.sub(r"[\W_]*\d+$", "", str(agent)) or "agent"


@dataclass(frozen=True)
class Role:
    name: str
    agents: tuple[AgentId, ...]
    observation_space: Space
    action_space: Space
    blocks: tuple[Block, ...]
    mask_in_info: bool = False

    @cached_property
    def observations(self) -> Observations:
        return Observations(self.observation_space)

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.action_space)

    @cached_property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @cached_property
    def masked(self) -> bool:
        return bool(self.actions.choices) and (self.mask_in_info or self.observations.has_mask)

    def seats_for(self, agents: Iterable[AgentId], models: Iterable[AgentId]) -> list[int]:
        """Each agent's own seat. Strangers take after `models` in turn, so labour stays divided."""
        turns = cycle(models)
        return [self.agents.index(a if a in self.agents else next(turns)) for a in agents]

    def blank(self, rows: int) -> Arrays:
        """The columns that hold what this role sees, with every agent absent."""
        shape = (rows, len(self.agents))
        seen: Arrays = {
            "obs": np.zeros((*shape, self.width), np.float32),
            "present": np.zeros((*shape, 1), np.float32),
        }
        if parts := self.observations.pixel_count:
            seen["pixels"] = np.zeros((*shape, parts), self.observations.pixel_type)
        if self.masked:
            seen["legal"] = np.ones((*shape, self.actions.width), np.float32)
        return seen

    def write(
        self,
        seen: Arrays,
        at: tuple[int, int],
        observation: Any,
        info: Any,
        any_size: bool = False,
    ) -> None:
        """Copy one agent's observation into `seen`, at (row, seat)."""
        features = self.observations.features(observation, any_size)
        if len(features) != self.width:
            raise InputError(f"its observation has {len(features)} numbers, not {self.width}")
        seen["obs"][at] = features
        seen["present"][at] = 1
        if "pixels" in seen:
            seen["pixels"][at] = self.observations.pixels(observation)
        if self.masked:
            seen["legal"][at] = self._legal(info if self.mask_in_info else observation)

    def _legal(self, holder: Any) -> np.ndarray:
        if not isinstance(holder, Mapping) or MASK_KEY not in holder:
            place = "info" if self.mask_in_info else "observation"
            raise InputError(f"its {place} lacks the key {MASK_KEY!r}")
        mask = holder[MASK_KEY]
        legal = np.concatenate(
            [np.ravel(m) for m in mask] if isinstance(mask, tuple | list) else [np.ravel(mask)]
        )
        if len(legal) != self.actions.width:
            raise InputError(f"its action mask has {len(legal)} entries, not {self.actions.width}")
        return legal != 0


@dataclass(frozen=True)
class Team:
    size: int  # the value of the size key, which need not be the number of agents
    agents: tuple[AgentId, ...]  # in the environment's order
    roles: tuple[Role, ...]

    def __repr__(self) -> str:
        return (
            f"Team(size={self.size}, {', '.join(f'{r.name}: {len(r.agents)}' for r in self.roles)})"
        )

    def __deepcopy__(self, memo: dict) -> "Team":
        return self  # it never changes, and RLlib copies its config at every turn

    @cached_property
    def seats(self) -> dict[AgentId, tuple[int, int]]:
        """Each agent's role, and its place in that role."""
        return {a: (r, s) for r, role in enumerate(self.roles) for s, a in enumerate(role.agents)}

    @cached_property
    def places(self) -> list[list[int]]:
        """For each role, where its agents stand in the environment's order."""
        order = {agent: place for place, agent in enumerate(self.agents)}
        return [[order[agent] for agent in role.agents] for role in self.roles]

    def role_named(self, name: str) -> Role | None:
        return next((role for role in self.roles if role.name == name), None)

    def to_json(self) -> dict[str, Any]:
        roles = [
            {
                "name": role.name,
                "agents": [_id_to_json(agent) for agent in role.agents],
                "observation_space": space_to_json(role.observation_space),
                "action_space": space_to_json(role.action_space),
                "blocks": [asdict(block) for block in role.blocks],
                "mask_in_info": role.mask_in_info,
            }
            for role in self.roles
        ]
        return {"size": self.size, "agents": list(map(_id_to_json, self.agents)), "roles": roles}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Team":
        roles = tuple(
            Role(
                role["name"],
                tuple(map(_id_from_json, role["agents"])),
                space_from_json(role["observation_space"]),
                space_from_json(role["action_space"]),
                tuple(Block(**block) for block in role["blocks"]),
                role["mask_in_info"],
            )
            for role in data["roles"]
        )
        return cls(data["size"], tuple(map(_id_from_json, data["agents"])), roles)


def _id_to_json(agent: AgentId) -> Any:
    if isinstance(agent, tuple):
        return [_id_to_json(part) for part in agent]
    if not isinstance(agent, str | int | np.integer):
        raise InputError(f"The agent id {agent!r} must be a string, an integer or a tuple of them.")
    return agent if isinstance(agent, str) else int(agent)


def _id_from_json(agent: Any) -> AgentId:
    return tuple(map(_id_from_json, agent)) if isinstance(agent, list) else agent
