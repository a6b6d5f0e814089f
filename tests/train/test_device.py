"""The core on a GPU. It needs no Ray."""

import numpy as np
import pytest
import torch

from rllib_ina.env.describe import describe
from rllib_ina.train.trainer import Trainer
from toys import RULES, own_rollout, rule_for, signal_factory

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
    factory, trainer = signal_factory(rule == "dqn"), None
    settings = {
        "sharing": "policy",
        "networks": "pooled",
        "normalize": True,
        "fcnet_hiddens": (64, 64),
        "fcnet_use_layernorm": True,
        "gamma": 0.5,
        "advice_weight": 1.0,
        "critic_warmup": 10,
        "training_intensity": 8,
        "train_batch_size_per_learner": 32,
    }
    for size in (2, 3):
        own, old = rule_for(describe(factory, size), rule, **settings), trainer
        trainer = Trainer(own, device=device, backend=backend)
        if old:
            trainer.inherit(old, {})
        for seed in range(12):
            trainer.store(rollout := own_rollout(trainer, factory, seed=seed))
            trainer.learn()
    assert trainer.models[0]["policy"].tensors["online"].device.type == device
    obs = rollout.rows()[0]["obs"]
    actions = trainer.policies[0].act({"obs": obs})["action"]
    np.testing.assert_array_equal(actions[..., -1] > 0, obs[..., 0] > 0)
