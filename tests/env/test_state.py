"""The environment's `state()` reaches central critics."""

import numpy as np
import pytest
import torch
from ray.rllib.algorithms import Algorithm

from rllib_ina.rllib.growth import factory_of
from toys import Signal, assert_same, features_in, own_rollout, quick, train, trainer_of, weights_of

pytestmark = pytest.mark.parametrize("rule", ["maddpg", "ppo"])


class Weather(Signal):
    """Every reward is a sign that only the state shows. The state also has a row for each agent."""

    def look(self, agents):
        self.weather = self.random.choice([-1.0, 1.0])
        return super().look(agents)

    def state(self):
        return np.float32([self.weather, *np.ravel([[x, 1] for x in self.signs.values()])])

    def reward(self, agent, actions):
        return self.weather


def state_layout(size):
    return {"weather": 1, "agents": (size, 2)}


def value_error(algorithm):
    trainer = trainer_of(algorithm)
    rows = own_rollout(trainer, factory_of(algorithm.config)).rows()
    value = trainer.rule.propose(trainer.models, 0, slice(0, 1), *features_in(trainer, rows))[1]
    return (value - torch.tensor(rows[0]["reward"]).transpose(0, 1)).abs().mean()


@pytest.mark.parametrize("networks", ["pooled", "dense"])
def test_critics_learn_from_the_state_and_keep_that_through_a_growth(build, rule, networks):
    config = quick(Weather, rule, gamma=0.0, networks=networks, state_layout=state_layout)
    algorithm = build(config)
    train(algorithm, 6)
    assert value_error(algorithm) < 0.15
    algorithm.add_agents(2)
    assert value_error(algorithm) < 0.2


def test_without_it_they_cannot(build, rule):
    algorithm = build(quick(Weather, rule, gamma=0.0, use_state=False))
    train(algorithm, 6)
    assert value_error(algorithm) > 0.8


def test_a_state_that_grows_with_no_layout_is_learned_anew_and_resumes(build, rule, tmp_path):
    algorithm = build(quick(Weather, rule, gamma=0.0))
    algorithm.train()
    algorithm.add_agents(1)
    algorithm.train()
    resumed = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path))
    train(algorithm, 6), train(resumed, 6)
    assert value_error(algorithm) < 0.2
    assert_same(weights_of(resumed), weights_of(algorithm))
    with pytest.raises(ValueError, match="another use_state"):
        build(quick(Weather, rule, use_state=False)).restore_from_path(tmp_path)


def test_a_state_that_repeats_the_observations_is_not_read_twice(build, rule):
    config = quick("mpe/simple_spread-v4", rule, layout=None)
    config.env_config = {}
    assert build(config).team.state is None
    assert build(config.training(use_state=True)).team.state.width == 2 * 12


def test_a_state_may_be_gone_once_the_episode_is_over_and_not_before(build, rule):
    class Fading(Weather):
        def state(self):
            return np.concatenate([[self.weather] for _ in self.agents])

    class Shrinking(Fading):
        def dies(self, agent):
            return agent == "agent_1" and self.time == 3

    algorithm = build(quick(Fading, rule, gamma=0.0))
    train(algorithm, 6)
    assert value_error(algorithm) < 0.15
    with pytest.raises(ValueError, match=r"state\(\) failed at step 3.*use_state=False"):
        build(quick(Shrinking, rule)).train()


def test_a_wrong_state_layout_is_refused(rule):
    with pytest.raises(ValueError, match="adds up to 4 numbers, and it has 5"):
        quick(Weather, rule, state_layout=lambda n: {"agents": (n, 2)}).build_algo()
