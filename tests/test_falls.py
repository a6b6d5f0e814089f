"""Long episodes that can end in a large penalty."""

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_ina import MADDPGINAConfig
from rllib_ina.core import falls
from rllib_ina.core.networks import OUTPUT
from rllib_ina.core.policy import Exploration
from rllib_ina.core.settings import Settings, value_at
from toys import (
    Signal,
    assert_same,
    quick,
    random_transitions,
    signal_source,
    train,
    trainer_for,
    weights_of,
)


class Cliff(Signal):
    """Every episode terminates, with a last reward of `penalty`."""

    def __init__(self, n_agents=2, discrete=False, length=50, penalty=-100):
        super().__init__(n_agents, discrete, length)
        self.penalty = penalty

    def reward(self, agent, actions):
        return self.penalty if self.time == self.length - 1 else super().reward(agent, actions)

    def dies(self, agent):
        return self.time >= self.length


def cliff(rule="actor_critic", config=None, **env_config):
    """An iteration is two fragments of 30 steps in one world."""
    sampling = {"num_envs_per_env_runner": 1, "rollout_fragment_length": 30, "n_step": 1}
    steps = {
        "min_sample_timesteps_per_iteration": 60,
        "num_steps_sampled_before_learning_starts": 0,
    }
    return quick(Cliff, rule, 2, env_config, config, **sampling, **steps)


def rows(rewards, discounts):
    reward, discount = (np.float32(x)[:, None, None] for x in (rewards, discounts))
    return {"reward": reward, "discount": discount, "present": np.ones_like(reward)}


@pytest.mark.parametrize(("steps", "cost"), [(0, 10), (0.5, 1000**0.5), (1, 100), (7, 100)])
def test_a_fall_costs_a_tenth_at_first_and_then_all(steps, cost):
    given = rows([0.1, -0.1, -100, 100, -0.5], [0.9, 0.9, 0, 0, 0])
    reward = falls.softened(given, steps * falls.HARDENING_STEPS)["reward"]
    np.testing.assert_allclose(reward.ravel(), [0.1, -0.1, -cost, 100, -0.5], rtol=1e-6)


def test_a_softened_fall_is_no_cheaper_than_living_on():
    reward = falls.softened(rows([-2, -2, -100], [0.9, 0.9, 0]), 0)["reward"]
    np.testing.assert_allclose(reward.ravel(), [-2, -2, -20], rtol=1e-6)


def test_a_penalty_that_is_the_only_reward_is_no_fall():
    assert not falls.has_fall(rows([0, 0, -1], [0.9, 0.9, 0]))


def test_finer_updates_keep_schedules_on_their_steps():
    settings = falls.finer(Settings(actor_lr=[[0, 1.0], [100, 0.5]], critic_lr=2.0))
    assert value_at(settings.actor_lr, 100) == 0.125 and settings.critic_lr == 0.5


def test_noise_persists_and_keeps_its_size():
    how = Exploration(0.5, np.random.default_rng(0), persistence=0.8)
    first, second, third = (how.noise("walker", (20_000,)) for _ in range(3))
    assert third.std() == pytest.approx(0.5, abs=0.01)
    assert np.corrcoef([first, second, third])[0, 1:] == pytest.approx([0.8, 0.64], abs=0.02)


@pytest.mark.parametrize("values", [(3, 7), (7, 3)])
def test_the_target_is_the_lower_of_the_twins(values):
    trainer = trainer_for(signal_source(), 2)
    trainer.progress.first_fall = 0
    trainer.follow_falls()
    for name, value in zip(("critic", "twin"), values, strict=True):
        weight, bias = trainer.nets[0][name].target[OUTPUT]
        weight.zero_(), bias.fill_(value)
    [given] = random_transitions(trainer.team, np.random.default_rng(0))
    given["reward"][:], given["discount"][:] = 1, 0.5
    trainer.store([given])
    trainer.progress.owed = 1
    [report] = trainer.learn()
    torch.testing.assert_close(report["target"], torch.full_like(report["target"], 2.5))


@pytest.mark.parametrize(
    ("config", "adapts"),
    [
        (cliff(), True),
        (cliff(length=49), False),
        (cliff(penalty=-1), False),
        (cliff(penalty=100), False),
        (cliff(config=MADDPGINAConfig().paper()), False),
        (cliff(config=MADDPGINAConfig()).environment(env_config={"discrete": True}), False),
        (cliff("q_learning"), False),
    ],
)
def test_only_a_late_large_penalty_with_continuous_actions_is_a_fall(build, config, adapts):
    algorithm = build(config)
    result = algorithm.train()["learners"]["__all_modules__"]
    assert result["adapted_to_falls"] == adapts
    assert result["num_updates_lifetime"] == (15 + 60 if adapts else 30)
    assert result["num_env_steps_trained_lifetime"] == 32 * (15 + 60 * 4 if adapts else 30)
    replay = algorithm.local_replay_buffer
    assert (len(replay), replay.capacity) == (60, 200_000 if adapts else 100_000)
    stored = replay.get_state()["columns"][0]
    [last] = np.unique(stored["reward"][stored["discount"] == 0])
    assert last == (-10 if adapts else config.env_config.get("penalty", -100))


def test_a_team_that_has_fallen_grows_and_resumes_exactly(build, tmp_path):
    algorithm = build(cliff())
    before_the_fall = algorithm.save_to_path(tmp_path / "before")
    algorithm.train()
    twin = algorithm.learner_group._learner.trainer.nets[0]["twin"].online[OUTPUT]
    algorithm.add_agents(1)
    torch.testing.assert_close(
        algorithm.learner_group._learner.trainer.nets[0]["twin"].online[OUTPUT], twin
    )
    algorithm.train()
    resumed = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path / "after"))
    train(algorithm, 2), train(resumed, 2)
    assert_same(weights_of(resumed), weights_of(algorithm))
    resumed.restore_from_path(before_the_fall)
    assert "twin" not in resumed.learner_group._learner.trainer.nets[0]
    resumed.stop()
    unadapted = build(cliff().training(adapt_to_falls=False))
    unadapted.restore_from_path(tmp_path / "after")
    assert not unadapted.train()["learners"]["__all_modules__"]["adapted_to_falls"]


def test_a_fall_stretches_the_default_horizon_in_full(build):
    result = build(cliff().training(gamma=None)).train()
    assert result["env_runners"]["gamma"] == pytest.approx(0.99)
