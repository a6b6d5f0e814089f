"""Yardsticks for pursuit: the paper's rule-based team, and the best that any team can do."""

from functools import reduce
from itertools import combinations

import numpy as np

from ina_envs.batch import Bools, Ints
from ina_envs.checks import check_integer
from ina_envs.pursuit import Pursuit

MAX_SEARCH_STATES = 50_000_000


def rule_based_moves(n_agents: int, episodes: int = 1000, seed: int = 0) -> Ints:
    """The length of each episode of the rule-based team of Shi et al. (2022).

    At the start, each predator in turn claims the nearest of the least claimed cells beside the
    prey. It then walks there by a shortest way round the prey, heedless of its teammates. An
    episode without a capture counts as 50 moves. Episode `i` starts from seed `seed + i`.
    """
    batch = Pursuit(check_integer("episodes", episodes, 1), n_agents)
    worlds = np.arange(episodes)
    batch.reset(worlds, seed + worlds)
    distances = _walking_distances(batch)
    posts = _claim_posts(batch, distances)
    lengths = np.zeros(episodes, np.int64)
    running = np.ones(episodes, np.bool_)
    while running.any():
        actions = distances[batch.destinations[batch.agent_cells], posts[..., None]].argmin(axis=-1)
        _, _, terminated, truncated = batch.step(actions)
        lengths += running
        running &= ~(terminated | truncated)
    return lengths


def pursuit_optimum(n_agents: int, grid_size: int = 5) -> float:
    """The least mean number of moves to capture, by a search backwards over every start."""
    task = Pursuit(1, n_agents, grid_size=grid_size)
    area = grid_size**2
    if area**n_agents > MAX_SEARCH_STATES:
        raise ValueError(f"{n_agents} predators on {area} cells have too many starts to search")
    # A set of states is an array of flags, with one axis for each predator's cell.
    cells = np.ix_(*[np.arange(area)] * n_agents)
    pairs = combinations([np.array(task.prey), *cells], 2)
    legal: Bools = reduce(np.logical_and, (one != other for one, other in pairs))
    beside_prey = (task.distances_to(task.prey) == 1).astype(np.uint8)
    solved: Bools = legal & (sum(beside_prey[cell] for cell in cells) == 4)
    starts = np.count_nonzero(legal & ~solved)
    total_moves = 0
    while unsolved := np.count_nonzero(legal & ~solved):
        total_moves += int(unsolved)
        for agent in reversed(range(n_agents)):  # undo a step, from its last mover to its first
            options = (solved.take(destination, axis=agent) for destination in task.destinations.T)
            solved = legal & reduce(np.logical_or, options)
    return total_moves / int(starts)


def _walking_distances(task: Pursuit) -> Ints:
    """The fewest moves [from, to] between two cells, going round the prey."""
    area = len(task.destinations)
    distances = area * (1 - np.eye(area, dtype=np.int64))
    for _ in range(area):
        distances = np.minimum(distances, 1 + distances[task.destinations].min(axis=1))
        distances[task.prey] = area
    return distances


def _claim_posts(batch: Pursuit, distances: Ints) -> Ints:
    """The cell [world, agent] that each predator makes for."""
    posts = batch.agent_cells.copy()
    for cells in posts:
        unclaimed: list[int] = []
        for agent, cell in enumerate(cells):
            unclaimed = unclaimed or batch.destinations[batch.prey, 1:].tolist()
            cells[agent] = unclaimed.pop(distances[cell, unclaimed].argmin())
    return posts
