"""Tasks that break what a default might assume: a fixed range, zeros as padding, or no order."""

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
