"""Finding out by trial whether copies of an environment can share a process."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from rllib_ina.env.adapters.parallel import goes_on_empty, live_agents
from rllib_ina.env.copies import Copy, give_back, new_copy, once
from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError
from rllib_ina.spec.observations import MASK_KEY
from rllib_ina.spec.sizes import Size
from rllib_ina.waiting import waiting

STEPS = 6
SLOW_START = 1.0  # seconds


class Findings(NamedTuple):
    repeats: bool | None = None  # a seed gives the same episode; None if it was not tried
    interferes: bool = False
    is_slow: bool = False  # to start

    def applied_to(self, factory: EnvFactory) -> EnvFactory:
        isolated = factory.isolated or self.interferes
        return replace(factory, isolated=isolated, is_heavy=isolated or self.is_slow)


def probed(factory: EnvFactory, size: Size | None) -> EnvFactory:
    """The factory, told whether its copies need processes and whether they are costly."""
    return (Findings() if factory.isolated else probe(factory, size)).applied_to(factory)


@once
def probe(factory: EnvFactory, size: Size | None) -> Findings:
    """Play one seed twice alone, and then while a second copy comes and goes."""
    first = new_copy(factory, size)
    if hasattr(type(first.env), "batched"):
        give_back(first)
        return Findings()
    try:
        with waiting("the environment's first steps, which may have hung"):
            alone, again = (list(_trace(first)) for _ in range(2))
    except Exception:  # the checks that follow say what is wrong with it
        first.discard()
        return Findings()
    repeats = data_equivalence(alone, again, exact=True)
    try:
        with waiting('two copies side by side. If they hang, set gym_env_vectorize_mode="async"'):
            seconds = _beside_another(first, alone if repeats else None)
    except Exception:
        first.discard()
        _check_processes(replace(factory, isolated=True), size)
        return Findings(repeats, interferes=True)
    give_back(first)
    return Findings(repeats, is_slow=seconds > SLOW_START)


def random_steps(env: Any, seed: int, steps: int) -> Iterator[tuple]:
    """What a parallel environment returns from a reset, and then from each step of random play."""
    observations, infos = env.reset(seed=seed)
    live, own, draws = list(env.agents), {}, np.random.default_rng(seed)
    yield observations, {}, {}, {}, infos
    for _ in range(steps):
        for agent in (agent for agent in live if agent not in own):
            own[agent] = deepcopy(env.action_space(agent))
            own[agent].seed(int(draws.integers(2**31)))
        actions = {a: _allowed(own[a], observations[a], (infos or {}).get(a)) for a in live}
        yield (step := env.step(actions))
        observations, _, terminations, truncations, infos = step
        live = live_agents(env, terminations, truncations)
        if not (live or goes_on_empty(terminations, truncations)):
            return


def _allowed(space: Any, *holders: Any) -> Any:
    masks = [x[MASK_KEY] for x in holders if isinstance(x, dict) and MASK_KEY in x]
    if not masks or not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.sample()
    mask = (np.hstack(masks[0]) != 0).astype(np.int8)
    if isinstance(space, spaces.MultiDiscrete):
        return space.sample(tuple(np.split(mask, space.nvec.cumsum()[:-1])))
    return space.sample(mask)


def _trace(copy: Copy) -> Iterator[tuple]:
    return (deepcopy(step[:4]) for step in random_steps(copy.parallel, 0, STEPS))


def _beside_another(first: Copy, alone: list[tuple] | None) -> float:
    """Raises if `first` fails or plays otherwise. Returns the seconds that the other took to start.

    The other never steps: a simulator that finds its clock ahead may wait for ever.
    """
    steps = enumerate(_trace(first))

    def play(count: int) -> None:
        for index, step in islice(steps, count):
            if alone and not data_equivalence(alone[index], step, exact=True):
                raise RuntimeError("one copy changes the other's episode")

    play(2)
    with ExitStack() as other:
        with _global_generators_kept():  # sharing only those does learning no harm
            started = time.monotonic()
            second = other.enter_context(closing(Copy(first.factory, first.size)))
            second.parallel.reset(seed=1)
            seconds = time.monotonic() - started
        play(STEPS // 2)
    play(STEPS)
    return seconds


def _check_processes(factory: EnvFactory, size: Size | None) -> None:
    first = Copy(factory, size)
    try:
        _beside_another(first, None)
    except Exception as error:
        first.discard()
        raise InputError(
            f"Two copies of {factory.name} cannot run at once, even in processes of their own "
            f"({error!r}). If it holds a port or a file, derive that from its worker_index "
            "and vector_index."
        ) from error
    give_back(first)


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
