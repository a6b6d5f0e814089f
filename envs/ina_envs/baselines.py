"""Baselines that need no training: scripted teams, and the optimum of pursuit."""

from collections.abc import Callable
from functools import reduce
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from ina_envs.batch import Batch, Bools, Doubles, Floats, Ints
from ina_envs.checks import check_integer
from ina_envs.pursuit import Pursuit

MAX_SEARCH_STATES = 50_000_000

# The scripted box-pushing team. Angles are in radians, about the box's centre.
MAX_SPACING = 0.6  # between neighbours
MAX_FAN = 5.0  # for the whole team
MAX_TURN = 0.8  # from an agent's own angle to that of the point it heads for
AIM_RADIUS = 0.17  # from the box's centre to that point


def episode_returns(batch: Batch, policy: Callable[[Floats], ArrayLike], seed: int = 0) -> Doubles:
    """The return per agent of one episode in each environment, the `i`th from seed `seed + i`.

    `policy` maps the batch's observations to its actions.
    """
    envs = np.arange(batch.num_worlds)
    observations = batch.reset(envs, seed + envs)
    returns = np.zeros(len(envs))
    running = np.ones(len(envs), np.bool_)
    while running.any():
        observations, rewards, terminated, truncated = batch.step(policy(observations))
        returns += running * rewards.mean(axis=1)
        running &= ~(terminated | truncated)
    return returns


def stand_still(observations: Floats) -> Doubles:
    """No force, in box-pushing or Waterworld."""
    return np.zeros((*observations.shape[:2], 2))


def push_from_behind(observations: Floats) -> Doubles:
    """A scripted box-pushing team: it fans out on the side away from the goal, and pushes.

    Agents keep their order round the box. Each heads at full force for a point inside the box,
    which it turns a little towards its own angle in the fan, and so slides along the rim.
    """
    n_agents = observations.shape[1]
    # Points are complex numbers, relative to each agent.
    to_goal, to_box = (observations[..., x] + 1j * observations[..., x + 1] for x in (2, 4))
    behind = np.exp(1j * np.angle(to_box - to_goal))
    angles = np.angle(-to_box / behind)
    ranks = angles.argsort(axis=1).argsort(axis=1)
    wanted = (ranks - (n_agents - 1) / 2) * min(MAX_SPACING, MAX_FAN / n_agents)
    turned = angles + np.clip(wanted - angles, -MAX_TURN, MAX_TURN)
    heading = np.angle(to_box + AIM_RADIUS * behind * np.exp(1j * turned))
    return np.stack([np.cos(heading), np.sin(heading)], axis=-1)


def rule_based_moves(n_agents: int, episodes: int = 1000, seed: int = 0) -> Ints:
    """The length of each episode of the rule-based team of Shi et al. (2022).

    At the start, each predator in turn claims the nearest of the least claimed cells beside the
    prey. It then walks there by a shortest way round the prey, heedless of its teammates. An
    episode without a capture counts as 50 moves. Episode `i` starts from seed `seed + i`.
    """
    batch = Pursuit(check_integer("episodes", episodes, 1), n_agents)
    envs = np.arange(episodes)
    batch.reset(envs, seed + envs)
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
    valid: Bools = reduce(np.logical_and, (one != other for one, other in pairs))
    beside_prey = (task.distances_to(task.prey) == 1).astype(np.uint8)
    solved: Bools = valid & (sum(beside_prey[cell] for cell in cells) == 4)
    starts = np.count_nonzero(valid & ~solved)
    total_moves = 0
    while unsolved := np.count_nonzero(valid & ~solved):
        total_moves += int(unsolved)
        for agent in reversed(range(n_agents)):  # undo a step, from its last mover to its first
            options = (solved.take(destination, axis=agent) for destination in task.destinations.T)
            solved = valid & reduce(np.logical_or, options)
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
    """The cell [env, agent] that each predator makes for."""
    posts = batch.agent_cells.copy()
    for cells in posts:
        unclaimed: list[int] = []
        for agent, cell in enumerate(cells):
            unclaimed = unclaimed or batch.destinations[batch.prey, 1:].tolist()
            cells[agent] = unclaimed.pop(distances[cell, unclaimed].argmin())
    return posts
