"""The environment's `state()`, which central critics read beside the agents' observations."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_ina.env.copies import borrowed
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import is_batched
from rllib_ina.errors import InputError
from rllib_ina.spec.layout import Block, blocks_at, show
from rllib_ina.spec.observations import Observations
from rllib_ina.spec.sizes import Size, label
from rllib_ina.spec.team import Role, Team

NAME = "state()"
SMALL_STATE = 4096  # numbers; a larger state is read unasked only if the team observes as many

logger = logging.getLogger("rllib_ina")


def with_state(factory: EnvFactory, size: Size | None, team: Team, required: bool) -> Team:
    """The team with the environment's state, if that is `required` or adds something."""
    plain, required = replace(team, state=None), required or bool(factory.state_layout)
    with borrowed(factory, size) as copy:
        env = copy.parallel
        observations = env.reset(seed=0)[0]
        try:
            if not callable(getattr(env, "state", None)):
                raise NotImplementedError("it has no such method")
            state = env.state()
            role = _role(factory, env, state, team.size)
            numbers = role.observations.features(state)
        except Exception as error:
            if required:
                raise InputError(f"{factory.name}'s state() cannot be used: {error}") from error
            if not isinstance(error, NotImplementedError):
                logger.warning("Critics do without %s's state(): %s", factory.name, error)
            return plain
        full = replace(team, state=role)
        loses_batching = is_batched(env, plain) and not is_batched(env, full)
    if required:
        return full
    observed = [
        team.roles[team.index_of[agent][0]].observations.features(observations[agent])
        for agent in team.agents
        if agent in observations
    ]
    if len(numbers) and np.array_equal(numbers, np.concatenate([[], *observed]), equal_nan=True):
        return plain  # a central critic has these numbers already
    too_large = role.observations.images or role.width > max(SMALL_STATE, sum(map(len, observed)))
    if too_large or loses_batching:
        logger.warning(
            "Critics do without %s's state(), which would slow training: it is %s. Set "
            "use_state=True to read it, or False to silence this.",
            factory.name,
            "an image, or very large" if too_large else "missing from the environment's batch",
        )
        return plain
    return full if role.width else plain


def _role(factory: EnvFactory, env: Any, state: Any, size: Size) -> Role:
    space = getattr(env, "state_space", None)
    if not isinstance(space, spaces.Space) or space.shape not in (None, np.shape(state)):
        space = spaces.Box(-np.inf, np.inf, np.asarray(state, np.float32).shape)
    parts = Observations(space)
    if layout := factory.state_layout or getattr(
        getattr(env, "unwrapped", env), "state_layout", None
    ):
        blocks = blocks_at(layout, size)
        if (total := sum(block.width for block in blocks)) != parts.width:
            raise InputError(
                f"at size {label(size)} its layout ({show(blocks)}) adds up to {total} numbers, "
                f"and it has {parts.width}."
            )
    else:  # with its width in its name, an entry that grows starts afresh, and is never misread
        widths = {leaf.name: spaces.flatdim(leaf.space) for leaf in parts.numbers}
        blocks = tuple(Block(f"{name} of {width}", width) for name, width in widths.items())
    return Role(NAME, (NAME,), space, spaces.Discrete(1), blocks)
