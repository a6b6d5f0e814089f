"""The core on a GPU. It needs no Ray."""

import numpy as np
import pytest
import torch

from rllib_ina.data.replay import AdviceReplayBuffer
from rllib_ina.env.describe import describe
from rllib_ina.spec.settings import Settings
from rllib_ina.train.trainer import Trainer
from rllib_ina.transfer.inheritance import inherit
from toys import RULES, random_rows, signal_factory

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize(
    ("device", "backend"),
    [
        ("cpu", None),
        pytest.param("cuda", None, marks=needs_gpu),
        pytest.param("cuda", "inductor", marks=needs_gpu),
    ],
)
@pytest.mark.parametrize("rule", RULES)
def test_a_team_learns_and_grows_on_a_device(rule, device, backend):
    source, trainer = signal_factory(rule == "q_learning"), None
    settings = Settings(
        rule=rule,
        advice_weight=1.0,
        critic_warmup=10,
        training_intensity=24,
        num_steps_sampled_before_learning_starts=0,
    )
    for size in (2, 3):
        team, old = describe(source, size), trainer
        trainer = Trainer(team, settings, AdviceReplayBuffer(team, 2000, device), backend=backend)
        if old:
            inherit(trainer, old, {})
        for seed in range(12):
            trainer.store(rows := random_rows(source, size, seed=seed, gamma=0.5))
            trainer.learn()
    assert trainer.nets[0]["policy"].tensors["online"].device.type == device
    actions = trainer.policies[0].act({"obs": rows[0]["obs"]})
    np.testing.assert_array_equal(actions[..., -1] > 0, rows[0]["obs"][..., 0] > 0)
