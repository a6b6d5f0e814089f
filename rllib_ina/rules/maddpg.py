"""MADDPG's update, with MADDPG-INA's advice. Equation numbers are those of Liu et al. (2022)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from rllib_ina.data.returns import Horizon
from rllib_ina.errors import InputError
from rllib_ina.nn import choices
from rllib_ina.nn.critics import make_critic
from rllib_ina.nn.distributions import AdditiveNoise, Distribution, EpsilonSoftmax
from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Models
from rllib_ina.nn.networks import Network
from rllib_ina.rules.off_policy import OffPolicyRule, ReplaySettings, n_step_target
from rllib_ina.rules.rule import Batch, Loss, Progress
from rllib_ina.spec.ranges import FLAG, RATE, number, one_of, optional
from rllib_ina.spec.settings import CriticSettings, Scheduled, setting, value_at
from rllib_ina.spec.team import Role

# The automatic schedules, over the share of a stage that has passed
ACTOR_LR = ((0.6, 1.5e-3), (1, 2e-4))
FIRST_NOISE, GROWN_NOISE = ((0, 0.5), (1, 0.2)), ((0, 0.3), (1, 0.2))


@dataclass(frozen=True)
class MADDPGSettings(ReplaySettings, CriticSettings):
    actor_lr: Any = setting(
        "auto", optional(RATE, "auto"), "The actors' learning rate. Auto falls late in each stage."
    )
    critic_lr: Scheduled = setting(3e-3, RATE, "The critics' learning rate.")
    exploration_noise: Any = setting(
        "auto",
        optional(RATE, "auto"),
        "The deviation of noise on actions in [-1, 1], or the chance of a random discrete action. "
        "Auto falls through each stage.",
    )
    action_penalty: float = setting(
        0.003, number(0), "The weight of an actor's squared outputs, which keeps tanh unsaturated."
    )
    teammate_actions: str = setting(
        "current",
        one_of("replayed", "current"),
        "The actions of the others, when a critic judges an actor's.",
    )
    compare_options: bool = setting(
        True,
        FLAG,
        "Whether a discrete actor follows the difference in Q to another option, not Q's gradient.",
    )
    advise_values: bool = setting(
        False, FLAG, "Whether students' critics also learn their teachers' values.", "growth"
    )

    def check(self) -> None:
        super().check()
        if self.memory:
            raise InputError("MADDPG has no memory. MAPPO and Team DQN do (--algo mappo).")
        gamma = MADDPGRule.HORIZON.gamma if self.gamma is None else self.gamma
        self.check_advice(self.critic_lr, gamma)


class MADDPGRule(OffPolicyRule):
    NAME = "maddpg"
    SETTINGS = MADDPGSettings
    HORIZON = Horizon(gamma=0.92, n_step=4)
    VALUE_NETWORKS: ClassVar[tuple[str, ...]] = ("critic",)
    MAX_BLOCK_VARIANCE = 4  # or a wide block would drown the action in a critic's first layer

    def distribution(self, role: Role) -> Distribution:
        return (EpsilonSoftmax if role.actions.choices else AdditiveNoise)(role.actions)

    def exploration(self, progress: Progress, episodes: int) -> float:
        auto = GROWN_NOISE if progress.has_inherited else FIRST_NOISE
        return progress.value_of(self.settings.exploration_noise, auto)

    def networks(self, role: int) -> dict[str, Network]:
        critic = make_critic(self.team, role, self.settings, reads_actions=True)
        return super().networks(role) | dict.fromkeys(self.VALUE_NETWORKS, critic)

    def learning_rates(self, progress: Progress, updates: Tensor) -> dict[str, Any]:
        critic_lr = value_at(self.settings.critic_lr, progress.env_steps)
        critics = dict.fromkeys(self.VALUE_NETWORKS, critic_lr)
        return {"policy": progress.value_of(self.settings.actor_lr, ACTOR_LR), **critics}

    def noise(self, generator: torch.Generator) -> list[dict[str, Tensor]]:
        """Gumbel noise for a discrete actor's action now, and at the next step."""
        noise: list[dict[str, Tensor]] = [{} for _ in self.team.roles]
        for own, role in zip(noise, self.team.roles, strict=True):
            if role.actions.choices:
                shape = (len(role.agents), self.batch_size, 2 * role.actions.width)
                draws = torch.empty(shape, device=generator.device)
                own["gumbel"] = -draws.exponential_(generator=generator).log()
                if self.settings.compare_options:
                    own["other"] = (
                        draws[..., : role.actions.width].clone().uniform_(generator=generator)
                    )
        return noise

    def losses(self, models: Models, batches: list[Batch]) -> Iterator[Loss]:
        obs, next_obs = [batch.obs for batch in batches], [batch.next_obs for batch in batches]
        replayed, outputs, current, next_actions = [], [], [], []
        for r, (role, batch) in enumerate(zip(models, batches, strict=False)):
            actor = role["policy"]
            gumbel = batch["gumbel"].chunk(2, -1) if "gumbel" in batch.columns else (None, None)
            replayed.append(batch["action"])
            outputs.append(actor.network(actor.learning, obs[r]))
            current.append(self._action(r, outputs[r], obs[r], gumbel[0]))
            next_output = actor.network(actor.target, next_obs[r])
            next_actions.append(self._action(r, next_output, next_obs[r], gumbel[1]))
        others = replayed
        if self.settings.teammate_actions == "current":
            others = [action.detach() for action in current]

        for r, (role, batch) in enumerate(zip(models, batches, strict=False)):
            # The critic's step (9, 10; for students 21, 22)
            next_q = self.next_value(models, r, next_obs, next_actions)
            target = n_step_target(role["critic"], batch, next_q)
            for name in self.VALUE_NETWORKS:
                critic = role[name]
                q = critic.network(critic.learning, obs, replayed)
                terms = {"td": (q - target).square()}
                if batch.advice and self.settings.advise_values:
                    advised = critic.from_returns(batch.advice.value)
                    terms["advice"] = batch.advice.weight * (q - advised).square()
                yield Loss(r, name, terms, {"q": q, "target": target})

            # The actor's step (8; for students 18, 19), on the critic as it now is
            q_of = partial(role["critic"].network, role["critic"].online, obs, others)
            value, slope = self._slope(r, batch, q_of, current[r].detach())
            terms = self._actor_terms(r, batch, outputs[r], current[r], slope)
            yield Loss(r, "policy", terms, {"policy_q": value})

    def next_value(
        self, models: Models, role: int, next_obs: list[Features], next_actions: list[Tensor]
    ) -> Tensor:
        critic = models[role]["critic"]
        return critic.network(critic.target, next_obs, next_actions)

    def metrics(self, report: dict[str, Tensor], to_returns: Callable) -> dict[str, Tensor]:
        figures, loss = super().metrics(report, to_returns), -to_returns(report["policy_q"])
        return figures | {"policy_loss": loss, "total_loss": figures["qf_loss"] + loss}

    def propose(
        self, models: Models, role: int, teacher: slice, obs: list[Features], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        actor, critic = models[role]["policy"], models[role]["critic"]
        output = actor.network(actor.copy("average", teacher), obs[role])
        proposal = action = output.tanh()
        if options := self.team.roles[role].actions.choices:
            logits = choices.masked(output, obs[role].action_mask)
            proposal, action = choices.softmax(logits, options), choices.best(logits, options)
        value = critic.network(critic.copy("online", teacher), obs, actions, action)
        return proposal, critic.to_returns(value, teacher)

    def _action(self, role: int, output: Tensor, obs: Features, gumbel: Tensor | None) -> Tensor:
        """`tanh`, or a one-hot sample with the gradient of its Gumbel-softmax."""
        if gumbel is None:
            return obs.keep_alive(output.tanh())
        options = self.team.roles[role].actions.choices
        noisy = choices.masked(output, obs.action_mask) + gumbel
        soft = choices.softmax(noisy, options)
        return obs.keep_alive(choices.best(noisy.detach(), options) + soft - soft.detach())

    def _slope(self, role: int, batch: Batch, q_of: Callable, own: Tensor) -> tuple[Tensor, Tensor]:
        """Q of each agent's own action, and how that changes with the action."""
        options = self.team.roles[role].actions.choices
        if options and self.settings.compare_options:
            # The gradient at one option says little of another, so ask for another's value.
            scores = choices.masked(batch["other"] - 100 * own, batch.obs.action_mask)
            value, other = q_of(own), choices.best(scores, options)
            return value, batch.obs.keep_alive((q_of(other) - value) * other * (1 - own))
        value = q_of(own := own.requires_grad_())
        weights = batch.obs.keep_alive(torch.ones_like(value))
        return value, torch.autograd.grad(value, own, weights)[0]

    def _actor_terms(
        self, role: int, batch: Batch, output: Tensor, action: Tensor, slope: Tensor
    ) -> dict[str, Tensor]:
        """`slope` is ∂Q/∂a of each agent's own action."""
        if self.settings.normalize:
            # With slopes of unit size, β and the penalty mean the same in every task.
            over = (0, 1, 2) if self.settings.sharing == "policy" else (1, 2)
            slope = slope / (slope.square().mean(over, keepdim=True).sqrt() + 1e-20)
        terms = {"value": -(slope * action).sum(-1, keepdim=True)}
        if penalty := self.settings.action_penalty:
            terms["penalty"] = penalty * output.square().sum(-1, keepdim=True)
        if advice := batch.advice:
            if options := self.team.roles[role].actions.choices:  # Remark 1
                logits = choices.masked(output, batch.obs.action_mask)
                gap = choices.divergence(advice.action, logits, options)
            else:
                gap = (advice.action - action).square().sum(-1, keepdim=True)
            terms["advice"] = advice.weight * gap
        return terms
