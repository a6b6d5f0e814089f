"""MADDPG's update, with MADDPG-INA's advice. Equation numbers are those of Liu et al. (2022)."""

import torch
from torch import Tensor

from rllib_ina.nn import choices
from rllib_ina.nn.critics import make_critic
from rllib_ina.nn.features import Features
from rllib_ina.nn.networks import Network, PolicyNetwork
from rllib_ina.rules.rule import Batch, Nets, Rule
from rllib_ina.spec.settings import Scheduled


class ActorCritic(Rule):
    value_network = "critic"

    def networks(self, role: int) -> dict[str, Network]:
        return {
            "policy": PolicyNetwork(self.team.roles[role], self.settings),
            "critic": make_critic(self.team, role, self.settings),
        }

    def learning_rates(self) -> dict[str, Scheduled]:
        return {"policy": self.settings.actor_lr, "critic": self.settings.critic_lr}

    def update(
        self, nets: Nets, batches: list[Batch], step_sizes: list[dict[str, Tensor]]
    ) -> list[dict[str, Tensor]]:
        roles = range(len(batches))
        sights = [batch.sight for batch in batches]
        next_sights = [batch.next_sight for batch in batches]
        replayed = [batch.action for batch in batches]
        actors = [net["policy"] for net in nets]

        outputs, current, next_actions = [], [], []
        for r, actor, batch in zip(roles, actors, batches, strict=True):
            noise = (None, None) if batch.gumbel is None else batch.gumbel.chunk(2, -1)
            outputs.append(actor.network(actor.learning, batch.sight))
            current.append(self._action(r, outputs[r], batch.sight, noise[0]))
            next_output = actor.network(actor.target, batch.next_sight)
            next_actions.append(self._action(r, next_output, batch.next_sight, noise[1]))
        others = replayed
        if self.settings.teammate_actions == "current":
            others = [action.detach() for action in current]

        reports = []
        for r, actor, batch in zip(roles, actors, batches, strict=True):
            critic = nets[r]["critic"]

            # The critic's step (9, 10; for students 21, 22)
            next_q = critic.network(critic.target, next_sights, next_actions)
            target = self.bootstrap(critic, batch, next_q)
            q = critic.network(critic.learning, sights, replayed)
            loss = (q - target).square()
            if batch.advice and self.settings.advise_values:
                advised = critic.from_returns(batch.advice.value)
                loss = loss + batch.advice.weight * (q - advised).square()
            critic.descend(batch.sight.keep_present(loss), step_sizes[r]["critic"], self.reduce)

            # The actor's step (8; for students 18, 19), on the critic as it now is
            own = current[r].detach().requires_grad_()
            value = critic.network(critic.online, sights, others, own)
            loss = self._actor_loss(r, batch, outputs[r], current[r], _slope(value, own, batch))
            actor.descend(batch.sight.keep_present(loss), step_sizes[r]["policy"], self.reduce)

            reports.append({"q": q.detach(), "target": target, "policy_q": value.detach()})
        return reports

    def propose(
        self, nets: Nets, role: int, teacher: slice, sights: list[Features], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        actor, critic = nets[role]["policy"], nets[role]["critic"]
        output = actor.network(actor.copy("average", teacher), sights[role])
        proposal = action = output.tanh()
        if options := self.team.roles[role].actions.choices:
            logits = choices.only_legal(output, sights[role].legal)
            proposal, action = choices.softmax(logits, options), choices.best(logits, options)
        value = critic.network(critic.copy("online", teacher), sights, actions, action)
        return proposal, critic.to_returns(value, teacher)

    def _action(self, role: int, output: Tensor, sight: Features, gumbel: Tensor | None) -> Tensor:
        """`tanh`, or a one-hot sample with the gradient of its Gumbel-softmax."""
        if gumbel is None:
            return sight.keep_present(output.tanh())
        options = self.team.roles[role].actions.choices
        noisy = choices.only_legal(output, sight.legal) + gumbel
        soft = choices.softmax(noisy, options)
        return sight.keep_present(choices.best(noisy.detach(), options) + soft - soft.detach())

    def _actor_loss(
        self, role: int, batch: Batch, output: Tensor, action: Tensor, slope: Tensor
    ) -> Tensor:
        if self.settings.normalize:
            # With slopes of unit size, β and the penalty mean the same in every task.
            over = (0, 1, 2) if self.settings.sharing == "policy" else (1, 2)
            slope = slope / (slope.square().mean(over, keepdim=True).sqrt() + 1e-20)
        loss = -(slope * action)
        if self.settings.action_penalty:
            loss = loss + self.settings.action_penalty * output.square()
        if not batch.advice:
            return loss.sum(-1, keepdim=True)
        if options := self.team.roles[role].actions.choices:  # Remark 1
            logits = choices.only_legal(output, batch.sight.legal)
            gap = choices.divergence(batch.advice.action, logits, options)
        else:
            gap = (batch.advice.action - action).square().sum(-1, keepdim=True)
        return loss.sum(-1, keepdim=True) + batch.advice.weight * gap


def _slope(value: Tensor, action: Tensor, batch: Batch) -> Tensor:
    """∂Q/∂a of each agent's own action."""
    return torch.autograd.grad(value, action, batch.sight.keep_present(torch.ones_like(value)))[0]
