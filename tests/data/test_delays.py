"""The horizon stretches for a large reward that is rare and late, and for no other."""

import numpy as np
import pytest

from rllib_ina.data.delays import Rewards

AGES = np.tile(np.arange(60), 400)


def wait_for(rewards):
    seen = Rewards()
    seen.record(rewards.astype(float), AGES, len(AGES))
    return seen.wait


@pytest.mark.parametrize(("unit", "cost"), [(1, 0), (1e-6, 0), (-1e6, 0), (1, -500)])
def test_one_late_reward_in_sixty_needs_about_sixty_steps(unit, cost):
    share = 1 / 60  # a Bernoulli variable's kurtosis is 1 / (p(1 − p)) − 3
    assert wait_for(unit * (AGES == 59) + cost) == pytest.approx(1 / (share * (1 - share)) - 3)


def test_noise_does_not_hide_it():
    assert wait_for(10 * (AGES == 59) + np.random.default_rng(0).normal(0, 0.3, len(AGES))) > 50


def test_dense_rewards_and_rare_ones_that_come_early_too_need_few():
    random = np.random.default_rng(0)
    assert wait_for(np.full(len(AGES), 0.1)) == 0
    assert wait_for(random.normal(size=len(AGES))) == pytest.approx(3, abs=0.2)
    assert wait_for(random.random(len(AGES)) < 0.01) == pytest.approx(15, abs=4)
