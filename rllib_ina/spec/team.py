"""The description of a team: its agents, grouped in roles that share spaces and a layout."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, cycle
from typing import Any

import numpy as np
from gymnasium import Space

from rllib_ina.errors import InputError
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.layout import Block
from rllib_ina.spec.observations import MASK_KEY, Observations
from rllib_ina.spec.sizes import Size, size_from
from rllib_ina.spec.spaces import space_from_json, space_to_json

AgentId = Any
Arrays = dict[str, np.ndarray]
"""Named arrays of one role, each [rows, agents, numbers]. A row is an env or a transition."""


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

    @cached_property
    def option_set(self) -> Block | None:
        """The set that has an option of the action for each of its entities."""
        return next((block for block in self.blocks if block.first_option is not None), None)

    def check_mask(self) -> None:
        if self.actions.is_hybrid and (self.mask_in_info or self.observations.has_mask):
            raise InputError(
                f"{self.agents[0]!r} has an action mask, which an action with a continuous part "
                "cannot follow. Let the environment replace a forbidden choice."
            )

    def acts_like(self, other: Role) -> bool:
        """Whether both have the same actions, but for the options of more or fewer entities."""
        if not (self.option_set and other.option_set):
            return self.actions.matches(other.actions)
        return np.array_equal(self.actions.start, other.actions.start)

    def indices_for(self, agents: Iterable[AgentId], models: Iterable[AgentId]) -> list[int]:
        """Each agent's index. Unseen agents take those of `models` in turn, to divide labour."""
        turns = cycle(models)
        return [self.agents.index(a if a in self.agents else next(turns)) for a in agents]

    def padded_sets(self, obs: np.ndarray, among: Container[str]) -> Iterator[str]:
        """Those of these sets that have a row of padding in `obs` [..., width]."""
        ends = accumulate(block.width for block in self.blocks)
        for block, end in zip(self.blocks, ends, strict=True):
            if block.count and block.name in among:
                same = obs[..., end - block.width : end] == np.resize(
                    block.padding or 0, block.width
                )
                if same.any() and same.reshape(-1, block.features).all(1).any():
                    yield block.name

    def blank(self, rows: int) -> Arrays:
        """The columns that hold what this role observes, with every agent absent."""
        shape = (rows, len(self.agents))
        columns: Arrays = {
            "obs": np.zeros((*shape, self.width), np.float32),
            "alive": np.zeros((*shape, 1), np.float32),
        }
        if parts := self.observations.pixel_count:
            columns["pixels"] = np.zeros((*shape, parts), self.observations.pixel_type)
        if self.masked:
            columns["action_mask"] = np.ones((*shape, self.actions.width), np.float32)
        return columns

    def write(
        self,
        columns: Arrays,
        at: tuple[int, int],
        observation: Any,
        info: Any,
        any_size: bool = False,
    ) -> None:
        """Copy one agent's observation into `columns`, at (row, agent index)."""
        features = self.observations.features(observation, any_size)
        if len(features) != self.width:
            raise InputError(f"its observation has {len(features)} numbers, not {self.width}")
        columns["obs"][at] = features
        columns["alive"][at] = 1
        if "pixels" in columns:
            columns["pixels"][at] = self.observations.pixels(observation)
        if self.masked:
            columns["action_mask"][at] = self._mask(info if self.mask_in_info else observation)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "agents": [_id_to_json(agent) for agent in self.agents],
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "blocks": [asdict(block) for block in self.blocks],
            "mask_in_info": self.mask_in_info,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Role:
        return cls(
            data["name"],
            tuple(map(_id_from_json, data["agents"])),
            space_from_json(data["observation_space"]),
            space_from_json(data["action_space"]),
            tuple(Block(**block) for block in data["blocks"]),
            data["mask_in_info"],
        )

    def _mask(self, holder: Any) -> np.ndarray:
        if not isinstance(holder, Mapping) or MASK_KEY not in holder:
            place = "info" if self.mask_in_info else "observation"
            raise InputError(f"its {place} lacks the key {MASK_KEY!r}")
        mask = holder[MASK_KEY]
        allowed = np.concatenate(
            [np.ravel(m) for m in mask] if isinstance(mask, tuple | list) else [np.ravel(mask)]
        )
        if len(allowed) != self.actions.width:
            raise InputError(
                f"its action mask has {len(allowed)} entries, not {self.actions.width}"
            )
        return allowed != 0


@dataclass(frozen=True)
class Team:
    size: Size  # the value of the size key, which need not be the number of agents
    agents: tuple[AgentId, ...]  # in the environment's order
    roles: tuple[Role, ...]
    state: Role | None = None  # the environment's `state()`, as the view of one more observer
    has_fresh_ids: bool = False  # its agents are slots, which the environment's own ids take
    env_config: Any = field(default=None, compare=False)  # under which it was described

    def __repr__(self) -> str:
        return (
            f"Team(size={self.size}, {', '.join(f'{r.name}: {len(r.agents)}' for r in self.roles)})"
        )

    def __deepcopy__(self, memo: dict) -> Team:
        return self  # it never changes, and RLlib copies its config at every turn

    @cached_property
    def index_of(self) -> dict[AgentId, tuple[int, int]]:
        """Each agent's role, and its index in that role."""
        return {a: (r, s) for r, role in enumerate(self.roles) for s, a in enumerate(role.agents)}

    @cached_property
    def positions(self) -> list[list[int]]:
        """For each role, where its agents stand in the environment's order."""
        order = {agent: at for at, agent in enumerate(self.agents)}
        return [[order[agent] for agent in role.agents] for role in self.roles]

    @property
    def observers(self) -> tuple[Role, ...]:
        """The roles, and then the state if critics read it."""
        return (*self.roles, self.state) if self.state else self.roles

    def role_named(self, name: str) -> Role | None:
        return next((role for role in self.roles if role.name == name), None)

    def arranged_as(self, other: Team, blocks: bool) -> Team:
        """This team in the order of `other`, which has the same agents, and with its `blocks`."""
        own = {role.name: role for role in self.roles}
        roles = [replace(own[role.name], agents=role.agents) for role in other.roles]
        if blocks:
            roles = [replace(a, blocks=b.blocks) for a, b in zip(roles, other.roles, strict=True)]
        else:  # its networks decide how each set is read
            for r, (role, saved) in enumerate(zip(roles, other.roles, strict=True)):
                pairs = zip(role.blocks, saved.blocks, strict=True)
                roles[r] = replace(role, blocks=tuple(a.read_as(b) for a, b in pairs))
        return replace(self, agents=other.agents, roles=tuple(roles))

    def to_json(self) -> dict[str, Any]:
        return {
            "size": self.size,
            "agents": list(map(_id_to_json, self.agents)),
            "roles": [role.to_json() for role in self.roles],
            "state": self.state and self.state.to_json(),
            "has_fresh_ids": self.has_fresh_ids,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Team:
        roles = tuple(map(Role.from_json, data["roles"]))
        state = Role.from_json(data["state"]) if data.get("state") else None
        agents = tuple(map(_id_from_json, data["agents"]))
        return cls(size_from(data["size"]), agents, roles, state, data.get("has_fresh_ids", False))


def _id_to_json(agent: AgentId) -> Any:
    if isinstance(agent, tuple):
        return [_id_to_json(part) for part in agent]
    if not isinstance(agent, str | int | np.integer):
        raise InputError(f"The agent id {agent!r} must be a string, an integer or a tuple of them.")
    return agent if isinstance(agent, str) else int(agent)


def _id_from_json(agent: Any) -> AgentId:
    return tuple(map(_id_from_json, agent)) if isinstance(agent, list) else agent
