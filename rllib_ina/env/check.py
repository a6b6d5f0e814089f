"""Finding out before training whether an environment can train, and grow."""

from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise

import numpy as np

from rllib_ina.env.baselines import random_play
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler
from rllib_ina.errors import InputError, nearest
from rllib_ina.spec.layout import Block, show
from rllib_ina.spec.limits import check_team_size
from rllib_ina.spec.team import Role, Team

TRIAL_STEPS = 2


def try_team(factory: EnvFactory, size: int | None, steps: int = TRIAL_STEPS) -> Team:
    """Describe the team at `size`, and play a few random steps with it."""
    team, random = describe(factory, size), np.random.default_rng(0)
    with closing(Sampler(factory, size, team, num_envs=1, random=random)) as sampler:
        sampler.run(random_play(team, random), steps)
    return team


def check_sizes(
    factory: EnvFactory, size: int | None, later: Sequence[int], steps: int = TRIAL_STEPS
) -> list[Team]:
    """The team at `size` and at each later size, each known to carry over to the next."""
    check_team_size(max([size or 0, *later]))
    teams = [try_team(factory, at, steps) for at in (size, *later)]
    if size is None and later:
        check_own_size(factory, teams[0])
    if size is not None and not later and len(teams[0].agents) != size:
        try:
            larger = describe(factory, size + 1)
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
            f"but size {team.size} gives another team. Pass size= to .team() or growable()."
        )


def check_resize(factory: EnvFactory, old: Team, new: Team) -> None:
    if old.size == new.size:
        raise InputError(f"The team already has size {new.size}: each stage needs a new size.")
    _check_agents(factory, old, new)
    for agent in (agent for agent in old.agents if agent in new.index_of):
        before, after = old.roles[old.index_of[agent][0]], new.roles[new.index_of[agent][0]]
        if before.name != after.name:
            raise InputError(
                f"Agent {agent!r} has the role {before.name!r} at size {old.size} and "
                f"{after.name!r} at size {new.size}. Pass roles= to .team() or growable()."
            )
    for after in new.roles:
        if (was := old.role_named(after.name)) and (fault := _mismatch(was, after)):
            raise InputError(f"From size {old.size} to {new.size}, {after.agents[0]!r}'s {fault}")


def _check_agents(factory: EnvFactory, old: Team, new: Team) -> None:
    if set(old.agents) == set(new.agents):
        key = factory.key
        hint = nearest(key, factory.argument_names() - {key}) if isinstance(key, str) else ""
        raise InputError(
            f"The size key {key!r} does not change the team: {factory.name} has the same "
            f"{len(old.agents)} agents at sizes {old.size} and {new.size}.{hint} "
            "Set size_key to the env_config key that sizes the team."
        )


def _mismatch(old: Role, new: Role) -> str | None:
    if not old.actions.matches(new.actions):
        return f"action space changes from {old.action_space} to {new.action_space}; it must not."
    if len({str([x.space.shape for x in role.observations.images]) for role in (old, new)}) > 1:
        return "images change their shape. Resize them to one shape."
    leaves = {leaf.name: leaf.space for leaf in old.observations.numbers}
    unexplained = any(
        block.count is None
        and block.name in leaves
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


def _form(block: Block) -> tuple[int, int] | None:
    """What a growth must leave as it is. Plain features may gain more."""
    return None if block.count is None and not block.rays else (block.features, block.rays)
