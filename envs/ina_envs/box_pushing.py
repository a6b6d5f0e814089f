"""Box-pushing (Liu et al., 2022): a box moves only while the whole team presses on it.

The rules are those of the authors' simulator, github.com/wenzhangliu/maddpg-ina.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numba import njit

from ina_envs.batch import Batch, Bools, Doubles, Floats, Ints, Streams
from ina_envs.canvas import INK, PAPER, SOLID, TARGET, Canvas, Colour
from ina_envs.checks import check_integer
from ina_envs.parallel import TaskEnv
from ina_envs.splitmix import uniform

AGENT_RADIUS = 0.03
BOX_RADIUS = 0.30
CONTACT = AGENT_RADIUS + BOX_RADIUS
AGENT_MASS = 500 * 4 / 3 * math.pi * AGENT_RADIUS**3
BOX_MASS = 250 * 4 / 3 * math.pi * BOX_RADIUS**3
THRUST = 5.0
AGENT_STIFFNESS = 10.0
BOX_STIFFNESS = 100.0
SOFTNESS = 0.001
DAMPING = 0.7
MAX_SPEED = 1.2
DT = 0.1
NEAREST = 31  # teammates, which are enough for an agent to find its place

STATE_NAMES = ("agent_positions", "agent_velocities", "box_position", "box_velocity", "goal")
State = tuple[Doubles, Doubles, Doubles, Doubles, Doubles]  # each indexed first by env


class BoxPushingEnv(TaskEnv):
    """`ina/box_pushing-v0`."""

    def __init__(
        self, n_agents: int = 2, max_cycles: int = 80, render_mode: str | None = None
    ) -> None:
        make_batch = partial(BoxPushing, n_agents=n_agents, max_cycles=max_cycles)
        super().__init__("box_pushing_v0", make_batch, render_mode)

    def observation_layout(self, size: int) -> dict[str, Any]:
        """The blocks of an observation in a team of `size`. A pair is (entities, features)."""
        if size - 1 > NEAREST:
            return {"self": 6, "teammates": {"count": size - 1, "features": 2, "nearest": NEAREST}}
        return {"self": 6, "teammates": (size - 1, 2)}


class BoxPushing(Batch):
    """A batch of box-pushing environments."""

    def __init__(self, num_envs: int, n_agents: int, max_cycles: int) -> None:
        n_agents = check_integer("n_agents", n_agents, 1)
        observation_space = Box(-np.inf, np.inf, (4 + 2 * n_agents,))
        super().__init__(num_envs, n_agents, max_cycles, observation_space, Box(-1, 1, (2,)))
        self.agent_positions = np.zeros((num_envs, n_agents, 2))
        self.agent_velocities = np.zeros((num_envs, n_agents, 2))
        self.box_position = np.zeros((num_envs, 2))
        self.box_velocity = np.zeros((num_envs, 2))
        self.goal = np.zeros((num_envs, 2))
        self._state = tuple(getattr(self, name) for name in STATE_NAMES)

    def draw(self, env: int, agent_colours: Sequence[Colour]) -> Canvas:
        canvas = Canvas(-1, 1)
        canvas.disc(self.box_position[env], BOX_RADIUS, SOLID)
        for radius, colour in ((0.06, TARGET), (0.042, PAPER), (0.024, TARGET)):
            canvas.disc(self.goal[env], radius, colour, outline=colour)
        canvas.disc(self.box_position[env], 0.012, INK)
        for position, colour in zip(self.agent_positions[env], agent_colours, strict=True):
            canvas.disc(position, AGENT_RADIUS, colour)
        return canvas

    def _state_of(self, env: int) -> dict[str, Doubles]:
        return {name: getattr(self, name)[env] for name in STATE_NAMES}

    def _scatter(self, envs: Ints) -> None:
        _scatter(self._state, self.streams, envs)

    def _observe(self, envs: Ints) -> Floats:
        return _observe(self._state, envs)

    def _advance(self, actions: Floats) -> tuple[Floats, Floats, Bools]:
        return _advance(self._state, actions)


@njit(cache=True)
def _scatter(state: State, streams: Streams, envs: Ints) -> None:
    positions, velocities, box, box_velocity, goal = state
    for env in envs:
        stream = streams[env]
        velocities[env] = 0.0
        box_velocity[env] = 0.0
        # The goal and the box come first, so that a seed places them alike for every team size.
        for point in (goal[env], box[env]):
            point[0], point[1] = uniform(stream, -0.7, 0.7), uniform(stream, -0.7, 0.7)
        for point in positions[env]:
            point[:] = box[env]
            while _length(point[0] - box[env, 0], point[1] - box[env, 1]) <= CONTACT:
                point[0], point[1] = uniform(stream, -0.97, 0.97), uniform(stream, -0.97, 0.97)


@njit(cache=True)
def _advance(state: State, actions: Floats) -> tuple[Floats, Floats, Bools]:
    positions, velocities, box, box_velocity, goal = state
    num_envs = len(positions)
    _move_agents(positions, velocities, actions)
    # The authors observe and reward before they resolve contacts.
    observations = _observe(state, np.arange(num_envs))
    rewards = _reward(positions, box, goal)
    _push_box(positions, velocities, box, box_velocity)
    _bounce(positions.ravel(), velocities.ravel(), AGENT_RADIUS, 1 - 0.8 * AGENT_RADIUS)
    _bounce(box.ravel(), box_velocity.ravel(), BOX_RADIUS, 1 - BOX_RADIUS)
    return observations, rewards, np.zeros(num_envs, np.bool_)


@njit(cache=True)
def _move_agents(positions: Doubles, velocities: Doubles, actions: Floats) -> None:
    for env in range(len(positions)):
        p, v = positions[env], velocities[env]
        for agent in range(len(p)):
            force_x = THRUST * min(max(actions[env, agent, 0], -1.0), 1.0)
            force_y = THRUST * min(max(actions[env, agent, 1], -1.0), 1.0)
            for other in range(len(p)):
                dx, dy = p[agent, 0] - p[other, 0], p[agent, 1] - p[other, 1]
                distance = _length(dx, dy)
                if 0 < distance < 2 * AGENT_RADIUS:
                    repulsion = AGENT_STIFFNESS * _soft(2 * AGENT_RADIUS - distance)
                    force_x += repulsion * dx / distance
                    force_y += repulsion * dy / distance
            vx = DAMPING * v[agent, 0] + force_x / AGENT_MASS * DT
            vy = DAMPING * v[agent, 1] + force_y / AGENT_MASS * DT
            cap = MAX_SPEED / max(_length(vx, vy), MAX_SPEED)
            v[agent, 0], v[agent, 1] = cap * vx, cap * vy
    positions += velocities * DT


@njit(cache=True)
def _observe(state: State, envs: Ints) -> Floats:
    positions, velocities, box, _, goal = state
    n_agents = positions.shape[1]
    observations = np.empty((len(envs), n_agents, 4 + 2 * n_agents), np.float32)
    for row, env in enumerate(envs):
        for agent in range(n_agents):
            for axis in range(2):
                own = positions[env, agent, axis]
                observations[row, agent, axis] = velocities[env, agent, axis]
                observations[row, agent, 2 + axis] = goal[env, axis] - own
                observations[row, agent, 4 + axis] = box[env, axis] - own
                for slot in range(n_agents - 1):
                    teammate = positions[env, slot + (slot >= agent), axis]
                    observations[row, agent, 6 + 2 * slot + axis] = teammate - own
    return observations


@njit(cache=True)
def _reward(positions: Doubles, box: Doubles, goal: Doubles) -> Floats:
    rewards = np.empty(positions.shape[:2], np.float32)
    for env in range(len(positions)):
        p, box_x, box_y = positions[env], box[env, 0], box[env, 1]
        shared = -0.1 - 2 * _length(box_x - goal[env, 0], box_y - goal[env, 1])
        for agent in range(len(p)):
            x, y = p[agent, 0], p[agent, 1]
            collisions = 0
            for other in range(len(p)):
                close = _length(x - p[other, 0], y - p[other, 1]) < 2 * AGENT_RADIUS
                collisions += close and other != agent
            outside = max(abs(x), abs(y)) > 1
            touching = _length(x - box_x, y - box_y) < CONTACT
            rewards[env, agent] = shared + 0.1 * (touching - collisions - outside)
    return rewards


@njit(cache=True)
def _push_box(positions: Doubles, velocities: Doubles, box: Doubles, box_velocity: Doubles) -> None:
    for env in range(len(positions)):
        p, v = positions[env], velocities[env]
        force_x, force_y, pushers = 0.0, 0.0, 0
        for agent in range(len(p)):
            dx, dy = p[agent, 0] - box[env, 0], p[agent, 1] - box[env, 1]
            distance = _length(dx, dy)
            if distance > CONTACT:
                continue
            pushers += 1
            normal_x, normal_y = (dx / distance, dy / distance) if distance > 0 else (1.0, 0.0)
            pressure = BOX_STIFFNESS * _soft(CONTACT - distance)
            force_x -= pressure * normal_x
            force_y -= pressure * normal_y
            outwards = v[agent, 0] * normal_x + v[agent, 1] * normal_y
            for axis, normal in enumerate((normal_x, normal_y)):
                v[agent, axis] -= 2 * outwards * normal
                p[agent, axis] = box[env, axis] + CONTACT * normal
        if pushers == len(p):
            for axis, force in enumerate((force_x, force_y)):
                speed = DAMPING * box_velocity[env, axis] + force / BOX_MASS * DT
                box_velocity[env, axis] = speed
                box[env, axis] += speed * DT


@njit(cache=True)
def _bounce(coordinates: Doubles, speeds: Doubles, radius: float, mirror: float) -> None:
    """Reflect, in ±`mirror`, each coordinate at which a body crosses a wall."""
    for index, coordinate in enumerate(coordinates):
        if abs(coordinate) + radius > 1:
            coordinates[index] = math.copysign(2 * mirror, coordinate) - coordinate
            speeds[index] = -speeds[index]


@njit(cache=True)
def _soft(overlap: float) -> float:
    """Softplus of a non-negative overlap, in a form that cannot overflow."""
    return overlap + SOFTNESS * math.log1p(math.exp(-overlap / SOFTNESS))


@njit(cache=True)
def _length(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)  # several times faster than math.hypot
