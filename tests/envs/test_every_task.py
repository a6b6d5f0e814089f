"""What the three tasks share: the PettingZoo face, the batch, input checks and rendering."""

import pickle
import subprocess
import sys

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from ina_envs.canvas import AGENT, NEWCOMER

TASKS = {"box_pushing": (2, 80), "pursuit": (4, 50), "waterworld": (3, 50)}
every_task = pytest.mark.parametrize("task", TASKS)


def make(task, **settings):
    return pettingzoo.make("parallel", f"ina/{task}-v0", **settings)


def random_actions(batch, seed=0):
    space = batch.action_space
    space.seed(seed)
    return np.array([[space.sample() for _ in range(batch.n_agents)]] * batch.num_worlds)


def test_imports_stay_light():
    program = (
        "import sys, ina_envs; assert 'numba' not in sys.modules;"
        "import ina_envs.baselines, ina_envs.box_pushing, ina_envs.waterworld;"
        "assert not {'ray', 'torch'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {program}"], check=True
    )


@every_task
@pytest.mark.filterwarnings("error")
def test_pettingzoo_conformance(task):
    parallel_api_test(make(task))
    parallel_seed_test(lambda: make(task, n_agents=5))


@every_task
def test_default_team_and_time_limit(task):
    n_agents, max_cycles = TASKS[task]
    env = make(task)
    env.reset(seed=0)
    assert env.agents == [f"agent_{index}" for index in range(n_agents)]
    still = {agent: 0 * env.action_space(agent).sample() for agent in env.agents}
    for cycle in range(1, max_cycles + 1):
        _, _, terminated, truncated, _ = env.step(still)
        assert set(terminated.values()) == {False}
        assert set(truncated.values()) == {cycle == max_cycles}
    with pytest.raises(RuntimeError, match="reset"):
        env.step(still)


@every_task
def test_an_episode_is_the_same_alone_and_in_a_batch(task):
    env = make(task, n_agents=12, max_cycles=30)
    batch = env.batched(3)
    batch.reset([0, 1, 2], [1, 2, 3])
    batch.step(random_actions(batch))
    observations, _ = env.reset(seed=7)
    np.testing.assert_array_equal(batch.reset([2, 0], [7, 8])[0], list(observations.values()))
    cycle = 0
    while env.agents:
        actions = random_actions(batch, cycle := cycle + 1)
        alone = env.step(dict(zip(env.agents, actions[2], strict=True)))
        for by_agent, by_env in zip(alone[:4], batch.step(actions), strict=True):
            np.testing.assert_array_equal(list(by_agent.values()), by_env[2])
        assert all(env.observation_space(id_).contains(obs) for id_, obs in alone[0].items())


@every_task
def test_a_reset_leaves_other_envs_alone(task):
    plain, disturbed = (make(task, max_cycles=2).batched(2) for _ in range(2))
    actions = random_actions(plain)
    for batch in (plain, disturbed):
        batch.reset([0, 1], [-5, 2**63 - 1])
        batch.step(actions)
    disturbed.reset([0], [9])
    results = disturbed.step(actions)
    np.testing.assert_array_equal(results[0][1], plain.step(actions)[0][1])
    assert results[3].tolist() == [False, True]


@every_task
def test_a_batch_returns_fresh_arrays(task):
    batch = make(task).batched(2)
    assert batch.reset([0, 1], [0, 1]).dtype == np.float32
    first, second = (batch.step(random_actions(batch)) for _ in range(2))
    assert [part.dtype for part in first] == [np.float32, np.float32, bool, bool]
    assert not any(map(np.shares_memory, first, second, strict=True))


@every_task
def test_unseeded_resets_follow_from_the_last_seed(task):
    def starts(env):
        return [env.reset(seed=seed)[0]["agent_0"].tobytes() for seed in (3, None, None)]

    assert starts(make(task)) == starts(make(task))
    assert len(set(starts(make(task)))) == 3


@every_task
def test_a_pickled_batch_carries_on(task):
    batch = pickle.loads(pickle.dumps(make(task))).batched(2)
    batch.reset([0, 1], [0, 1])
    twin, actions = pickle.loads(pickle.dumps(batch)), random_actions(batch)
    np.testing.assert_array_equal(twin.step(actions)[0], batch.step(actions)[0])


@pytest.mark.parametrize("task", ["box_pushing", "waterworld"])
def test_continuous_actions_are_clipped(task):
    batch = make(task, n_agents=1).batched(2)
    batch.reset([0, 1], [0, 0])
    observations, *_ = batch.step([[[np.inf, -3]], [[1, -1]]])
    np.testing.assert_array_equal(*observations)


@pytest.mark.parametrize(
    ("task", "name", "value", "error"),
    [
        ("box_pushing", "n_agents", 0, ValueError),
        ("box_pushing", "n_agents", 2.0, TypeError),
        ("box_pushing", "max_cycles", 0, ValueError),
        ("box_pushing", "grid_size", 5, TypeError),
        ("pursuit", "n_agents", 3, ValueError),
        ("pursuit", "n_agents", 24, ValueError),
        ("pursuit", "grid_size", 2, ValueError),
        ("pursuit", "encoding", "pixels", ValueError),
        ("waterworld", "n_agents", True, TypeError),
        ("waterworld", "render_mode", "human", ValueError),
    ],
)
def test_a_bad_setting_is_named(task, name, value, error):
    with pytest.raises(error, match=name):
        make(task, **{name: value})


@pytest.mark.parametrize(
    ("task", "action"),
    [("box_pushing", action) for action in ([0, np.nan], [0, 0, 0], 0.5, None, ["a", "b"])]
    + [("pursuit", action) for action in (-1, 5, 1.5, np.nan, [1, 2], None)],
)
def test_a_bad_action_names_its_agent(task, action):
    env = make(task)
    env.reset(seed=0)
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    with pytest.raises(ValueError, match="agent_1's action"):
        env.step(actions | {"agent_1": action})


def test_actions_must_match_the_team():
    env = make("box_pushing")
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"no action for \['agent_1'\]"):
        env.step({"agent_0": (0, 0)})
    with pytest.raises(ValueError, match="not in the team"):
        env.step(dict.fromkeys([*env.agents, "agent_2"], (0, 0)))


@pytest.mark.parametrize("state", [{"ball": [0, 0]}, {"goal": [0]}, {"goal": [0, np.nan]}])
def test_a_bad_state_is_refused(state):
    with pytest.raises(ValueError, match="state"):
        make("box_pushing").reset(options={"state": state})


@every_task
def test_a_batch_refuses_bad_input(task):
    batch = make(task).batched(2)
    actions = random_actions(batch)
    with pytest.raises(IndexError):
        batch.reset([2], [0])
    with pytest.raises(ValueError, match="shape"):
        batch.reset([0, 1], [0])
    with pytest.raises(ValueError, match="shape"):
        batch.step(actions[:1])
    with pytest.raises(ValueError, match="NaN or outside"):
        batch.step(np.full_like(actions, 5 if task == "pursuit" else np.nan))


@every_task
def test_rendering_marks_newcomers(task):
    def shows(colour):
        return (env.render() == colour).all(axis=-1).any()

    env = make(task, render_mode="rgb_array")
    with pytest.raises(RuntimeError, match="reset"):
        env.render()
    env.reset(seed=0)
    assert (env.render().shape, env.render().dtype) == ((480, 480, 3), np.uint8)
    assert (shows(AGENT), shows(NEWCOMER)) == (True, False)
    env.newcomers = ["agent_1"]
    assert (shows(AGENT), shows(NEWCOMER)) == (True, True)
    assert make(task).render() is None
