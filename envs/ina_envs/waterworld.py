"""Waterworld: agents sense by rays, catch drifting food in pairs, and avoid poison.

The sensors and rewards are those of Liu et al. (2022), after Gupta et al. (2017).
An environment's bodies are stored in one array: the food, then the poison, then the agents.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from gymnasium.spaces import Box
from numba import njit

from ina_envs.batch import Batch, Bools, Doubles, Floats, Ints, Streams
from ina_envs.canvas import FAINT, HAZARD, SOLID, TARGET, Canvas, Colour
from ina_envs.checks import check_integer
from ina_envs.parallel import TaskEnv
from ina_envs.splitmix import Stream, uniform

FOOD, POISON, AGENT = 0, 1, 2
RADII = (0.03, 0.01125, 0.015)
TARGETS_OF_A_KIND = 10
FIRST_AGENT = 2 * TARGETS_OF_A_KIND
CENTRE = 0.5
OBSTACLE_RADIUS = 0.2
DRIFT = 0.005
DAMPING = 0.7
THRUST = 0.01

TOUCH_REWARDS = (1.0, -2.0)  # food, poison
AGENTS_TO_CONSUME = (2, 1)
CAPTURE_REWARD = 20.0
COLLISION_REWARD = -1.0

N_RAYS = 30
RAYS = np.array([(math.cos(a), math.sin(a)) for a in np.arange(N_RAYS) * math.tau / N_RAYS])
RANGE = 0.2
SPEED_UNIT = 0.05
TOUCH_FLAGS = 7 * N_RAYS
N_FEATURES = TOUCH_FLAGS + 2


class WaterworldEnv(TaskEnv):
    """`ina/waterworld-v0`."""

    def __init__(
        self, n_agents: int = 3, max_cycles: int = 50, render_mode: str | None = None
    ) -> None:
        make_batch = partial(Waterworld, n_agents=n_agents, max_cycles=max_cycles)
        super().__init__("waterworld_v0", make_batch, render_mode)

    @staticmethod
    def observation_layout(size: int) -> dict[str, int | dict[str, int]]:
        return {"sensors": {"rays": N_RAYS, "readings": TOUCH_FLAGS // N_RAYS}, "touch": 2}


class Waterworld(Batch):
    """A batch of waterworlds."""

    def __init__(self, num_envs: int, n_agents: int, max_cycles: int) -> None:
        n_agents = check_integer("n_agents", n_agents, 1)
        observation_space = Box(-2, 2, (N_FEATURES,))  # two agents close at up to 1.89 speed units
        super().__init__(num_envs, n_agents, max_cycles, observation_space, Box(-1, 1, (2,)))
        self.positions = np.zeros((num_envs, FIRST_AGENT + n_agents, 2))
        self.velocities = np.zeros_like(self.positions)

    def draw(self, env: int, agent_colours: Sequence[Colour]) -> Canvas:
        canvas = Canvas(0, 1)
        for x, y in self.positions[env, FIRST_AGENT:]:
            for ray in RAYS:
                canvas.line((x, y), (x, y) + ray * min(_clearance(x, y, *ray), RANGE), FAINT)
        canvas.disc((CENTRE, CENTRE), OBSTACLE_RADIUS, SOLID)
        colours = [TARGET] * TARGETS_OF_A_KIND + [HAZARD] * TARGETS_OF_A_KIND + [*agent_colours]
        for body, colour in enumerate(colours):
            canvas.disc(self.positions[env, body], RADII[_kind(body)], colour)
        return canvas

    def _state_of(self, env: int) -> dict[str, Doubles]:
        return {
            f"{kind}_{quantity}": part
            for quantity, bodies in (("positions", self.positions), ("velocities", self.velocities))
            for kind, part in zip(
                ("food", "poison", "agent"),
                np.split(bodies[env], (TARGETS_OF_A_KIND, FIRST_AGENT)),
                strict=True,
            )
        }

    def _scatter(self, envs: Ints) -> None:
        _scatter(self.positions, self.velocities, self.streams, envs)

    def _observe(self, envs: Ints) -> Floats:
        return _observe(self.positions, self.velocities, envs)

    def _advance(self, actions: Floats) -> tuple[Floats, Floats, Bools]:
        return _advance(self.positions, self.velocities, self.streams, actions)


@njit(cache=True)
def _scatter(positions: Doubles, velocities: Doubles, streams: Streams, envs: Ints) -> None:
    for env in envs:
        for body in range(positions.shape[1]):
            _spawn(positions[env], velocities[env], body, streams[env])


@njit(cache=True)
def _advance(
    positions: Doubles, velocities: Doubles, streams: Streams, actions: Floats
) -> tuple[Floats, Floats, Bools]:
    num_envs, n_agents, _ = actions.shape
    rewards = np.zeros((num_envs, n_agents), np.float32)
    touched = np.zeros((num_envs, n_agents, 2), np.bool_)
    for env in range(num_envs):
        p, v = positions[env], velocities[env]
        _move(p, v, actions[env], rewards[env])
        _settle_touches(p, v, streams[env], rewards[env], touched[env])
    observations = _observe(positions, velocities, np.arange(num_envs))
    observations[:, :, TOUCH_FLAGS:] = touched
    return observations, rewards, np.zeros(num_envs, np.bool_)


@njit(cache=True)
def _spawn(p: Doubles, v: Doubles, body: int, stream: Stream) -> None:
    radius = RADII[_kind(body)]
    p[body] = CENTRE
    while (p[body, 0] - CENTRE) ** 2 + (p[body, 1] - CENTRE) ** 2 < (OBSTACLE_RADIUS + radius) ** 2:
        for axis in range(2):
            p[body, axis] = uniform(stream, radius, 1 - radius)
    for axis in range(2):
        v[body, axis] = uniform(stream, -DRIFT, DRIFT) if body < FIRST_AGENT else 0.0


@njit(cache=True)
def _move(p: Doubles, v: Doubles, actions: Floats, rewards: Floats) -> None:
    for body in range(len(p)):
        agent = body - FIRST_AGENT
        for axis in range(2):
            if agent >= 0:
                thrust = THRUST * min(max(actions[agent, axis], -1.0), 1.0)
                v[body, axis] = DAMPING * v[body, axis] + thrust
            p[body, axis] += v[body, axis]
        if _bounce(p, v, body) and agent >= 0:
            rewards[agent] += COLLISION_REWARD


@njit(cache=True, inline="always")
def _bounce(p: Doubles, v: Doubles, body: int) -> bool:
    """Mirror a body in the walls and the obstacle, and return whether it hit any."""
    radius, hit = RADII[_kind(body)], False
    for axis in range(2):
        limit = min(max(p[body, axis], radius), 1 - radius)
        if limit != p[body, axis]:
            p[body, axis] = 2 * limit - p[body, axis]
            v[body, axis] = -v[body, axis]
            hit = True
    dx, dy = p[body, 0] - CENTRE, p[body, 1] - CENTRE
    distance = math.sqrt(dx * dx + dy * dy)
    depth = OBSTACLE_RADIUS + radius - distance
    if depth > 0:
        normal_x, normal_y = (dx / distance, dy / distance) if distance > 0 else (1.0, 0.0)
        outwards = v[body, 0] * normal_x + v[body, 1] * normal_y
        for axis, normal in enumerate((normal_x, normal_y)):
            p[body, axis] += 2 * depth * normal
            v[body, axis] -= 2 * outwards * normal
        hit = True
    return hit


@njit(cache=True)
def _settle_touches(
    p: Doubles, v: Doubles, stream: Stream, rewards: Floats, touched: Bools
) -> None:
    agents = range(FIRST_AGENT, len(p))
    for target in range(FIRST_AGENT):
        kind, touchers = _kind(target), 0
        for agent in agents:
            touchers += _touch(p, agent, target)
        if touchers == 0:
            continue
        consumed = touchers >= AGENTS_TO_CONSUME[kind]
        reward = TOUCH_REWARDS[kind] + (CAPTURE_REWARD if consumed and kind == FOOD else 0.0)
        for agent in agents:
            if _touch(p, agent, target):
                rewards[agent - FIRST_AGENT] += reward
                touched[agent - FIRST_AGENT, kind] = True
        if consumed:
            _spawn(p, v, target, stream)
    for agent in agents:
        for other in agents:
            if other != agent and _touch(p, agent, other):
                rewards[agent - FIRST_AGENT] += COLLISION_REWARD
                break


@njit(cache=True)
def _observe(positions: Doubles, velocities: Doubles, envs: Ints) -> Floats:
    n_agents = positions.shape[1] - FIRST_AGENT
    observations = np.zeros((len(envs), n_agents, N_FEATURES), np.float32)
    for row, env in enumerate(envs):
        for agent in range(n_agents):
            _sense(positions[env], velocities[env], FIRST_AGENT + agent, observations[row, agent])
    return observations


@njit(cache=True)
def _sense(p: Doubles, v: Doubles, agent: int, readings: Floats) -> None:
    x, y = p[agent, 0], p[agent, 1]
    for ray in range(N_RAYS):
        readings[ray] = max(1 - _clearance(x, y, RAYS[ray, 0], RAYS[ray, 1]) / RANGE, 0.0)
    for body in range(len(p)):
        dx, dy = p[body, 0] - x, p[body, 1] - y
        reach = RADII[AGENT] + RADII[_kind(body)]
        if body == agent or dx * dx + dy * dy > RANGE**2 + reach**2:
            continue
        vx, vy = v[body, 0] - v[agent, 0], v[body, 1] - v[agent, 1]
        block = (1 + 2 * _kind(body)) * N_RAYS
        for ray in range(N_RAYS):
            ray_x, ray_y = RAYS[ray, 0], RAYS[ray, 1]
            along, across = dx * ray_x + dy * ray_y, dx * ray_y - dy * ray_x
            reading = 1 - along / RANGE
            if along >= 0 and abs(across) <= reach and reading > readings[block + ray]:
                readings[block + ray] = reading
                readings[block + N_RAYS + ray] = (vx * ray_x + vy * ray_y) / SPEED_UNIT


@njit(cache=True)
def _clearance(x: float, y: float, ray_x: float, ray_y: float) -> float:
    """How far a ray from (x, y) runs before it meets a wall or the obstacle."""
    distance = math.inf
    for start, direction in ((x, ray_x), (y, ray_y)):
        if direction != 0:
            distance = min(distance, ((direction > 0) - start) / direction)
    dx, dy = CENTRE - x, CENTRE - y
    along, across = dx * ray_x + dy * ray_y, dx * ray_y - dy * ray_x
    if along > 0 and abs(across) < OBSTACLE_RADIUS:
        distance = min(distance, along - math.sqrt(OBSTACLE_RADIUS**2 - across**2))
    return distance


@njit(cache=True, inline="always")
def _touch(p: Doubles, agent: int, body: int) -> bool:
    dx, dy = p[body, 0] - p[agent, 0], p[body, 1] - p[agent, 1]
    return bool(dx * dx + dy * dy < (RADII[AGENT] + RADII[_kind(body)]) ** 2)


@njit(cache=True)
def _kind(body: int) -> int:
    return min(body // TARGETS_OF_A_KIND, AGENT)
