"""Reading a team's agents, roles and layouts from its environment."""

import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from gymnasium import Space

from rllib_ina.env.blocks import read_blocks
from rllib_ina.env.factory import EnvFactory, spaces_of
from rllib_ina.env.known import known
from rllib_ina.errors import InputError, nearest
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.limits import check_team_size
from rllib_ina.spec.observations import MASK_KEY, Observations
from rllib_ina.spec.sizes import Size, numbers, size_from
from rllib_ina.spec.spaces import check_round_trip
from rllib_ina.spec.team import AgentId, Role, Team, stem


def describe(factory: EnvFactory, size: Size | None) -> Team:
    """The team at `size`, or the one that the environment has by itself."""
    with closing(factory.make(size)) as env:
        infos = env.reset(seed=0)[1] or {}
        agents = agents_of(env)
        check_team_size(len(agents), f"The number of agents in {factory.name}")
        groups = _group(factory, env, agents)
        size = size or _own_size(factory, len(agents))
        roles = []
        for name, members in groups.items():
            masks = (MASK_KEY in (infos.get(agent) or {}) for agent in members)
            role = Role(name, tuple(members), *spaces_of(env, members[0]), (), any(masks))
            role = replace(role, mask_in_info=role.mask_in_info and not role.observations.has_mask)
            roles.append(replace(role, blocks=read_blocks(factory, env, role, size)))
    named = factory.layout.keys() if isinstance(factory.layout, Mapping) else groups.keys()
    for stray in named - groups.keys():  # it may also be a role of another size
        if hint := nearest(stray, groups.keys() - named):
            raise InputError(f"There is a layout for {stray!r}, which is no role.{hint}")
    team = Team(size, agents, tuple(roles), env_config=dict(factory.env_config))
    team.to_json()  # refuses agent ids that cannot be saved
    return team


def agents_of(env: Any) -> tuple[AgentId, ...]:
    """The agents in the environment's own order, or sorted if it keeps them in a set.

    A set's order changes from one process to the next. RLlib fills `possible_agents` from the set
    `_agent_ids`, and its PettingZoo wrappers do so too, although what they wrap has an order.
    """
    agents = env.possible_agents or env.agents
    if not (isinstance(agents, frozenset | set) or getattr(env, "_agent_ids", None)):
        return tuple(agents)
    wrapped = getattr(env, "par_env", None) or getattr(env, "env", None)
    ordered = agents_of(wrapped) if hasattr(wrapped, "possible_agents") else ()
    position = {agent: index for index, agent in enumerate(ordered)}
    return tuple(sorted(agents, key=lambda a: (position.get(a, len(ordered)), _natural(a))))


def _natural(agent: AgentId) -> list[Any]:
    """A sort key by which agent_2 comes before agent_10."""
    parts = re.split(r"(\d+)", str(agent))
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], repr(agent)]


def _own_size(factory: EnvFactory, agents: int) -> Size:
    facts = known(factory.env)
    default = (facts and facts.size_key == factory.key and facts.default_size) or agents
    if len(factory.keys) <= len(numbers(default)):
        pairs = zip(factory.keys, numbers(default), strict=False)
        return size_from([factory.env_config.get(key, x) for key, x in pairs]) or default
    if factory.given_size is None:
        raise InputError(f"Give the team's size, with a number for each of {factory.keys}.")
    return factory.given_size


def _group(factory: EnvFactory, env: Any, agents: tuple[AgentId, ...]) -> dict[str, list[AgentId]]:
    groups: dict[str, list[AgentId]] = {}
    firsts: list[tuple[str, tuple[Space, Space], str]] = []
    if not agents:
        raise InputError(f"{factory.name} has no agents: its possible_agents is empty.")
    for agent in agents:
        kind, own = (
            str(factory.roles(agent)) if factory.roles else stem(agent),
            spaces_of(env, agent),
        )
        name = next((n for k, theirs, n in firsts if k == kind and theirs == own), None)
        if name is None:
            if factory.roles and kind in groups:
                raise InputError(
                    f"Agents {groups[kind][0]!r} and {agent!r} have the role {kind!r} but "
                    "different spaces. Give them different roles."
                )
            try:
                _check_spaces(*own)
            except InputError as error:
                raise InputError(f"Agent {agent!r} cannot train: {error}.") from None
            name = f"{kind}-{agent}" if kind in groups else kind
            firsts.append((kind, own, name))
        groups.setdefault(name, []).append(agent)
    return groups


def _check_spaces(observation_space: Space, action_space: Space) -> None:
    Observations(observation_space)
    Actions(action_space).check_trainable()
    for space in (observation_space, action_space):
        check_round_trip(space)
