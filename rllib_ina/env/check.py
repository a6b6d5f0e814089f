"""Finding out before training whether an environment can train, and grow."""

from collections.abc import Container, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from rllib_ina.data.rollout import Rollout
from rllib_ina.env.baselines import random_play
from rllib_ina.env.copies import once, sharing_copies
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler
from rllib_ina.errors import InputError, nearest
from rllib_ina.spec.layout import Block, show
from rllib_ina.spec.sizes import Size, label, numbers, read_size, shifted
from rllib_ina.spec.team import Role, Team

TRIAL_STEPS = 2


def try_team(factory: EnvFactory, size: Size | None, steps: int = TRIAL_STEPS) -> Team:
    """Describe the team at `size`, and play a few random steps with it."""
    return trial(factory, size, steps)[0]


@once
def trial(factory: EnvFactory, size: Size | None, steps: int) -> tuple[Team, Rollout]:
    team, random = describe(factory, size), np.random.default_rng(0)
    with Sampler(factory, size, team, num_envs=1, random=random).lent() as sampler:
        return team, sampler.run(random_play(team, random), steps)


@sharing_copies()
def check_sizes(
    factory: EnvFactory,
    size: Size | None,
    later: Sequence[Size | None],
    steps: int = TRIAL_STEPS,
    changes: Sequence[Mapping[str, Any] | None] = (),
) -> list[Team]:
    """The team at `size` and in each later stage, each known to carry over to the next.

    A later size of None stays as it was. `changes` are each later stage's to `env_config`.
    """
    for given in filter(None, (size, *later)):
        read_size(given)
    teams, staged, at = [try_team(factory, size, steps)], factory, size
    for new, changed in zip_longest(later, changes):
        staged, at = staged.changed(changed or {}), new or at
        teams.append(try_team(staged, at, steps))
    if size is None and any(later):
        check_own_size(factory, teams[0])
    if (
        size is not None
        and not (later or teams[0].has_fresh_ids)
        and len(teams[0].agents) != numbers(size)[0]
    ):
        try:
            larger = describe(factory, shifted(size, 1))
            if larger.agents == teams[0].agents:  # a map's size may add agents only now and then
                larger = describe(factory, shifted(size, numbers(size)[0]))
        except Exception:  # it minds the size, then
            return teams
        _check_agents(factory, teams[0], larger)
    for old, new in pairwise(teams):
        check_resize(factory, old, new)
    return teams


def check_own_size(factory: EnvFactory, team: Team) -> None:
    """A size that was guessed from the number of agents must give that same team."""
    if describe(factory, team.size).agents != team.agents:
        raise InputError(
            f"The size of {factory.name}'s own team is unknown: it has {len(team.agents)} agents, "
            f"but size {label(team.size)} gives another team. Pass size= to .team() or growable()."
        )


def check_resize(factory: EnvFactory, old: Team, new: Team) -> None:
    _check_agents(factory, old, new)
    first, second = label(old.size), label(new.size)
    for agent in (agent for agent in old.agents if agent in new.index_of):
        before, after = old.roles[old.index_of[agent][0]], new.roles[new.index_of[agent][0]]
        if before.name != after.name:
            raise InputError(
                f"Agent {agent!r} has the role {before.name!r} at size {first} and "
                f"{after.name!r} at size {second}. Pass roles= to .team() or growable()."
            )
    for after in new.roles:
        if (was := old.role_named(after.name)) and (
            fault := _mismatch(was, after, factory.encoded)
        ):
            raise InputError(f"From size {first} to {second}, {after.agents[0]!r}'s {fault}")


def _check_agents(factory: EnvFactory, old: Team, new: Team) -> None:
    """A size may also change other things: scripted enemies, fixed roles, or traffic."""
    is_same = set(old.agents) == set(new.agents) and (
        len(factory.keys) < 2 or old.roles == new.roles
    )
    if (
        is_same
        and not (new.has_fresh_ids or factory.fixed_roles)
        and numbers(old.size)[0] != numbers(new.size)[0]
    ):
        key = factory.key
        hint = nearest(key, factory.argument_names() - {key}) if isinstance(key, str) else ""
        raise InputError(
            f"The size key {key!r} does not change the team: {factory.name} has the same "
            f"{len(old.agents)} agents at sizes {label(old.size)} and {label(new.size)}.{hint} "
            "Set size_key to the env_config key that sizes the team."
        )


def _mismatch(old: Role, new: Role, encoded: Container[str]) -> str | None:
    if not old.acts_like(new):
        return (
            f"action space changes from {old.action_space} to {new.action_space}. Only options for "
            'the entities of one set can: give that set "first_option" in the layout.'
        )
    if len({str([x.space.shape for x in role.observations.images]) for role in (old, new)}) > 1:
        return "images change their shape. Resize them to one shape."
    leaves = {leaf.name: leaf.space for leaf in old.observations.numbers}
    unexplained = any(
        block.count is None
        and block.name in leaves
        and block.name not in encoded
        and block.width != was.width
        and (block.name == "observation" or len(leaves[block.name].shape) > 1)
        for was in old.blocks
        for block in new.blocks
        if block.name == was.name
    )
    unrelated = not {b.name for b in old.blocks} & {b.name for b in new.blocks}
    if unexplained or (unrelated and (old.width or new.width)):
        return (
            f"observation goes from {old.width} to {new.width} numbers, and no layout says where "
            "the new ones are. Give --layout, or layout= to .team() or growable(), such as "
            'lambda n: {"self": 4, "others": (n - 1, 2)}.'
        )
    forms = {block.name: _form(block) for block in old.blocks}
    for block in new.blocks:
        if forms.get(block.name, _form(block)) != _form(block):
            return (
                f"block {block.name!r} changes its form ({show(old.blocks)}, then "
                f"{show(new.blocks)}). A set can change only its count, and a ring not at all."
            )
    return None


def _form(block: Block) -> tuple[int, int, int | None] | None:
    """What a growth must leave as it is. Plain features may gain more."""
    is_plain = block.count is None and not block.rays
    return None if is_plain else (block.features, block.rays, block.first_option)
