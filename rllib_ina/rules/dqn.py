"""Q-learning for a team (Shi et al., 2022)."""

from torch import Tensor

from rllib_ina.nn import choices
from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Model
from rllib_ina.nn.networks import Network, PolicyNetwork
from rllib_ina.rules.rule import Batch, Nets, Rule
from rllib_ina.spec.settings import Scheduled

FRIENDLY_STAKE = 0.25  # above it, what is good for an agent has proved good for its teammates


class QLearning(Rule):
    value_network = "policy"

    def networks(self, role: int) -> dict[str, Network]:
        return {"policy": PolicyNetwork(self.team.roles[role], self.settings)}

    def learning_rates(self) -> dict[str, Scheduled]:
        return {"policy": self.settings.lr}

    def update(
        self, nets: Nets, batches: list[Batch], step_sizes: list[dict[str, Tensor]]
    ) -> list[dict[str, Tensor]]:
        reports = []
        for r, batch in enumerate(batches):
            net, options = nets[r]["policy"], self.team.roles[r].actions.choices
            next_q = net.network(net.target, batch.next_sight)
            judge = net.network(net.online, batch.next_sight) if self.settings.double_q else next_q
            next_value = choices.greedy_value(next_q, judge, batch.next_sight.legal, options)
            target = self.bootstrap(net, batch, next_value)
            all_q = net.network(net.learning, batch.sight)
            q = choices.value_of(all_q, batch.action, options)
            loss = self._error(net, batch, all_q, q, target).square()
            if batch.advice:
                scores = choices.only_legal(all_q, batch.sight.legal)
                gap = choices.divergence(batch.advice.action, scores, options)
                loss = loss + batch.advice.weight * gap
            net.descend(batch.sight.keep_present(loss), step_sizes[r]["policy"], self.reduce)
            reports.append({"q": q.detach(), "target": target})
        return reports

    def propose(
        self, nets: Nets, role: int, teacher: slice, sights: list[Features], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        net, sight = nets[role]["policy"], sights[role]
        options = self.team.roles[role].actions.choices
        q = net.network(net.copy("average", teacher), sight)
        value = choices.greedy_value(q, q, sight.legal, options)
        advised = choices.softmax(choices.only_legal(q, sight.legal), options)
        return advised, net.to_returns(value, teacher)

    def _error(self, net: Model, batch: Batch, all_q: Tensor, q: Tensor, target: Tensor) -> Tensor:
        error, sight = q - target, batch.sight
        if self.settings.team_values == "own":
            return error
        summed = sight.keep_present(error).mean(0, keepdim=True).expand_as(error)  # VDN
        if self.settings.team_values == "sum":
            return summed
        # Teammates that fall short of their best explain part of the reward, by a learned stake.
        best = choices.greedy_value(all_q, all_q, sight.legal, net.network.role.actions.choices)
        regret = sight.keep_present(q - best).detach()
        stake = net.learning["stake"][1]
        error = error + stake * (regret.sum(0, keepdim=True) - regret)
        if not net.network.shared:
            return error
        return error.lerp(summed, batch.shares_rewards * (stake > FRIENDLY_STAKE))
