import numpy as np
import pytest

from ina_envs.baselines import episode_returns, stand_still
from ina_envs.waterworld import WaterworldEnv

FOOD_RAYS, POISON_RAYS, TEAMMATE_RAYS, SPEEDS = 30, 90, 150, 30
EAST, WEST = 0, 15
FOOD, POISON, AGENT = 0, 10, 20  # the first body of each kind


def scene(agents, food=(), poison=(), **state):
    """An environment at rest, with the other targets parked in the north-east corner."""
    batch = WaterworldEnv(len(agents)).batched(1)
    state |= {
        "agent_positions": agents,
        "food_positions": [*food] + [(0.95, 0.95)] * (10 - len(food)),
        "poison_positions": [*poison] + [(0.95, 0.95)] * (10 - len(poison)),
    }
    batch.restore(0, state)
    return batch


def step(batch, action=(0, 0)):
    observations, rewards, *_ = batch.step([[action] * batch.n_agents])
    return observations[0], rewards[0].tolist()


def test_velocity_is_damped_and_driven():
    batch = scene([(0.1, 0.1)], agent_velocities=[(0.02, 0)])
    assert step(batch, (1, -0.5))[1] == [0]
    assert batch.positions[0, AGENT] == pytest.approx([0.124, 0.095])


def test_one_agent_nibbles_food_and_leaves_it():
    batch = scene([(0.1, 0.1)], food=[(0.144, 0.1), (0.1, 0.13), (0.054, 0.1)])
    observations, rewards = step(batch)
    assert rewards == [2]
    assert observations[0, 210:].tolist() == [1, 0]
    assert batch.positions[0, FOOD].tolist() == [0.144, 0.1]


def test_two_agents_capture_food_and_it_respawns():
    batch = scene([(0.1, 0.1), (0.16, 0.1), (0.8, 0.1)], food=[(0.13, 0.1)])
    assert step(batch)[1] == [21, 21, 0]
    assert batch.positions[0, FOOD].tolist() != [0.13, 0.1]


def test_poison_costs_two_and_respawns():
    batch = scene([(0.1, 0.1)], poison=[(0.126, 0.1), (0.1, 0.127)])
    observations, rewards = step(batch)
    assert rewards == [-2]
    assert observations[0, 210:].tolist() == [0, 1]
    assert batch.positions[0, POISON].tolist() != [0.126, 0.1]
    assert step(batch)[0][0, 210:].tolist() == [0, 0]


def test_touching_teammates_costs_one():
    assert step(scene([(0.1, 0.1), (0.129, 0.1), (0.071, 0.1), (0.16, 0.1)]))[1] == [-1, -1, -1, 0]


@pytest.mark.parametrize(("start", "end"), [(0.981, 0.979), (0.281, 0.279)])
def test_an_agent_bounces_off_a_wall_or_the_obstacle_and_pays_one(start, end):
    batch = scene([(start, 0.5)])
    assert step(batch, (1, 0))[1] == [-1]
    assert batch.positions[0, AGENT] == pytest.approx([end, 0.5])
    assert batch.velocities[0, AGENT] == pytest.approx([-0.01, 0])


def test_targets_drift_and_bounce():
    batch = scene([(0.8, 0.1)], food=[(0.032, 0.2)], food_velocities=[(-0.005, 0.001)] * 10)
    step(batch)
    assert batch.positions[0, FOOD] == pytest.approx([0.033, 0.201])
    assert batch.velocities[0, FOOD] == pytest.approx([0.005, 0.001])


def test_rays_measure_the_walls_and_the_obstacle():
    (readings,), _ = step(scene([(0.18, 0.5)]))
    assert readings[[EAST, WEST, 7]] == pytest.approx([1 - 0.12 / 0.2, 1 - 0.18 / 0.2, 0])
    assert not readings[30:].any()


def test_a_ray_reads_the_nearest_body_of_each_kind_and_its_speed():
    batch = scene(
        [(0.3, 0.1), (0.15, 0.1)],
        food=[(0.45, 0.1), (0.395, 0.144), (0.35, 0.054)],  # farther, nearer, just off the ray
        poison=[(0.48, 0.1), (0.09, 0.1)],  # in range, out of range
        food_velocities=[(0, 0), (0.005, 0)] + [(0, 0)] * 8,
        agent_velocities=[(0, 0), (0.01 / 0.7, 0)],
    )
    (first, second), _ = step(batch)
    assert first[[FOOD_RAYS + EAST, FOOD_RAYS + SPEEDS + EAST]] == pytest.approx([0.5, 0.1])
    assert first[[POISON_RAYS + EAST, POISON_RAYS + WEST]] == pytest.approx([0.1, 0])
    assert first[[TEAMMATE_RAYS + WEST, TEAMMATE_RAYS + EAST]] == pytest.approx([0.3, 0])
    assert first[TEAMMATE_RAYS + SPEEDS + WEST] == pytest.approx(-0.2)
    assert second[TEAMMATE_RAYS + SPEEDS + EAST] == pytest.approx(-0.2)


def test_bodies_stay_in_the_water():
    batch = WaterworldEnv(6).batched(100)
    batch.reset(np.arange(100), np.arange(100))
    radii = np.repeat([0.03, 0.01125, 0.015], [10, 10, 6])
    actions = np.random.default_rng(0).choice([-1, 1], (100, 6, 2))
    for _ in range(50):
        assert (np.abs(batch.positions - 0.5).max(axis=-1) <= 0.5 - radii).all()
        assert (np.linalg.norm(batch.positions - 0.5, axis=-1) >= 0.2 + radii).all()
        batch.step(actions)


@pytest.mark.parametrize(("n_agents", "score"), [(3, 3.4), (6, 2.9)])
def test_standing_still(n_agents, score):
    returns = episode_returns(WaterworldEnv(n_agents).batched(2000), stand_still)
    assert returns.mean() == pytest.approx(score, abs=0.42)  # three standard errors
