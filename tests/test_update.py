"""The stacked updates against plain loops over agents, written from the papers."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

from rllib_ina.nn.stack import views
from rllib_ina.transfer.inheritance import inherit
from toys import RULES, random_rows, signal_factory, trainer_for


def own_layers(net, kind, agent):
    """One agent's layers, as separate tensors that take gradients."""
    layers = views(net.network.layers, net.tensors[kind]).values()
    return [part[agent].clone().requires_grad_() for layer in layers for part in layer]


def mlp(parts, x):
    for weight, bias in zip(parts[:-2:2], parts[1:-2:2], strict=True):
        x = torch.relu(x @ weight + bias)
    return x @ parts[-2] + parts[-1]


def flat_gradient(loss, parts):
    return torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, parts)])


def one_update(trainer):
    """Update on the whole replay. Returns it, and each network's gradient from Adam's moment."""
    replay = trainer.replay
    packed = {kind: matrix[: len(replay)] for kind, matrix in replay.storage.items()}
    replay.sample = lambda count, generator: packed
    trainer.progress.owed = 1
    trainer.learn()
    gradients = {name: net.tensors["first_moment"] / 0.1 for name, net in trainer.nets[0].items()}
    return replay.unpack(packed)[0], gradients


def unsettle_targets(trainer):
    for net in trainer.nets[0].values():
        net.tensors["target"].mul_(1.5)


def test_maddpg_ina_has_the_papers_gradients():
    source, beta, gamma, agents = signal_factory(), 20.0, 0.9, range(3)
    settings = {"advice_weight": beta, "advise_values": True, "frozen_teachers": False, "tau": 0.25}
    trainer = trainer_for(source, 3, **settings)
    inherit(trainer, trainer_for(source, 2, **settings), {})
    unsettle_targets(trainer)
    trainer.store(random_rows(source, 3, gamma=gamma))
    nets = trainer.nets[0]
    actors, actor_targets, critics, critic_targets = (
        [own_layers(nets[name], kind, i) for i in agents]
        for name in ("policy", "critic")
        for kind in ("online", "target")
    )
    old_target = nets["critic"].tensors["target"].clone()

    batch, gradients = one_update(trainer)

    def q(parts, i, obs, actions):
        order = [i, *(j for j in agents if j != i)]
        return mlp(parts, torch.cat([x for j in order for x in (actions[j], obs[:, j])], 1))

    obs, next_obs, actions = batch["obs"], batch["next_obs"], batch["action"].unbind(1)
    next_actions = [mlp(actor_targets[j], next_obs[:, j]).tanh() for j in agents]
    for i in agents:
        weight = beta * (i == 2)  # the student
        y = batch["reward"][:, i] + gamma * q(critic_targets[i], i, next_obs, next_actions)
        value = q(critics[i], i, obs, actions)
        loss = (y - value) ** 2 + weight * (batch["advised_value"][:, i] - value) ** 2
        expected = flat_gradient(loss.mean(), critics[i])
        torch.testing.assert_close(gradients["critic"][i], expected, atol=1e-6, rtol=1e-4)

        action = mlp(actors[i], obs[:, i]).tanh()
        stepped = own_layers(nets["critic"], "online", i)
        value = q(stepped, i, obs, [action if j == i else actions[j] for j in agents])
        loss = -value + weight * (batch["advised_action"][:, i] - action) ** 2
        expected = flat_gradient(loss.mean(), actors[i])
        torch.testing.assert_close(gradients["policy"][i], expected, atol=1e-7, rtol=1e-4)
    expected = 0.25 * nets["critic"].tensors["online"] + 0.75 * old_target
    torch.testing.assert_close(nets["critic"].tensors["target"], expected)


@pytest.mark.parametrize("double_q", [False, True])
@pytest.mark.parametrize("sharing", ["none", "experience"])
def test_q_learning_has_the_papers_gradients(sharing, double_q):
    source = signal_factory(discrete=True)
    trainer = trainer_for(source, 3, rule="q_learning", sharing=sharing, double_q=double_q)
    net = trainer.nets[0]["policy"]
    net.tensors["target"].neg_()
    trainer.store(random_rows(source, 3, gamma=0.9))
    online, targets = (
        [own_layers(net, kind, i) for i in range(3)] for kind in ("online", "target")
    )

    batch, gradients = one_update(trainer)

    for i in range(3):
        rows = {k: x[:, i] if sharing == "none" else x.flatten(0, 1) for k, x in batch.items()}
        next_q = mlp(targets[i], rows["next_obs"])
        best = (mlp(online[i], rows["next_obs"]) if double_q else next_q).argmax(1, keepdim=True)
        y = (rows["reward"] + 0.9 * next_q.gather(1, best)).detach()
        q = mlp(online[i], rows["obs"]).gather(1, rows["action"].argmax(1, keepdim=True))
        expected = flat_gradient(((y - q) ** 2).mean(), online[i])
        torch.testing.assert_close(gradients["policy"][i], expected, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("sharing", "moved"),
    [("none", [False, True, False]), ("experience", [True, True, True]), ("policy", [True])],
)
@pytest.mark.parametrize("rule", RULES)
def test_who_learns_from_one_agents_rewards(rule, sharing, moved):
    source = signal_factory(discrete=rule == "q_learning")
    gradients = []
    for bonus in (0, 5):
        trainer, rows = trainer_for(source, 3, rule=rule, sharing=sharing), random_rows(source, 3)
        rows[0]["reward"][:, 1] += bonus
        trainer.store(rows)
        gradients.append(one_update(trainer)[1][trainer.rule.value_network])
    assert (gradients[0] != gradients[1]).any(1).tolist() == moved


def test_adam_is_torchs_adam():
    trainer = trainer_for(signal_factory(), 2, critic_lr=0.01)
    trainer.store(random_rows(signal_factory(), 2))
    tensors = trainer.nets[0]["critic"].tensors
    reference = tensors["online"].clone().requires_grad_()
    adam = torch.optim.Adam([reference], lr=0.01, eps=1e-7)
    large = torch.ones_like(reference, dtype=torch.bool)  # where the place of ε does not matter
    for _ in range(3):
        before = tensors["first_moment"].clone()
        one_update(trainer)
        reference.grad = (tensors["first_moment"] - 0.9 * before) / 0.1
        large &= reference.grad.abs() > 1e-3
        adam.step()
    assert large.sum() > 20
    torch.testing.assert_close(tensors["online"][large], reference[large], atol=2e-5, rtol=0)


def test_targets_wait_for_their_period():
    trainer = trainer_for(signal_factory(), 2, tau=1.0, target_network_update_freq=48)
    trainer.store(random_rows(signal_factory(), 2))
    tensors, in_step = trainer.nets[0]["critic"].tensors, []
    for _ in range(6):  # an update for every 16 sampled steps
        one_update(trainer)
        in_step.append(torch.equal(tensors["target"], tensors["online"]))
    assert in_step == [False, False, True, False, False, True]


def test_gradients_are_clipped_for_each_agent():
    trainer = trainer_for(signal_factory(), 2, grad_clip=1e-3)
    trainer.store(random_rows(signal_factory(), 2))
    torch.testing.assert_close(one_update(trainer)[1]["critic"].norm(dim=1), torch.full((2,), 1e-3))


DEFAULT_LIKE = {
    "sharing": "policy",
    "networks": "pooled",
    "normalize": True,
    "fcnet_use_layernorm": True,
    "newcomers": "clone",
    "fcnet_hiddens": (64, 64),
    "train_batch_size_per_learner": 256,  # large enough for the products that are rewritten
}


@pytest.mark.parametrize(
    "settings",
    [
        {"advice_weight": 1.0, "advise_values": True},
        DEFAULT_LIKE | {"advice_weight": 1.0, "teammate_actions": "current"},
        DEFAULT_LIKE | {"rule": "q_learning", "team_values": "auto"},
    ],
)
def test_compiled_and_eager_agree(settings):
    source, states = signal_factory(settings.get("rule") == "q_learning"), []
    for backend in (None, "inductor"):
        trainer = trainer_for(source, 3, backend, **settings)
        inherit(trainer, trainer_for(source, 2, **settings), {})
        start = tree_map(torch.clone, trainer.nets[0]["policy"].tensors)
        trainer.store(random_rows(source, 3, gamma=0.9))
        trainer.progress.owed = 3
        trainer.learn()
        assert not torch.equal(start["online"], trainer.nets[0]["policy"].tensors["online"])
        states.append(trainer.get_state()["tensors"]["nets"])
    tree_map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4, rtol=1e-3), *states)
