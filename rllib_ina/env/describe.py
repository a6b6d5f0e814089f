"""Reading a team's agents, roles and layouts from its environment."""

import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from gymnasium import Space, spaces

from rllib_ina.env.factory import EnvFactory, is_rllib_env
from rllib_ina.env.known import known
from rllib_ina.errors import InputError, nearest
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.layout import Block, Layout, blocks_at, show
from rllib_ina.spec.limits import check_team_size
from rllib_ina.spec.observations import MASK_KEY, NUMBERS, Observations
from rllib_ina.spec.spaces import check_round_trip
from rllib_ina.spec.team import AgentId, Role, Team, stem


def describe(factory: EnvFactory, size: int | None) -> Team:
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
            roles.append(replace(role, blocks=_blocks(factory, env, role, size)))
    named = factory.layout.keys() if isinstance(factory.layout, Mapping) else groups.keys()
    for stray in named - groups.keys():  # it may also be a role of another size
        if hint := nearest(stray, groups.keys() - named):
            raise InputError(f"There is a layout for {stray!r}, which is no role.{hint}")
    team = Team(size, agents, tuple(roles))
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


def spaces_of(env: Any, agent: AgentId) -> tuple[Space, Space]:
    if is_rllib_env(env):
        return env.get_observation_space(agent), env.get_action_space(agent)
    return env.observation_space(agent), env.action_space(agent)


def _own_size(factory: EnvFactory, agents: int) -> int:
    facts = known(factory.env)
    default = (facts and facts.size_key == factory.key and facts.default_size) or agents
    return factory.env_config.get(factory.key, default) if isinstance(factory.key, str) else default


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


def _blocks(factory: EnvFactory, env: Any, role: Role, size: int) -> tuple[Block, ...]:
    """The user's layout, else the environment's own, else ours, else what the space says."""
    width = role.observations.width
    layout = factory.layout or getattr(getattr(env, "unwrapped", env), "observation_layout", None)
    if isinstance(layout, Mapping):
        layout = layout.get(role.name)
    if not (layout := layout or _built_in(factory, role)):
        return _blocks_of_space(factory, role, size)
    blocks = blocks_at(layout, size)
    if (total := sum(block.width for block in blocks)) == width:
        return blocks
    if not factory.layout:  # a wrapper or an argument has changed the observation
        return _blocks_of_space(factory, role, size)
    raise InputError(
        f"At size {size} the layout ({show(blocks)}) adds up to {total} numbers, but "
        f"{role.agents[0]!r} observes {width}. List every block of the observation, in order."
    )


def _built_in(factory: EnvFactory, role: Role) -> Layout | None:
    facts = known(factory.env)
    if facts is None or (layout := facts.layout) is None or facts.size_key != factory.key:
        return None
    config = {**facts.defaults, **factory.env_config}
    return lambda size: layout(size, stem(role.agents[0]), config)


def _blocks_of_space(factory: EnvFactory, role: Role, size: int) -> tuple[Block, ...]:
    """One block for each entry of a Dict or Tuple. Those that grow with the team are sets."""
    leaves = role.observations.numbers
    nested = isinstance(role.observation_space, spaces.Dict | spaces.Tuple)
    other = _leaves_nearby(factory, role.agents[0], size) if nested else {}
    blocks = []
    for leaf in leaves:
        width = spaces.flatdim(leaf.space)
        block = Block(leaf.name, width)
        if leaf.name in other and isinstance(leaf.space, NUMBERS):
            sizes, space = other[leaf.name]
            gain = (spaces.flatdim(space) - width) // sizes
            shape = leaf.space.shape
            each = gain if len(shape) <= 1 else spaces.flatdim(space) // max(space.shape[0], 1)
            if gain > 0 and each and width % each == 0 and shape[1:] == space.shape[1:]:
                block = Block(leaf.name, each, width // each, gain // each, ordered=True)
        blocks.append(block)
    return tuple(blocks)


def _leaves_nearby(factory: EnvFactory, agent: AgentId, size: int) -> dict[str, tuple[int, Any]]:
    """An agent's leaf spaces at a neighbouring size that works, with the step to that size."""
    for step in (1, 2, -1, -2):
        try:
            with closing(factory.make(size + step)) as env:
                leaves = Observations(spaces_of(env, agent)[0]).numbers
        except Exception:  # the environment need not offer other sizes
            continue
        return {leaf.name: (step, leaf.space) for leaf in leaves}
    return {}
