"""Finding the blocks of a role's observation, and the set that its actions choose from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import zip_longest
from typing import Any, NamedTuple

from gymnasium import Space, spaces

from rllib_ina.env.copies import borrowed
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.known import known
from rllib_ina.errors import InputError
from rllib_ina.spec.layout import Block, Blocks, Layout, blocks_at, show
from rllib_ina.spec.observations import NUMBERS, Observations
from rllib_ina.spec.sizes import Size, label, numbers, shifted
from rllib_ina.spec.team import AgentId, Role, stem


class Neighbour(NamedTuple):
    """An agent's spaces when one number of the size is `step` away."""

    step: int
    observation_space: Space
    action_space: Space


Neighbours = Callable[[], list[Neighbour | None]]


def read_blocks(factory: EnvFactory, role: Role, size: Size) -> Blocks:
    """Those that a layout gave the role, or else what its space says. It may try other sizes."""
    neighbours = cache(partial(_neighbours, factory, role.agents[0], size))
    blocks = role.blocks or _of_space(role, neighbours)
    return _with_options(replace(role, blocks=blocks), neighbours)


def blocks_of_layout(factory: EnvFactory, env: Any, role: Role, size: Size) -> Blocks:
    """The user's layout, else the environment's own, else ours, else none."""
    width = role.observations.width
    layout = factory.layout or getattr(getattr(env, "unwrapped", env), "observation_layout", None)
    if isinstance(layout, Mapping):
        layout = layout.get(role.name)
    if not (layout := layout or _built_in(factory, role)):
        return ()
    blocks = blocks_at(layout, size)
    if (total := sum(block.width for block in blocks)) == width:
        return blocks
    if not factory.layout:  # a wrapper or an argument has changed the observation
        return ()
    raise InputError(
        f"At size {label(size)} the layout ({show(blocks)}) adds up to {total} numbers, but "
        f"{role.agents[0]!r} observes {width}. List every block of the observation, in order."
    )


def _built_in(factory: EnvFactory, role: Role) -> Layout | None:
    facts = known(factory.env)
    if facts is None or (layout := facts.layout) is None or facts.size_key != factory.key:
        return None
    config = {**facts.defaults, **factory.env_config}
    return lambda size: layout(size, stem(role.agents[0]), config)


def _of_space(role: Role, neighbours: Neighbours) -> Blocks:
    """One block for each entry of a Dict or Tuple. Those that grow with the team are sets."""
    nested = isinstance(role.observation_space, spaces.Dict | spaces.Tuple)
    nearby = [
        (x.step, {leaf.name: leaf.space for leaf in Observations(x.observation_space).numbers})
        if x
        else (1, {})
        for x in (neighbours() if nested else ())
    ]
    blocks = []
    for leaf in role.observations.numbers:
        width, shape = spaces.flatdim(leaf.space), leaf.space.shape
        others = [(step, leaves.get(leaf.name, leaf.space)) for step, leaves in nearby]
        gains = [(spaces.flatdim(space) - width) // step for step, space in others]
        block = Block(leaf.name, width)
        is_table = all(space.shape[1:] == shape[1:] for _, space in others)
        if isinstance(leaf.space, NUMBERS) and is_table and max(gains, default=0) > 0:
            each = math.gcd(*gains) if len(shape) <= 1 else math.prod(shape[1:])
            if width % each == 0:
                per_size = tuple(gain // each for gain in gains)
                block = Block(leaf.name, each, width // each, per_size, ordered=True)
        blocks.append(block)
    return tuple(blocks)


def _with_options(role: Role, neighbours: Neighbours) -> Blocks:
    """Where options grow in step with just one set, the last of them are that set's entities."""
    blocks, options = role.blocks, role.actions.width
    is_discrete = isinstance(role.action_space, spaces.Discrete)
    if said := [block for block in blocks if block.first_option is not None]:
        if len(said) > 1 or not is_discrete or said[0].options_end > options:
            raise InputError(
                f"The layout ({show(blocks)}) does not fit {role.agents[0]!r}'s actions, "
                f"{role.action_space}. One set may have first_option, and it needs a Discrete "
                "space with an option for each of its entities."
            )
        return blocks
    if not is_discrete:
        return blocks
    if growing := [b for b in blocks if b.per_size and (b.count or 0) <= options and not b.nearest]:
        gains = [x and (spaces.flatdim(x.action_space) - options) / x.step for x in neighbours()]
        in_step = [
            block
            for block in growing
            if all(a in (b, None) for a, b in zip_longest(gains, block.per_size, fillvalue=0))
        ]
        if any(gains) and len(in_step) == 1:
            first = options - (in_step[0].count or 0)
            return tuple(replace(b, first_option=first) if b in in_step else b for b in blocks)
    if role.masked:  # its options may be padded ones for entities, which pooling cannot tell apart
        return tuple(
            b if b.count is None or b.nearest else replace(b, ordered=True) for b in blocks
        )
    return blocks


def _neighbours(factory: EnvFactory, agent: AgentId, size: Size) -> list[Neighbour | None]:
    """For each number of the size, the nearest other value that works."""

    def along(axis: int) -> Neighbour | None:
        for step in (1, 2, -1, -2):
            try:
                with borrowed(factory, shifted(size, step, axis)) as copy:
                    env = copy.parallel
                    neighbour = Neighbour(
                        step, env.observation_space(agent), env.action_space(agent)
                    )
                Observations(neighbour.observation_space)
            except Exception:  # the environment need not offer other sizes
                continue
            return neighbour
        return None

    return [along(axis) for axis in range(len(numbers(size)))]
