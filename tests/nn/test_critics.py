"""Pooled networks against plain loops, and value units."""

import numpy as np
import pytest
import torch

from rllib_ina.data.normalizers import track_values
from rllib_ina.nn.encoder import NEARNESS, SHARPNESS
from toys import features_in, random_rollout, signal_factory, trainer_for


def plain_pooled_value(w, copy, agent, obs, actions):
    """One agent's Q for one step of the team, an entity and a teammate at a time."""

    def layer(name, x):
        return x @ w[name][0][copy] + w[name][1][copy, 0]

    def code(other):
        entities = [torch.cat([x, x.norm()[None]]) for x in obs[other, 2:].view(-1, 2)]
        scores = [SHARPNESS * (layer("set/others/score", x) - NEARNESS * x[-1]) for x in entities]
        codes = torch.stack([layer("set/others", x).relu() for x in entities])
        pooled = (torch.stack(scores).softmax(0) * codes).sum(0)
        x = layer("hidden/0", torch.cat([actions[other], obs[other, :2], pooled]))
        return (x + w["identity"][0][0, other] if "identity" in w else x).relu()

    team = torch.stack([code(other) for other in range(len(obs))]).mean(0)
    return layer("output", (layer("hidden/1", code(agent)) + layer("pool/agent", team)).relu())


@pytest.mark.parametrize("sharing", ["policy", "none"])
def test_a_pooled_critic_has_the_gradients_of_a_plain_loop(sharing):
    trainer = trainer_for(signal_factory(), 3, networks="pooled", sharing=sharing)
    critic, rows = trainer.models[0]["critic"], random_rollout(signal_factory(), 3, steps=1).rows()
    features, actions = features_in(trainer, rows)
    own = torch.linspace(-1, 1, 12).view(3, 4, 1).requires_grad_()

    values = critic.network(critic.learning, features, actions, own)

    def plain(agent, row):
        joint = [own[i, row] if i == agent else actions[0][i, row] for i in range(3)]
        obs, copy = torch.tensor(rows[0]["obs"][row]), agent * (sharing == "none")
        return plain_pooled_value(critic.learning, copy, agent, obs, joint)

    expected = torch.stack([torch.stack([plain(a, row) for row in range(4)]) for a in range(3)])
    torch.testing.assert_close(values, expected)
    gradients = [
        torch.autograd.grad(x.square().sum(), [own, *critic.leaves], materialize_grads=True)
        for x in (values, expected)
    ]
    torch.testing.assert_close(*gradients)


def test_new_value_units_follow_the_targets_and_preserve_the_outputs():
    trainer = trainer_for(signal_factory(), 2, normalize=True)
    trainer.store(rollout := random_rollout(signal_factory(), 2))
    critic, inputs = trainer.models[0]["critic"], features_in(trainer, rollout.rows())
    critic.tensors["target"].mul_(2)

    def outputs():
        return [
            critic.to_returns(critic.network(w, *inputs)) for w in (critic.online, critic.target)
        ]

    before, returns = outputs(), torch.tensor([[97.0, 103.0], [-1.0, 9.0]])[..., None]
    everyone, floor = torch.ones_like(returns), torch.tensor(0.01)
    track_values(critic, critic.from_returns(returns), everyone, floor, everyone[:, :1], None)

    np.testing.assert_allclose(critic.tensors["value_shift"].flatten(), [100, 4], rtol=1e-5)
    np.testing.assert_allclose(critic.tensors["value_scale"].flatten(), [3, 5], rtol=1e-3)
    torch.testing.assert_close(outputs(), before, atol=1e-4, rtol=0)
