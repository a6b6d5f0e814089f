"""MAPPO (Yu et al., 2022): PPO's clipped update, with a critic that may see the whole team."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rllib_ina.data.buffer import RolloutBuffer, advice_fields, float_fields
from rllib_ina.data.returns import Horizon, advantages, finite_rows
from rllib_ina.data.rollout import OBSERVED, Rollout
from rllib_ina.errors import InputError
from rllib_ina.nn.critics import make_critic
from rllib_ina.nn.distributions import LOG_STD, Categorical, SquashedGaussian, Stochastic
from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Model, Models
from rllib_ina.nn.networks import Network
from rllib_ina.rules.rule import Batch, Draw, Estimate, Loss, Progress, Rule
from rllib_ina.spec.ranges import POSITIVE, RATE, count, number, optional, scheduled
from rllib_ina.spec.settings import SEQUENCE, CriticSettings, Scheduled, setting, value_at
from rllib_ina.spec.team import Arrays, Role

MAX_LOG_RATIO = 5.0  # another agent's action can be far likelier under this policy than its own
FEW_AGENTS, MANY_AGENTS = 4, 32


@dataclass(frozen=True)
class PPOSettings(CriticSettings):
    train_batch_size_per_learner: int = 2048
    num_envs_per_env_runner: int = 32
    grad_clip: float | None = 1.0
    policy_averaging: float = 0.002
    critic_warmup: int = 16
    advice_half_life: float | None = 100

    rollout_fragment_length: Any = setting(
        "auto",
        optional(count(1), "auto"),
        "Steps of each copy in a rollout. Auto fills a batch in one round.",
    )
    lr: Scheduled = setting(3e-3, RATE, "The learning rate of actors and critics.")
    final_lr_share: float = setting(
        0.1, number(0, 1), "What a constant lr falls to, over the second half of a planned stage."
    )
    clip_param: float = setting(0.2, POSITIVE, "How far a probability ratio may move from 1.")
    lambda_: float = setting(0.9, number(0, 1), "GAE's λ.")
    num_epochs: int = setting(4, count(1), "Passes over each batch.")
    minibatch_size: Any = setting(
        "auto",
        optional(count(1), "auto"),
        "Team steps in an update, at most a batch. None is a whole batch. Auto follows the team.",
    )
    entropy_coeff: Scheduled = setting(0.003, scheduled(number(0)), "The weight of the entropy.")
    initial_std: float = setting(
        0.6, POSITIVE, "The deviation of continuous actions before tanh, at the start of training."
    )

    def for_team(self, agents: int) -> Self:
        """Past `MANY_AGENTS`, default batches keep their agent steps, so that memory is bounded."""
        usual, times = PPOSettings.train_batch_size_per_learner, math.ceil(agents / MANY_AGENTS)
        if times == 1 or self.train_batch_size_per_learner != usual:
            return self
        return replace(self, train_batch_size_per_learner=max(SEQUENCE, usual // times))

    def check(self) -> None:
        super().check()
        if self.memory and self.train_batch_size_per_learner < SEQUENCE:
            raise InputError(f"With memory, a batch needs {SEQUENCE} steps or more.")

    def rollout_length(self, runners: int, learners: int) -> int:
        if self.rollout_fragment_length != "auto":
            return self.rollout_fragment_length
        steps = self.train_batch_size_per_learner * learners
        return math.ceil(steps / (runners * self.num_envs_per_env_runner))


class PPORule(Rule):
    NAME = "ppo"
    SETTINGS = PPOSettings
    HORIZON = Horizon(gamma=0.95)
    VALUE_NETWORKS = ("critic",)
    VALUE_RATE = 0.02
    NEEDS_EXPLORATION = True

    def distribution(self, role: Role) -> Stochastic:
        if role.actions.choices:
            return Categorical(role.actions)
        return SquashedGaussian(role.actions, math.log(self.settings.initial_std))

    def networks(self, role: int) -> dict[str, Network]:
        critic = make_critic(self.team, role, self.settings, reads_actions=False)
        return super().networks(role) | {"critic": critic}

    def buffer(self, device: str) -> RolloutBuffer:
        extras = [
            float_fields(log_prob=1, **{self.distribution(role).draw: role.actions.width})
            | (advice_fields(role) if self.settings.advice_weight else {})
            for role in self.team.roles
        ]
        buffer = RolloutBuffer(self.team, extras, self._round_size, device)
        if self.settings.memory:
            buffer.hold_memory("memory")
        return buffer

    def transitions(self, rollout: Rollout, horizon: Horizon, estimate: Estimate) -> list[Arrays]:
        rows, envs = finite_rows(rollout, horizon.gamma), rollout.ended.shape[1]
        continues = [rollout.continues(r) for r in range(len(self.team.roles))]
        # Where an agent continues, its next value is the value of its next row.
        stops = [(rollout.columns[r]["alive"] > c).any((2, 3)) for r, c in enumerate(continues)]
        last = np.flatnonzero(np.any(stops, 0))
        after = [{k: x[f"next_{k}"][last] for k in OBSERVED if k in x} for x in rows]
        values, last_values = estimate(self._values, rows), estimate(self._values, after)
        for role, value, last_value, goes_on in zip(
            rows, values, last_values, continues, strict=False
        ):
            next_value = np.roll(value, -envs, 0)
            next_value[last] = last_value
            target = role["reward"] + horizon.gamma * next_value * ~role["terminated"]
            errors = ((target - value) * role["alive"]).reshape(goes_on.shape)
            estimates = advantages(errors, goes_on, horizon.gamma, self.settings.lambda_)
            role["advantage"] = estimates.reshape(value.shape)
            role["value_target"] = role["advantage"] + value
        return [{k: x for k, x in role.items() if not k.startswith("next_")} for role in rows]

    @property
    def batch_size(self) -> int:
        """A large team's steps hold more experience, so that fewer make a steady gradient."""
        whole = self.settings.train_batch_size_per_learner
        size = self.settings.minibatch_size or whole
        if size == "auto":
            agents = len(self.team.agents)
            size = 512 if agents <= FEW_AGENTS else math.ceil(256 / math.ceil(agents / MANY_AGENTS))
        size = min(size, whole)
        return max(SEQUENCE, size - size % SEQUENCE) if self.settings.memory else size

    @property
    def updates_per_step(self) -> float:
        return self.settings.num_epochs / self.batch_size

    def updates_earned(self, buffer: RolloutBuffer, progress: Progress) -> float:
        if len(buffer) < self._round_size:
            return 0
        return self.settings.num_epochs * (len(buffer) // self.learners // self.batch_size)

    def draws(
        self, buffer: RolloutBuffer, updates: range, generator: torch.Generator
    ) -> Iterator[Draw]:
        share = torch.arange(len(buffer) // self.learners, device=buffer.device)
        for _ in range(self.settings.num_epochs):
            rows = share * self.learners + self.rank
            if self.settings.memory:  # a learner's rows must be consecutive
                rows = share + len(share) * self.rank
            for minibatch in buffer.minibatches(rows, self.batch_size, generator):
                yield Draw(minibatch, [], {})
        buffer.clear()

    def coefficients(self, env_steps: int) -> dict[str, float]:
        return {"entropy_coeff": value_at(self.settings.entropy_coeff, env_steps)}

    def learning_rates(self, progress: Progress, updates: Tensor) -> dict[str, Any]:
        rate = value_at(self.settings.lr, progress.env_steps)
        if progress.stage_end and np.isscalar(self.settings.lr):
            rate *= value_at([(0.5, 1), (1, self.settings.final_lr_share)], progress.stage_share)
        return dict.fromkeys(("policy", "critic"), rate)

    def losses(self, models: Models, batches: list[Batch]) -> Iterator[Loss]:
        obs = [batch.obs for batch in batches]
        for r, (role, batch) in enumerate(zip(self.team.roles, batches, strict=False)):
            actor, critic = models[r]["policy"], models[r]["critic"]
            value = critic.network(critic.learning, obs)
            target = critic.from_returns(batch["value_target"])
            terms = {"value": (value - target).square()}
            yield Loss(r, "critic", terms, {"value": value, "target": target})

            distribution, output = self.distribution(role), actor.network(actor.learning, obs[r])
            parameters = distribution.parameters(actor.learning, output, obs[r].action_mask)
            log_prob = distribution.log_prob(parameters, batch[distribution.draw])
            log_ratio = (log_prob - batch["log_prob"]).clamp(max=MAX_LOG_RATIO)
            advantage = _standardised(batch["advantage"], obs[r], actor.network.shared)
            entropy = distribution.entropy(parameters)
            terms = {
                "surrogate": -clipped_surrogate(log_ratio, advantage, self.settings.clip_param),
                "entropy": -batch["entropy_coeff"] * entropy,
            }
            if advice := batch.advice:
                terms["advice"] = advice.weight * distribution.divergence(advice.action, parameters)
            report = {"policy_loss": terms["surrogate"], "entropy": entropy, "log_ratio": log_ratio}
            yield Loss(r, "policy", terms, report)

    def metrics(self, report: dict[str, Tensor], to_returns: Callable) -> dict[str, Tensor]:
        value, log_ratio = to_returns(report["value"]), report["log_ratio"]
        value_loss = (value - to_returns(report["target"])).square()
        return {
            "vf_mean": value,
            "vf_loss": value_loss,
            "policy_loss": report["policy_loss"],
            "total_loss": report["policy_loss"] + value_loss,
            "entropy": report["entropy"],
            "mean_kl_loss": log_ratio.expm1() - log_ratio,
            "clip_fraction": (log_ratio.expm1().abs() > self.settings.clip_param).float(),
        }

    def after_growth(self, models: dict[str, Model]) -> None:
        """A larger team has new things to try, so it gets back at least half its first noise."""
        if LOG_STD in models["policy"].online:
            models["policy"].online[LOG_STD][1].clamp_(min=math.log(0.5))

    def propose(
        self, models: Models, role: int, teacher: slice, obs: list[Features], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        actor, critic = models[role]["policy"], models[role]["critic"]
        distribution, w = self.distribution(actor.network.role), actor.copy("average", teacher)
        parameters = distribution.parameters(w, actor.network(w, obs[role]), obs[role].action_mask)
        value = critic.network(critic.copy("online", teacher), obs)
        return distribution.advice(parameters), critic.to_returns(value, teacher)

    @property
    def _round_size(self) -> int:
        return self.settings.train_batch_size_per_learner * self.learners

    @staticmethod
    def _values(models: Models, obs: list[Features]) -> list[Tensor]:
        critics = (role["critic"] for role in models)
        return [critic.to_returns(critic.network(critic.online, obs)) for critic in critics]


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """min(r·A, clip(r, 1 − ε, 1 + ε)·A): equation 7 of Schulman et al. (2017)."""
    ratio = log_ratio.exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def _standardised(advantage: Tensor, obs: Features, shared: bool) -> Tensor:
    """With mean 0 and deviation 1 over the live rows of each network."""
    over = (0, 1) if shared else (1,)
    count = obs.keep_alive(torch.ones_like(advantage)).sum(over, keepdim=True).clamp(min=1)
    centred = obs.keep_alive(advantage - advantage.sum(over, keepdim=True) / count)
    return centred * (centred.square().sum(over, keepdim=True) / count + 1e-20).rsqrt()
