"""Pursuit (Shi et al., 2022): predators on a torus surround a prey that keeps still.

Cells are numbered row by row from the north-west corner.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import njit
from numpy.typing import ArrayLike

from ina_envs.batch import Batch, Bools, Floats, Ints, Streams
from ina_envs.canvas import SOLID, TARGET, Canvas, Colour
from ina_envs.checks import check_choice, check_integer
from ina_envs.parallel import TaskEnv
from ina_envs.splitmix import uniform

MOVES = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])  # stay, north, east, south, west
FAILED_MOVE_REWARD = -10.0
CAPTURE_REWARD = 500.0

# How each encoding marks the agent itself, a teammate and the prey: (planes, values).
ENCODINGS = {"planes": ((0, 1, 2), (1, 1, 1)), "codes": ((0, 0, 0), (6, 3, 9))}
Triple = tuple[int, int, int]


class PursuitEnv(TaskEnv):
    """`ina/pursuit-v0`."""

    def __init__(
        self,
        n_agents: int = 4,
        max_cycles: int = 50,
        render_mode: str | None = None,
        grid_size: int = 5,
        encoding: str = "planes",
    ) -> None:
        make_batch = partial(
            Pursuit,
            n_agents=n_agents,
            max_cycles=max_cycles,
            grid_size=grid_size,
            encoding=encoding,
        )
        super().__init__("pursuit_v0", make_batch, render_mode, fps=2)


class Pursuit(Batch):
    """A batch of pursuit environments."""

    def __init__(
        self,
        num_envs: int,
        n_agents: int,
        max_cycles: int = 50,
        grid_size: int = 5,
        encoding: str = "planes",
    ) -> None:
        self.grid_size = size = check_integer("grid_size", grid_size, 3)
        # It takes four to capture, and a start leaves a cell free beside the prey.
        n_agents = check_integer("n_agents", n_agents, 4, size**2 - 2)
        check_choice("encoding", encoding, tuple(ENCODINGS))
        self._encoding = planes, values = ENCODINGS[encoding]
        observation_space = Box(0, max(values), ((max(planes) + 1) * size**2,))
        super().__init__(num_envs, n_agents, max_cycles, observation_space, Discrete(len(MOVES)))
        self.agent_cells = np.zeros((num_envs, n_agents), np.int64)
        self.prey = (size // 2) * (size + 1)
        coordinates = np.indices((size, size)).reshape(2, -1).T
        self.destinations = (coordinates[:, None] + MOVES) % size @ (size, 1)  # [cell, action]
        self._prey_distances = self.distances_to(self.prey)

    def distances_to(self, cell: int) -> Ints:
        """The Manhattan distance on the torus from every cell to `cell`."""
        size = self.grid_size
        gaps = np.abs(np.indices((size, size)).reshape(2, -1).T - divmod(cell, size))
        distances: Ints = np.minimum(gaps, size - gaps).sum(axis=1)
        return distances

    def restore(self, env: int, state: Mapping[str, ArrayLike]) -> Floats:
        cells = np.ravel(state.get("agent_cells", [])).tolist()
        free = set(range(self.grid_size**2)) - {self.prey}
        if len(free.intersection(cells)) != len(cells):
            raise ValueError(
                f"state 'agent_cells' must be distinct cells from 0 to {self.grid_size**2 - 1} "
                f"other than the prey's, {self.prey}, not {cells}"
            )
        return super().restore(env, state)

    def draw(self, env: int, agent_colours: Sequence[Colour]) -> Canvas:
        size = self.grid_size
        canvas = Canvas(0, size)
        for edge in range(1, size):
            canvas.line((edge, 0), (edge, size), SOLID)
            canvas.line((0, edge), (size, edge), SOLID)
        cells = [self.prey, *self.agent_cells[env]]
        for cell, colour in zip(cells, [TARGET, *agent_colours], strict=True):
            row, column = divmod(cell, size)
            radius = 0.22 if cell == self.prey else 0.34
            canvas.disc((column + 0.5, size - row - 0.5), radius, colour)
        return canvas

    def _state_of(self, env: int) -> dict[str, Ints]:
        return {"agent_cells": self.agent_cells[env]}

    def _scatter(self, envs: Ints) -> None:
        _scatter(self.agent_cells, self._prey_distances, self.streams, envs)

    def _observe(self, envs: Ints) -> Floats:
        return _observe(self.agent_cells[envs], self.prey, self.grid_size**2, *self._encoding)

    def _advance(self, actions: Ints) -> tuple[Floats, Floats, Bools]:
        cells = self.agent_cells
        rewards, captured = _move(cells, self.destinations, self._prey_distances, actions)
        return _observe(cells, self.prey, self.grid_size**2, *self._encoding), rewards, captured


@njit(cache=True)
def _scatter(agent_cells: Ints, prey_distances: Ints, streams: Streams, envs: Ints) -> None:
    for env in envs:
        cells = agent_cells[env]
        while True:
            placed = 0
            while placed < len(cells):
                cells[placed] = int(uniform(streams[env], 0.0, len(prey_distances)))
                placed += _is_free(cells[placed], cells[:placed], prey_distances)
            if not _is_captured(cells, prey_distances):
                break


@njit(cache=True)
def _move(
    agent_cells: Ints, destinations: Ints, prey_distances: Ints, actions: Ints
) -> tuple[Floats, Bools]:
    rewards = np.empty(actions.shape, np.float32)
    captured = np.empty(len(actions), np.bool_)
    for env, cells in enumerate(agent_cells):
        for agent in range(len(cells)):
            destination = destinations[cells[agent], actions[env, agent]]
            if destination == cells[agent] or _is_free(destination, cells, prey_distances):
                cells[agent] = destination
                rewards[env, agent] = -prey_distances[destination]
            else:
                rewards[env, agent] = FAILED_MOVE_REWARD
        captured[env] = _is_captured(cells, prey_distances)
        if captured[env]:
            rewards[env] += CAPTURE_REWARD
    return rewards, captured


@njit(cache=True)
def _observe(agent_cells: Ints, prey: int, area: int, planes: Triple, values: Triple) -> Floats:
    num_envs, n_agents = agent_cells.shape
    observations = np.zeros((num_envs, n_agents, (max(planes) + 1) * area), np.float32)
    for env, cells in enumerate(agent_cells):
        for agent in range(n_agents):
            for other, cell in enumerate(cells):
                kind = 0 if other == agent else 1
                observations[env, agent, planes[kind] * area + cell] = values[kind]
            observations[env, agent, planes[2] * area + prey] = values[2]
    return observations


@njit(cache=True)
def _is_free(cell: int, taken: Ints, prey_distances: Ints) -> bool:
    return prey_distances[cell] > 0 and cell not in taken


@njit(cache=True)
def _is_captured(cells: Ints, prey_distances: Ints) -> bool:
    beside_prey = 0
    for cell in cells:
        beside_prey += prey_distances[cell] == 1
    return beside_prey == 4
