"""Reading a team's agents, roles and layouts from its environment."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gymnasium import Space

from rllib_ina.env.adapters.parallel import agents_of
from rllib_ina.env.blocks import blocks_of_layout, read_blocks
from rllib_ina.env.copies import borrowed, once
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.known import known
from rllib_ina.env.probe import random_steps
from rllib_ina.errors import InputError, nearest
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.limits import check_team_size
from rllib_ina.spec.observations import MASK_KEY, Observations
from rllib_ina.spec.sizes import Size, numbers, size_from
from rllib_ina.spec.spaces import check_round_trip
from rllib_ina.spec.team import AgentId, Role, Team

SPAWNING_STEPS = 200  # in which an environment that lists no agents must show that ids are fresh
SLOTS_EACH = 3  # for each agent that random play had at once


@once
def describe(factory: EnvFactory, size: Size | None) -> Team:
    """The team at `size`, or the one that the environment has by itself."""
    with borrowed(factory, size) as copy:
        env = copy.parallel
        infos = env.reset(seed=0)[1] or {}
        agents = agents_of(env)
        check_team_size(len(agents), f"The number of agents in {factory.name}")
        spawned, slots = _fresh_ids(factory, env, agents)
        groups = _group(_with_fresh_roles(factory) if slots else factory, env, spawned or agents)
        size, roles = size or _own_size(factory, len(agents)), []
        for name, members in groups.items():
            masks = (MASK_KEY in (infos.get(agent) or {}) for agent in members)
            role = Role(name, tuple(members), *_spaces(env, members[0]), (), any(masks))
            role = replace(role, mask_in_info=role.mask_in_info and not role.observations.has_mask)
            role.check_mask()
            roles.append(replace(role, blocks=blocks_of_layout(factory, env, role, size)))
    roles = [replace(role, blocks=read_blocks(factory, role, size)) for role in roles]
    named = factory.layout.keys() if isinstance(factory.layout, Mapping) else groups.keys()
    for stray in named - groups.keys():  # it may also be a role of another size
        if hint := nearest(stray, groups.keys() - named):
            raise InputError(f"There is a layout for {stray!r}, which is no role.{hint}")
    if slots:
        check_team_size(slots.total(), f"The number of slots for {factory.name}'s agents")
        roles = [
            replace(role, agents=tuple(f"{role.name}_{i}" for i in range(slots[role.name])))
            for role in roles
        ]
        agents = tuple(agent for role in roles for agent in role.agents)
    team = Team(size, agents, tuple(roles), None, bool(slots), dict(factory.env_config))
    team.to_json()  # refuses agent ids that cannot be saved
    return team


def role_of_fresh_id(factory: EnvFactory) -> Any:
    """Such ids may be any text, so they share one role unless the user says otherwise."""
    return _with_fresh_roles(factory).role_of


def _with_fresh_roles(factory: EnvFactory) -> EnvFactory:
    return factory if factory.roles else replace(factory, roles=lambda agent: "agent")


def _fresh_ids(
    factory: EnvFactory, env: Any, first: tuple[AgentId, ...]
) -> tuple[tuple[AgentId, ...], Counter[str]]:
    """Where agents spawn under ids that nobody listed: some of those, and each role's slots."""
    listed, most = getattr(env, "possible_agents", ()), getattr(env, "max_num_agents", 0)
    if listed and most <= len(listed):
        return (), Counter()
    seen, role_of = dict.fromkeys(first), role_of_fresh_id(factory)
    present: set[AgentId] = set()
    peaks: Counter[str] = Counter()
    for _, _, terminations, truncations, _ in random_steps(env, 0, SPAWNING_STEPS):
        seen |= dict.fromkeys(env.agents)
        present = {
            a for a in (*present, *env.agents) if not (terminations.get(a) or truncations.get(a))
        }
        peaks |= Counter(map(role_of, present))
    if len(seen) == len(first) >= most:
        return (), Counter()
    # A power of two, so that an environment whose seed does not repeat still gives one team
    slots = {
        role: 2 * most or 1 << (SLOTS_EACH * max(1, peaks[role]) - 1).bit_length()
        for role in map(role_of, seen)
    }
    return tuple(seen), Counter(slots)


def _spaces(env: Any, agent: AgentId) -> tuple[Space, Space]:
    return env.observation_space(agent), env.action_space(agent)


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
        kind, own = factory.role_of(agent), _spaces(env, agent)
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
