"""The stacked updates against plain loops over agents, written from the papers."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

from rllib_ina.nn.stack import views
from toys import OFF_POLICY, own_rollout, random_rollout, signal_factory, trainer_for


def own_layers(model, kind, agent):
    """One agent's layers, as separate tensors that take gradients."""
    layers = views(model.network.layers, model.tensors[kind]).values()
    return [part[agent].clone().requires_grad_() for layer in layers for part in layer]


def mlp(parts, x):
    for weight, bias in zip(parts[:-2:2], parts[1:-2:2], strict=True):
        x = torch.relu(x @ weight + bias)
    return x @ parts[-2] + parts[-1]


def flat_gradient(loss, parts):
    return torch.cat(
        [gradient.flatten() for gradient in torch.autograd.grad(loss, parts, retain_graph=True)]
    )


def one_update(trainer):
    """Update on the whole replay. Returns it, and each network's gradient from Adam's moment."""
    replay = trainer.buffer
    packed = {kind: matrix[: len(replay)] for kind, matrix in replay.storage.items()}
    replay.sample = lambda count, generator: packed
    trainer.progress.owed, trainer.progress.new_steps = 1, 0
    trainer.learn()
    gradients = {
        name: model.tensors["first_moment"] / 0.1 for name, model in trainer.models[0].items()
    }
    return replay.unpack(packed)[0], gradients


def unsettle_targets(trainer):
    for model in trainer.models[0].values():
        model.tensors["target"].mul_(1.5)


def test_maddpg_ina_has_the_papers_gradients():
    factory, beta, gamma, agents = signal_factory(), 20.0, 0.9, range(3)
    settings = {"advice_weight": beta, "advise_values": True, "frozen_teachers": False, "tau": 0.25}
    trainer = trainer_for(factory, 3, **settings)
    trainer.inherit(trainer_for(factory, 2, **settings), {})
    unsettle_targets(trainer)
    trainer.store(random_rollout(factory, 3))
    models = trainer.models[0]
    actors, actor_targets, critics, critic_targets = (
        [own_layers(models[name], kind, i) for i in agents]
        for name in ("policy", "critic")
        for kind in ("online", "target")
    )
    old_target = models["critic"].tensors["target"].clone()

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
        stepped = own_layers(models["critic"], "online", i)
        value = q(stepped, i, obs, [action if j == i else actions[j] for j in agents])
        loss = -value + weight * (batch["advised_action"][:, i] - action) ** 2
        expected = flat_gradient(loss.mean(), actors[i])
        torch.testing.assert_close(gradients["policy"][i], expected, atol=1e-7, rtol=1e-4)
    expected = 0.25 * models["critic"].tensors["online"] + 0.75 * old_target
    torch.testing.assert_close(models["critic"].tensors["target"], expected)


@pytest.mark.parametrize(("double_q", "alpha"), [(False, 0.0), (True, 0.0), (True, 0.7)])
@pytest.mark.parametrize("sharing", ["none", "experience"])
def test_q_learning_has_the_papers_gradients(sharing, double_q, alpha):
    factory = signal_factory(discrete=True)
    settings = {"sharing": sharing, "double_q": double_q, "advantage_learning": alpha}
    trainer = trainer_for(factory, 3, rule="dqn", **settings)
    model = trainer.models[0]["policy"]
    model.tensors["target"].neg_()
    trainer.store(random_rollout(factory, 3))
    online, targets = (
        [own_layers(model, kind, i) for i in range(3)] for kind in ("online", "target")
    )

    batch, gradients = one_update(trainer)

    for i in range(3):
        rows = {k: x[:, i] if sharing == "none" else x.flatten(0, 1) for k, x in batch.items()}
        next_q = mlp(targets[i], rows["next_obs"])
        best = (mlp(online[i], rows["next_obs"]) if double_q else next_q).argmax(1, keepdim=True)
        y = (rows["reward"] + 0.9 * next_q.gather(1, best)).detach()
        q = mlp(online[i], rows["obs"]).gather(1, rows["action"].argmax(1, keepdim=True))
        y -= alpha * (mlp(online[i], rows["obs"]).amax(1, keepdim=True) - q).detach()
        expected = flat_gradient(((y - q) ** 2).mean(), online[i])
        torch.testing.assert_close(gradients["policy"][i], expected, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("sharing", "moved"),
    [("none", [False, True, False]), ("experience", [True, True, True]), ("policy", [True])],
)
@pytest.mark.parametrize("rule", OFF_POLICY)
def test_who_learns_from_one_agents_rewards(rule, sharing, moved):
    factory = signal_factory(discrete=rule == "dqn")
    gradients = []
    for bonus in (0, 5):
        trainer, rows = (
            trainer_for(factory, 3, rule=rule, sharing=sharing),
            random_rollout(factory, 3),
        )
        rows.columns[0]["reward"][:, :, 1] += bonus
        trainer.store(rows)
        gradients.append(one_update(trainer)[1][trainer.rule.VALUE_NETWORKS[0]])
    assert (gradients[0] != gradients[1]).any(1).tolist() == moved


def test_adam_is_torchs_adam():
    trainer = trainer_for(signal_factory(), 2, critic_lr=0.01)
    trainer.store(random_rollout(signal_factory(), 2))
    tensors = trainer.models[0]["critic"].tensors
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
    trainer.store(random_rollout(signal_factory(), 2))
    tensors, in_step = trainer.models[0]["critic"].tensors, []
    for _ in range(6):  # an update for every 16 sampled steps
        one_update(trainer)
        in_step.append(torch.equal(tensors["target"], tensors["online"]))
    assert in_step == [False, False, True, False, False, True]


def test_gradients_are_clipped_for_each_agent():
    trainer = trainer_for(signal_factory(), 2, grad_clip=1e-3)
    trainer.store(random_rollout(signal_factory(), 2))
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


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"advice_weight": 1.0, "advise_values": True},
        DEFAULT_LIKE | {"advice_weight": 1.0, "teammate_actions": "current"},
        DEFAULT_LIKE | {"rule": "dqn", "team_values": "auto"},
        DEFAULT_LIKE | {"rule": "ppo", "advice_weight": 1.0, "train_batch_size_per_learner": 64},
    ],
)
def test_compiled_and_eager_agree(settings):
    factory, states = signal_factory(settings.get("rule") == "dqn"), []
    for backend in (None, "inductor"):
        trainer = trainer_for(factory, 3, backend, **settings)
        trainer.inherit(trainer_for(factory, 2, **settings), {})
        start = tree_map(torch.clone, trainer.models[0]["policy"].tensors)
        trainer.store(own_rollout(trainer, factory))
        if settings.get("rule") != "ppo":
            trainer.progress.owed, trainer.progress.new_steps = 3, 0
        trainer.learn()
        assert not torch.equal(start["online"], trainer.models[0]["policy"].tensors["online"])
        states.append(trainer.get_state()["models"])
    tree_map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4, rtol=1e-3), *states)


def test_summed_values_have_the_gradient_of_one_error_for_the_team():
    factory = signal_factory(discrete=True)
    trainer = trainer_for(factory, 3, rule="dqn", team_values="sum", double_q=False)
    trainer.store(random_rollout(factory, 3))
    online = [own_layers(trainer.models[0]["policy"], "online", i) for i in range(3)]

    batch, gradients = one_update(trainer)

    q = sum(
        (mlp(w, batch["obs"][:, i]) * batch["action"][:, i]).sum(1) for i, w in enumerate(online)
    )
    best = sum(mlp(w, batch["next_obs"][:, i]).amax(1) for i, w in enumerate(online)).detach()
    loss = (q - batch["reward"].sum((1, 2)) - 0.9 * best).square().mean() / 3  # VDN, for each agent
    for i in range(3):
        torch.testing.assert_close(gradients["policy"][i], flat_gradient(loss, online[i]))


def test_a_discrete_actor_moves_to_the_better_option_where_the_gradient_points_away():
    """Q is 0 for option 0 and 1 for option 1, with a dip between them."""
    factory, logits = signal_factory(discrete=True), []
    for compare in (False, True):
        trainer = trainer_for(factory, 1, fcnet_hiddens=(2,), critic_lr=0, compare_options=compare)
        actor, critic = trainer.models[0].values()
        critic.tensors["online"].zero_()
        (first, bias), (last, _) = critic.online.values()
        first[0, 1], bias[0, 0], last[0, :, 0] = 1, torch.tensor([1, -0.5]), torch.tensor([-1, 4])
        actor.online["output"][1][0, 0, 0] = 6  # it nearly always picks option 0
        trainer.store(random_rollout(factory, 1))
        trainer.learn()
        logits.append(actor.online["output"][1][0, 0, 0].item())
    assert logits[0] > 6 > logits[1]
