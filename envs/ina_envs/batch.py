"""A batch of independent environments, stepped in one call: what each task implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ina_envs.canvas import Canvas, Colour
from ina_envs.checks import check_integer

type ActionSpace = Box | Discrete[np.int64]
Bools = NDArray[np.bool_]
Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Streams = NDArray[np.uint64]


class Batch(ABC):
    """Environments that share their settings. The spaces are those of one agent.

    This class checks inputs, keeps time and seeds each env. A task adds its rules.
    """

    def __init__(
        self,
        num_worlds: int,
        n_agents: int,
        max_cycles: int,
        observation_space: Box,
        action_space: ActionSpace,
    ) -> None:
        self.num_worlds = num_envs = check_integer("num_worlds", num_worlds, 1)
        self.n_agents = n_agents
        self.max_cycles = check_integer("max_cycles", max_cycles, 1)
        self.observation_space = observation_space
        self.action_space = action_space
        self.streams: Streams = np.zeros((num_envs, 1), np.uint64)
        self._elapsed = np.zeros(num_envs, np.int64)
        self._action_shape = (num_envs, n_agents, *(action_space.shape or ()))
        self._action_limits = (
            (0.0, int(action_space.n) - 1.0)
            if isinstance(action_space, Discrete)
            else (-np.inf, np.inf)  # the rules clip continuous actions
        )

    def reset(self, worlds: ArrayLike, seeds: ArrayLike) -> Floats:
        """Start an episode at each index in `worlds`; return observations [k, agents, features]."""
        envs = np.ascontiguousarray(worlds, np.int64)
        seeds = np.ascontiguousarray(seeds, np.int64)
        if envs.ndim != 1 or envs.shape != seeds.shape:
            raise ValueError(
                f"worlds and seeds must both have shape (k,), not {envs.shape} and {seeds.shape}"
            )
        self._elapsed[envs] = 0  # also checks the indices, which the kernels do not
        self.streams[envs, 0] = seeds
        self._scatter(envs)
        return self._observe(envs)

    def step(self, actions: ArrayLike) -> tuple[Floats, Floats, Bools, Bools]:
        """Step every environment, and return observations, rewards, terminated and truncated.

        A finished environment is not reset: its observation is the episode's last.
        """
        actions = np.ascontiguousarray(actions, self.action_space.dtype)
        if actions.shape != self._action_shape:
            raise ValueError(f"actions must have shape {self._action_shape}, not {actions.shape}")
        if not _all_within(actions, *self._action_limits):
            raise ValueError(f"an action is NaN or outside {self.action_space}")
        observations, rewards, terminated = self._advance(actions)
        return observations, rewards, terminated, _tick(self._elapsed, self.max_cycles, terminated)

    def restore(self, env: int, state: Mapping[str, ArrayLike]) -> Floats:
        """Overwrite the named parts of an environment's state, and return its observations."""
        parts = self._state_of(env)
        for name, given in state.items():
            if name not in parts:
                raise ValueError(f"unknown state {name!r}: this task has {list(parts)}")
            part, values = parts[name], np.asarray(given, np.float64)
            if values.shape != part.shape or not np.isfinite(values).all():
                raise ValueError(f"state {name!r} must be finite numbers of shape {part.shape}")
            part[...] = values
        observations: Floats = self._observe(np.array([env]))[0]
        return observations

    @abstractmethod
    def draw(self, env: int, agent_colours: Sequence[Colour]) -> Canvas:
        """Picture one environment."""

    @abstractmethod
    def _state_of(self, env: int) -> Mapping[str, NDArray[Any]]:
        """Return writable views of an environment's state, by name."""

    @abstractmethod
    def _scatter(self, envs: Ints) -> None:
        """Draw a start for each of `envs` from its stream."""

    @abstractmethod
    def _observe(self, envs: Ints) -> Floats:
        """Return the observations at the start of an episode."""

    @abstractmethod
    def _advance(self, actions: NDArray[Any]) -> tuple[Floats, Floats, Bools]:
        """Apply the rules once, and return observations, rewards and terminated."""


@njit(cache=True)
def _all_within(values: NDArray[Any], low: float, high: float) -> bool:
    within = True
    for value in values.flat:
        within &= low <= value <= high
    return within


@njit(cache=True)
def _tick(elapsed: Ints, max_cycles: int, terminated: Bools) -> Bools:
    """Count a step, and return which environments the time limit cuts short."""
    elapsed += 1
    return (elapsed >= max_cycles) & ~terminated
