"""Q-learning for a team (Shi et al., 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from rllib_ina.data.returns import Horizon
from rllib_ina.errors import InputError
from rllib_ina.nn import choices
from rllib_ina.nn.distributions import Distribution, EpsilonSoftmax
from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Model, Models
from rllib_ina.nn.networks import PolicyNetwork
from rllib_ina.nn.stack import Layer, units
from rllib_ina.rules.off_policy import OffPolicyRule, ReplaySettings, n_step_target
from rllib_ina.rules.rule import Batch, Loss, Progress
from rllib_ina.spec.ranges import FLAG, RATE, number, one_of, optional, scheduled
from rllib_ina.spec.settings import Scheduled, setting, value_at
from rllib_ina.spec.team import Role

COUPLING = "coupling"  # how much of its teammates' advantage shows in an agent's own reward
COOPERATIVE = 0.25  # above this coupling, agents with a common reward sum their values
FIRST_EPSILON, GROWN_EPSILON, LAST_EPSILON = 1.0, 0.3, 0.05
MOST_ALPHA = 0.7  # of advantage learning
EPSILON_STEPS = 30_000  # over which it falls, unless half the stage is less


@dataclass(frozen=True)
class DQNSettings(ReplaySettings):
    fcnet_hiddens: tuple[int, ...] = (128, 128)
    tau: float = 0.02
    policy_averaging: float = 0.002
    train_batch_size_per_learner: int = 64
    training_intensity: float = 6.4

    lr: Scheduled = setting(2e-3, RATE, "The learning rate.")
    epsilon: Any = setting(
        "auto",
        optional(scheduled(number(0, 1)), "auto"),
        "The chance of a random action. Auto falls early in each stage.",
    )
    epsilon_unit: str = setting(
        "env_steps", one_of("env_steps", "episodes"), "What the schedule of epsilon counts."
    )
    temperature: float = setting(
        0.05, number(0), "Of the softmax that explores, in units of the values' deviation."
    )
    advantage_learning: Any = setting(
        "auto",
        optional(number(0, 0.99), "auto"),
        "The share of an action's gap to the best that its target loses. Auto follows gamma.",
    )
    double_q: bool = setting(True, FLAG, "Whether the online network picks the target's action.")
    team_values: str = setting(
        "auto",
        one_of("own", "sum", "auto"),
        "Whether agents learn their own values, or a sum (VDN). Auto learns which fits.",
        "structure",
    )

    def check(self) -> None:
        super().check()
        if (self.epsilon, self.epsilon_unit) == ("auto", "episodes"):
            raise InputError('epsilon_unit="episodes" needs a schedule of your own in epsilon.')
        self.check_advice(self.lr, DQNRule.HORIZON.gamma if self.gamma is None else self.gamma)


class DQNRule(OffPolicyRule):
    NAME = "dqn"
    SETTINGS = DQNSettings
    HORIZON = Horizon(gamma=0.9, n_step=1)
    VALUE_NETWORKS = ("policy",)

    def check_team(self) -> None:
        for role in self.team.roles:
            if not role.actions.choices:
                raise InputError(
                    f"Team DQN needs discrete actions, and {role.agents[0]!r} has "
                    f"{role.action_space}. Use MADDPG-INA or MAPPO (--algo maddpg-ina or mappo)."
                )

    def distribution(self, role: Role) -> Distribution:
        return EpsilonSoftmax(role.actions, self.settings.temperature)

    def exploration(self, progress: Progress, episodes: int) -> float:
        if self.settings.epsilon == "auto":
            first = GROWN_EPSILON if progress.has_inherited else FIRST_EPSILON
            steps = min(EPSILON_STEPS, progress.stage_length / 2 or EPSILON_STEPS)
            return value_at([(0, first), (steps, LAST_EPSILON)], progress.stage_steps)
        by_episodes = self.settings.epsilon_unit == "episodes"
        return value_at(self.settings.epsilon, episodes if by_episodes else progress.env_steps)

    def policy_network(self, role: Role) -> PolicyNetwork:
        extra = {COUPLING: Layer({}, units(1), gain=0)}
        return PolicyNetwork(
            role, self.settings, extra if self.settings.team_values == "auto" else {}
        )

    def learning_rates(self, progress: Progress, updates: Tensor) -> dict[str, Any]:
        return {"policy": value_at(self.settings.lr, progress.env_steps)}

    def losses(self, models: Models, batches: list[Batch]) -> Iterator[Loss]:
        for r, batch in enumerate(batches):
            model, options = models[r]["policy"], self.team.roles[r].actions.choices
            next_q = model.network(model.target, batch.next_obs)
            judge = (
                model.network(model.online, batch.next_obs) if self.settings.double_q else next_q
            )
            next_value = choices.greedy_value(next_q, judge, batch.next_obs.action_mask, options)
            target = n_step_target(model, batch, next_value)
            all_q = model.network(model.learning, batch.obs)
            q = choices.value_of(all_q, batch["action"], options)
            terms = {"td": self._error(model, batch, all_q, q, target).square()}
            if advice := batch.advice:
                scores = choices.masked(all_q, batch.obs.action_mask)
                terms["advice"] = advice.weight * choices.divergence(advice.action, scores, options)
            yield Loss(r, "policy", terms, {"q": q, "target": target})

    def propose(
        self, models: Models, role: int, teacher: slice, obs: list[Features], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        model, mask = models[role]["policy"], obs[role].action_mask
        options = self.team.roles[role].actions.choices
        q = model.network(model.copy("average", teacher), obs[role])
        value = choices.greedy_value(q, q, mask, options)
        return choices.softmax(choices.masked(q, mask), options), model.to_returns(value, teacher)

    def _error(
        self, model: Model, batch: Batch, all_q: Tensor, q: Tensor, target: Tensor
    ) -> Tensor:
        obs, alpha = batch.obs, self.settings.advantage_learning
        if self.settings.team_values == "own" and not alpha:
            return q - target
        if alpha == "auto":  # a step's delay costs 1 − γ, so widen gaps to those of the least γ
            alpha = (1 - (1 - batch["gamma"]) / (1 - self.HORIZON.gamma)).clamp(0, MOST_ALPHA)
        best = choices.greedy_value(
            all_q, all_q, obs.action_mask, model.network.role.actions.choices
        )
        advantage = obs.keep_alive(q - best).detach()
        # Gaps widen by 1 / (1 − α), so that noise hides fewer of them (Bellemare et al., 2016).
        error = q - target - alpha * advantage
        if self.settings.team_values == "own":
            return error
        summed = obs.keep_alive(error).mean(0, keepdim=True).expand_as(error)  # VDN
        if self.settings.team_values == "sum":
            return summed
        # Teammates that fall short of their best explain part of the reward.
        coupling, advantage = model.learning[COUPLING][1], (1 - alpha) * advantage
        error = error + coupling * (advantage.sum(0, keepdim=True) - advantage)
        if not model.network.shared:
            return error
        return error.lerp(summed, batch["shares_rewards"] * (coupling > COOPERATIVE))
