import json
from pathlib import Path

import numpy as np
import pytest

from ina_envs.baselines import episode_returns, push_from_behind, stand_still
from ina_envs.box_pushing import BoxPushingEnv

# Three-step runs of the authors' simulator, github.com/wenzhangliu/maddpg-ina, that cover each rule
REFERENCE = Path(__file__).with_name("box_pushing_reference.jsonl")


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
    returns = episode_returns(BoxPushingEnv().batched(10_000), stand_still)
    assert returns.mean() == pytest.approx(-124.8, abs=1.7)  # three standard errors


def test_the_scripted_team_fans_out_behind_the_box():
    """The goal is east of the box, so three agents want the angles π − 0.6, π and π + 0.6."""
    batch = BoxPushingEnv(3).batched(1)
    agents = np.array([[0, -0.5], [0.5, 0.5], [-0.5, 0]])
    state = {"agent_positions": agents, "box_position": [0, 0], "goal": [0.6, 0]}
    [actions] = push_from_behind(batch.restore(0, state)[None])
    # The first two are further than 0.8 from their angles, and the third is at its own.
    angles = np.array([-np.pi / 2 - 0.8, np.pi / 4 + 0.8, np.pi])
    ways = 0.17 * np.stack([np.cos(angles), np.sin(angles)], axis=1) - agents
    np.testing.assert_allclose(actions, ways / np.linalg.norm(ways, axis=1)[:, None], atol=1e-6)


@pytest.mark.parametrize(("n_agents", "score"), [(2, -51.3), (4, -45.0), (8, -45.7), (16, -44.4)])
def test_the_scripted_team_scores_as_another_implementation_of_its_rule_did(n_agents, score):
    returns = episode_returns(BoxPushingEnv(n_agents).batched(2000), push_from_behind)
    assert returns.mean() == pytest.approx(score, abs=2.2)  # three standard errors
