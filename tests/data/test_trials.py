"""A team draws its actions where that beats greedy play, and nowhere else."""

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box

from rllib_ina import load_team
from rllib_ina.cli.main import main
from toys import Signal, assert_same, quick, score_of, train, weights_of

DISCRETE = ["dqn", "ppo-discrete", "maddpg"]
BLIND = {"agent_0": np.zeros(1, np.float32)}


class Alternate(Signal):
    """A blind agent earns 1 for changing its action, which a greedy one never does."""

    def observation_space(self, agent):
        return Box(-1, 1, (1,))

    def observe(self, agent):
        return np.zeros(1, np.float32)

    def step(self, actions):
        self.before, self.last = self.last if self.time else actions, actions
        return super().step(actions)

    def reward(self, agent, actions):
        return float(actions[agent] != self.before[agent])


def config_for(env, rule, **settings):
    return quick(env, rule, 2, {"discrete": True}, greedy_share=0.25, **settings)


@pytest.mark.parametrize("rule", DISCRETE)
def test_a_team_draws_where_greedy_play_gets_stuck(build, rule):
    algorithm = build(config_for(Alternate, rule, layout=None))
    train(algorithm, 12)
    assert algorithm.trained_team().drawing_roles == ["agent"]
    assert score_of(algorithm, 100).min() > 0.2


@pytest.mark.parametrize("rule", DISCRETE)
def test_a_team_stays_greedy_where_that_is_best(build, rule):
    algorithm = build(config_for(Signal, rule))
    train(algorithm, 12)
    assert algorithm.trained_team().drawing_roles == []
    assert score_of(algorithm).min() == 5


def test_drawing_holds_through_growth_saving_and_export(build, tmp_path):
    config = config_for(Alternate, "ppo-discrete", layout=None)
    algorithm, resumed = build(config), build(config)
    train(algorithm, 12)
    path = algorithm.save_to_path(tmp_path / "saved")
    resumed.restore_from_path(path)
    for each in (algorithm, resumed):
        each.train()
        each.add_agents(1)
    assert_same(weights_of(resumed), weights_of(algorithm))
    assert algorithm.trained_team().drawing_roles == ["agent"]

    def actions(**how):
        return [own["agent_0"] for own in load_team(path, **how).act([BLIND] * 2000)]

    assert actions() == actions() and 0.2 < np.mean(actions()) < 0.8
    assert len(set(actions(greedy=True))) == 1
    assert main(["export", path, "--onnx", "--out", str(tmp_path / "export")]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "export/team.onnx")
    (drawn,) = session.run(None, {session.get_inputs()[0].name: np.zeros((20_000, 2, 1), "f")})
    assert drawn[:, 0].mean() == pytest.approx(np.mean(actions()), abs=0.06)
