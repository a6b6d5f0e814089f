"""MAPPO's advantages, losses and distributions, against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiDiscrete

from rllib_ina.data.returns import advantages
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.nn.distributions import Categorical, Exploration, SquashedGaussian
from rllib_ina.rules.ppo import PPORule, clipped_surrogate
from rllib_ina.rules.rule import Draw, Progress
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.settings import value_at
from rllib_ina.train.trainer import Trainer
from rules.test_update import flat_gradient, mlp, own_layers
from toys import Signal, layout, own_rollout, quick, rule_for, signal_factory, trainer_for


def test_gae_discounts_errors_along_an_unbroken_run():
    errors, continues = np.float32([1, 2, 4, 8]), np.array([True, True, False, False])
    assert advantages(errors, continues, 0.5, 0.5).tolist() == [1.75, 3, 4, 8]


class Counting(Signal):
    """Pays 1, 2, 3 and times out. agent_1 dies after two steps."""

    def reward(self, agent, actions):
        return self.time + 1.0

    def dies(self, agent):
        return agent == "agent_1" and self.time == 2


def test_advantages_bootstrap_at_time_limits_and_the_rollouts_end_and_not_at_deaths():
    """The critic says V = 10 × time, and γ = λ = 0.5."""
    factory = EnvFactory(Counting, {"length": 3}, layout=layout)
    settings = {"rule": "ppo", "critic": "local", "fcnet_hiddens": (1,), "gamma": 0.5}
    trainer = trainer_for(factory, 2, lambda_=0.5, **settings)
    critic = trainer.models[0]["critic"]
    critic.tensors["online"].zero_()
    critic.online["hidden/0"][0][:, 1], critic.online["output"][0][:] = 1, 10
    trainer.store(own_rollout(trainer, factory, steps=4))

    [rows] = trainer.buffer.get_state()["columns"]
    # Errors: 1 + 5 - 0 = 6, 2 + 10 - 10 = 2, 3 + 15 - 20 = -2, and 6 in the next episode.
    assert rows["advantage"][::4, 0, 0].tolist() == [6.375, 1.5, -2, 6]
    assert rows["value_target"][::4, 0, 0].tolist() == [6.375, 11.5, 18, 6]
    # The other's second error is 2 - 10, and it then has no row.
    assert rows["advantage"][::4, 1, 0].tolist() == [4, -8, 0, 6]


@pytest.mark.parametrize(
    ("ratio", "advantage", "value", "slope"),
    [(1.1, 2, 2.2, 2.2), (1.5, 2, 2.4, 0), (0.5, 2, 1, 1), (0.5, -2, -1.6, 0), (1.5, -2, -3, -3)],
)
def test_the_surrogate_stops_rewarding_a_ratio_past_the_clip(ratio, advantage, value, slope):
    log_ratio = torch.tensor(math.log(ratio), requires_grad=True)
    found = clipped_surrogate(log_ratio, torch.tensor(float(advantage)), 0.2)
    assert found.item() == pytest.approx(value)
    assert torch.autograd.grad(found, log_ratio)[0].item() == pytest.approx(slope)


@pytest.mark.parametrize("discrete", [False, True])
def test_the_gradients_are_those_of_a_plain_ppo_for_each_agent(discrete, monkeypatch):
    factory = signal_factory(discrete)
    trainer = trainer_for(factory, 2, rule="ppo", entropy_coeff=0.1, initial_std=0.5)
    models = trainer.models[0]
    models["critic"].online["output"][0].fill_(0.3)
    trainer.store(own_rollout(trainer, factory))
    models["policy"].tensors["online"].mul_(4)  # so that some ratios are clipped
    rows = trainer.buffer.gather(torch.arange(64))
    actors, critics = ([own_layers(m, "online", i) for i in (0, 1)] for m in models.values())
    monkeypatch.setattr(PPORule, "updates_earned", lambda *args: 1)
    monkeypatch.setattr(PPORule, "draws", lambda *args: [Draw(rows, [], {})])

    trainer.learn()

    [batch] = trainer.buffer.unpack(rows)
    for i, actor, critic in zip((0, 1), actors, critics, strict=True):
        value = mlp(critic, torch.cat([batch["obs"][:, i], batch["obs"][:, 1 - i]], 1))
        expected = flat_gradient((value - batch["value_target"][:, i]).square().mean(), critic)
        torch.testing.assert_close(models["critic"].tensors["first_moment"][i] / 0.1, expected)

        if discrete:
            policy = torch.distributions.Categorical(logits=mlp(actor, batch["obs"][:, i]))
            log_prob = policy.log_prob(batch["action"][:, i].argmax(1))
        else:
            del actor[-2]  # the deviation's layer has no inputs
            mean = mlp(actor[:-1], batch["obs"][:, i])[:, 0]
            policy = torch.distributions.Normal(mean, 0.5 * actor[-1][0].exp())
            log_prob = policy.log_prob(batch["unsquashed"][:, i, 0]) + math.log(math.tau) / 2
        ratio, gain = (log_prob - batch["log_prob"][:, i, 0]).exp(), batch["advantage"][:, i, 0]
        gain = (gain - gain.mean()) / gain.std(correction=0)
        assert ((ratio - 1).abs() > 0.2).any()
        surrogate = torch.minimum(ratio * gain, ratio.clamp(0.8, 1.2) * gain)
        expected = flat_gradient(-(surrogate + 0.1 * policy.entropy()).mean(), actor)
        torch.testing.assert_close(models["policy"].tensors["first_moment"][i] / 0.1, expected)


def test_a_ratio_is_against_the_weights_that_acted():
    """As with remote runners, which act while the learner moves on."""
    factory, settings = signal_factory(True), {"rule": "ppo", "train_batch_size_per_learner": 64}
    for behind in (False, True):
        trainer = trainer_for(factory, 2, lr=0.0, **settings)
        rollout = own_rollout(trainer, factory)
        trainer.models[0]["policy"].online["output"][1][..., 0] += behind
        trainer.store(rollout)
        trainer.learn()
        assert (trainer.metrics[0]["mean_kl_loss"].mean() > 0.05) == behind


def test_an_epoch_uses_each_row_once_and_learners_share_them_out():
    team, drawn = describe(signal_factory(), 2), []
    settings = {"train_batch_size_per_learner": 32, "minibatch_size": 8, "num_epochs": 1}
    for rank in (0, 1):
        rule = PPORule(team, rule_for(team, "ppo", **settings).settings, learners=2, rank=rank)
        buffer = Trainer(rule).buffer
        buffer.add([{"reward": torch.arange(64.0).view(-1, 1, 1).expand(-1, 2, 1)}])
        draws = list(rule.draws(buffer, range(4), torch.Generator()))
        drawn += [x for d in draws for x in buffer.unpack(d.rows)[0]["reward"][:, 0, 0].tolist()]
        assert (len(draws), len(buffer)) == (4, 0)
    assert sorted(drawn) == list(range(64)) != drawn


def test_categorical_draws_follow_their_probabilities_and_the_mask():
    distribution = Categorical(Actions(MultiDiscrete([2, 3])))
    logits, mask = torch.tensor([1.0, 3, 1, 1, 9]).log(), torch.tensor([1, 1, 1, 1, 0])
    parameters = distribution.parameters({}, logits.expand(4000, 1, 5), mask)
    drawn = distribution.sample(parameters.numpy(), None, Exploration(0, np.random.default_rng(0)))
    np.testing.assert_allclose(drawn["action"].mean((0, 1)), [0.25, 0.75, 0.5, 0.5, 0], atol=0.02)
    chance = np.where(drawn["action"][..., :1], 0.25, 0.75) * 0.5
    np.testing.assert_allclose(np.exp(drawn["log_prob"]), chance, rtol=1e-5)


def test_gaussian_advice_is_the_kl_divergence_at_the_students_deviation():
    distribution = SquashedGaussian(Actions(Box(-1, 1, (1,))), 0.0)
    student, teacher = (torch.distributions.Normal(mean, 0.5) for mean in (0.2, 1.0))
    found = distribution.divergence(torch.tensor([1.0]), torch.tensor([0.2, math.log(0.5)]))
    assert found.item() == pytest.approx(torch.distributions.kl_divergence(teacher, student).item())


@pytest.mark.parametrize("discrete", [False, True])
def test_advice_draws_a_random_student_to_its_teacher_with_no_reward(discrete):
    factory = signal_factory(discrete)
    settings = {"rule": "ppo", "advice_weight": 5.0, "lr": 0.02, "advice_half_life": None}
    old, new = (trainer_for(factory, size, **settings) for size in (1, 2))
    for _ in range(5):
        old.store(own_rollout(old, factory))
        old.learn()
    new.inherit(old, {})
    for seed in range(5):
        rollout = own_rollout(new, factory, seed=seed)
        rollout.columns[0]["reward"][:, :, 1] = 0
        new.store(rollout)
        new.learn()
    obs = rollout.rows()[0]["obs"]
    action = new.policies[0].act({"obs": obs})["action"][:, 1, -1]
    assert ((action > 0) == (obs[:, 1, 0] > 0)).all()


@pytest.mark.parametrize(
    ("lr", "end", "steps", "share"),
    [
        *((1e-3, 1400, steps, 1) for steps in (1000, 1200)),
        (1e-3, 1400, 1300, 0.55),
        *((1e-3, 1400, steps, 0.1) for steps in (1400, 9000)),
        (1e-3, 0, 1300, 1),
        (((0, 1e-3), (2000, 0)), 1400, 1300, 1),
    ],
)
def test_a_constant_rate_falls_over_the_second_half_of_a_planned_stage(lr, end, steps, share):
    rule = rule_for(describe(signal_factory(False), 2), "ppo", lr=lr)
    progress = Progress(env_steps=steps, stage_length=400, stage_end=end)
    rate = value_at(lr, steps) * share
    assert rule.learning_rates(progress, None) == pytest.approx({"policy": rate, "critic": rate})


def test_a_plan_anneals_from_where_it_is_made_and_ends_at_a_growth(build):
    algorithm = build(quick(rule="ppo", final_lr_share=0.0))

    def learns():
        before = algorithm.get_weights()["agent"]["online"]
        algorithm.train()
        return (algorithm.get_weights()["agent"]["online"] != before).any()

    for _ in range(2):
        algorithm.plan_stage(96)
        assert learns()
        assert not learns()
    algorithm.add_agents(1)
    assert learns()
