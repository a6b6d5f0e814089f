import json
from pathlib import Path

import numpy as np
import pytest

from ina_envs.box_pushing import BoxPushingEnv

REFERENCE = Path(__file__).parents[3] / "shared" / "reference" / "box_pushing.jsonl"


@pytest.mark.skipif(not REFERENCE.exists(), reason="the authors' recorded runs are not at hand")
def test_every_run_recorded_from_the_authors_simulator():
    runs = [json.loads(line) for line in REFERENCE.read_text().splitlines()]
    assert len(runs) == 48
    for run in runs:
        env = BoxPushingEnv(run["n_agents"])
        env.reset(options={"state": run["state"]})
        for step in run["steps"]:
            observations, rewards, *_ = env.step(
                dict(zip(env.agents, step["actions"], strict=True))
            )
            for name, actual in (("observations", observations), ("rewards", rewards)):
                np.testing.assert_allclose(
                    list(actual.values()), step[name], rtol=0, atol=1e-4, err_msg=run["shows"]
                )


def test_observation_is_velocity_goal_box_and_teammates():
    env = BoxPushingEnv(3)
    state = {
        "agent_positions": [[0.5, 0.5], [0.8, 0.5], [0.5, -0.9]],
        "box_position": [0, 0],
        "goal": [-0.3, 0.4],
    }
    env.reset(options={"state": state})
    actions = dict.fromkeys(env.agents, (0, 0)) | {"agent_1": (0, 1)}
    observations, rewards, *_ = env.step(actions)
    expected = [0, 1.2, -1.1, -0.22, -0.8, -0.62, -0.3, -0.12, -0.3, -1.52]
    assert observations["agent_1"] == pytest.approx(expected)
    assert rewards["agent_1"] == pytest.approx(-0.1 - 2 * 0.5)
    assert env.observation_layout(3) == {"self": 6, "teammates": (2, 2)}


@pytest.mark.parametrize(("second_agent", "moves"), [([-0.32, 0], True), ([0.9, 0.9], False)])
def test_box_moves_only_when_all_touch_it(second_agent, moves):
    batch = BoxPushingEnv().batched(1)
    batch.restore(0, {"agent_positions": [[0, -0.32], second_agent], "box_position": [0, 0]})
    batch.step(np.zeros((1, 2, 2)))
    shift = 1.0 / (250 * 4 / 3 * np.pi * 0.3**3) * 0.1**2  # each presses with 100 * 0.01
    assert batch.box_position[0] == pytest.approx([shift * moves] * 2, rel=1e-4)


def test_a_seed_places_goal_and_box_alike_at_every_team_size():
    small, large = (BoxPushingEnv(size).batched(20) for size in (2, 128))
    for batch in (small, large):
        batch.reset(np.arange(20), np.arange(20))
    np.testing.assert_array_equal(small.goal, large.goal)
    np.testing.assert_array_equal(small.box_position, large.box_position)
    gaps = np.linalg.norm(large.agent_positions - large.box_position[:, None], axis=-1)
    assert gaps.min() > 0.33
    assert np.abs(large.agent_positions).max() <= 0.97


def test_coincident_bodies_stay_finite():
    batch = BoxPushingEnv().batched(1)
    batch.restore(0, {"agent_positions": [[0, 0], [0, 0]], "box_position": [0, 0]})
    for _ in range(3):
        assert np.isfinite(batch.step(np.zeros((1, 2, 2)))[0]).all()


def test_standing_still_scores_minus_124_8():
    episodes = 10_000
    batch = BoxPushingEnv().batched(episodes)
    batch.reset(np.arange(episodes), np.arange(episodes))
    returns = sum(batch.step(np.zeros((episodes, 2, 2)))[1] for _ in range(80))
    assert returns.mean() == pytest.approx(-124.8, abs=1.7)  # three standard errors
