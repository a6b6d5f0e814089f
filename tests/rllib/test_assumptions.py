"""Tasks that break what a default might assume: its range, padding, order or horizon."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

from toys import RULES, Signal, quick, score_of, train

each_rule = pytest.mark.parametrize("rule", RULES)
LEARNED = 4  # of 5; a policy that cannot see its sign earns 0


def reals(*shape):
    return Box(-np.inf, np.inf, shape)


class Widening(Signal):
    """The sign shows in one number, whose range moves far away when the team grows."""

    def observation_space(self, agent):
        return reals(1)

    def observe(self, agent):
        middle, reach = (0, 1) if len(self.possible_agents) == 2 else (9, 4)
        return np.float32([middle + reach * self.signs[agent] * self.random.uniform(0.5, 1)])


def test_a_feature_that_leaves_its_range_at_a_growth(build):
    algorithm = build(quick(Widening, "dqn", layout=None))
    train(algorithm, 2)
    cues = [{"agent_0": np.float32([x])} for x in np.linspace(-1, 1, 9)]
    before = algorithm.trained_team().act(cues)
    algorithm.add_agents(1)
    np.testing.assert_equal(algorithm.trained_team().act(cues), before)
    train(algorithm, 25)
    assert score_of(algorithm).min() > LEARNED


@each_rule
@pytest.mark.parametrize(("share", "nothing"), [(0.05, 9999), (0.5, -1e6)])
def test_a_sensor_that_sometimes_reads_a_huge_value(build, rule, share, nothing):
    class Sensor(Widening):
        def observe(self, agent):
            blind = self.signs[agent] > 0 and self.random.random() < share
            return np.float32([nothing]) if blind else super().observe(agent)

    algorithm = build(quick(Sensor, rule, layout=None))
    train(algorithm, 8)
    assert score_of(algorithm).min() > LEARNED


@each_rule
def test_an_entity_at_the_origin(build, rule):
    class Crowded(Signal):
        """The sign is positive when one of four entities, which are all alike, is at zero."""

        def observation_space(self, agent):
            return reals(8)

        def observe(self, agent):
            rows = np.ones((4, 2), np.float32)
            rows[self.random.integers(4)] *= self.signs[agent] < 0
            return rows.ravel()

    algorithm = build(quick(Crowded, rule, layout=lambda n: {"others": (4, 2)}))
    train(algorithm, 8)
    assert score_of(algorithm).min() > LEARNED


@each_rule
def test_a_growing_entry_whose_order_matters(build, rule):
    class Queue(Signal):
        """The sign says whether the one marked entry is the first."""

        def observation_space(self, agent):
            return Dict(marks=reals(len(self.possible_agents)))

        def observe(self, agent):
            return {"marks": np.eye(len(self.possible_agents))[int(self.signs[agent] < 0)]}

    algorithm = build(quick(Queue, rule, layout=None))
    train(algorithm, 6)
    algorithm.add_agents(1)
    algorithm.train()
    assert score_of(algorithm).min() > LEARNED


@each_rule
def test_a_reward_that_comes_long_after_its_cause(build, rule):
    class Patience(Signal):
        """The first action takes 1 at once, or 8 at the last step. Every step costs 2."""

        def observation_space(self, agent):
            return reals(3)

        def observe(self, agent):
            return np.float32([self.time / 40, not self.time, self.time and self.waits[agent]])

        def step(self, actions):
            if not self.time:
                self.waits = {agent: self.lean(x) > 0 for agent, x in actions.items()}
            self.now = self.time
            return super().step(actions)

        def reward(self, agent, actions):
            return (8 * (self.now == 39) if self.waits[agent] else self.now == 0) - 2.0

    settings = {"gamma": None, "layout": None, "rollout_fragment_length": 40}
    algorithm = build(quick(Patience, rule, env_config={"length": 40}, **settings))
    result = train(algorithm, 30)
    assert result["env_runners"]["gamma"] == pytest.approx(1 - 1 / 40, abs=0.003)
    assert score_of(algorithm).min() == 8 - 80


@pytest.mark.parametrize("rule", ["maddpg", "ppo"])
@pytest.mark.parametrize("known_from", ["plan_stage", "the schedule", "the stage before"])
def test_actors_learn_in_a_stage_that_is_shorter_than_the_default_warmups(build, rule, known_from):
    config = quick(Signal, rule)
    waits = {"critic_warmup", "num_steps_sampled_before_learning_starts"}
    config.update_from_dict({k: x for k, x in config.defaults().items() if k in waits})
    config.growth(schedule=[(4, 96 * 22)] if known_from == "the schedule" else [])
    algorithm = build(config)
    train(algorithm, 2 if known_from == "the stage before" else 20)
    algorithm.resize(3)
    if known_from == "plan_stage":
        algorithm.plan_stage(96 * 2)
    before = algorithm.get_weights()["agent"]["online"]
    algorithm.train()
    assert (algorithm.get_weights()["agent"]["online"] != before).any()
