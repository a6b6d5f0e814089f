"""Critics: each agent's value of the team's observations and actions.

Every critic reads its own agent first, so any copy can sit in any seat of its role. Passing `own`
replaces each agent's action in its own value only, as the policy gradient and advice both need.
"""

import torch
from torch import Tensor

from rllib_ina.nn.encoder import Encoder
from rllib_ina.nn.entities import Entities
from rllib_ina.nn.features import Features
from rllib_ina.nn.networks import Network
from rllib_ina.nn.stack import Layer, Layers, Weights, linear
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import AgentId, Team

ACTION = ("action",)


class Critic(Network):
    """The local critic, which sees its own agent alone."""

    def __init__(self, team: Team, index: int, architecture: Architecture) -> None:
        super().__init__(team.roles[index], architecture)
        self.team, self.index = team, index
        self.encode = Encoder(self.role, architecture)
        self.own_inputs = {ACTION: self.role.actions.width} | self.encode.outputs
        self.layers = self.encode.layers | self._trunk(self.own_inputs, 1)

    def __call__(
        self, w: Weights, sights: list[Features], actions: list[Tensor], own: Tensor | None = None
    ) -> Tensor:
        x = linear(self._inputs(w, sights, actions), w["hidden/0"])
        return self._finish(w, self._swap(w, self._identify(w, x), actions, own))

    def _inputs(self, w: Weights, sights: list[Features], actions: list[Tensor]) -> Tensor:
        return torch.cat([actions[self.index], self.encode(w, sights[self.index])], -1)

    def _swap(self, w: Weights, x: Tensor, actions: list[Tensor], own: Tensor | None) -> Tensor:
        """Correct the first layer's output for another own action: only these columns change."""
        if own is None:
            return x
        return x + (own - actions[self.index]) @ w["hidden/0"][0][:, : own.shape[-1]]


class DenseCritic(Critic):
    """MADDPG's critic: one input column for each feature and action of every agent."""

    def __init__(self, team: Team, index: int, architecture: Architecture) -> None:
        super().__init__(team, index, architecture)
        self._runs = [
            {ACTION: role.actions.width} | Encoder(role, architecture).plain for role in team.roles
        ]
        self._order = sorted(range(len(team.roles)), key=lambda role: role != index)
        self.layers = self.layers_for(None)

    def layers_for(self, agent: AgentId) -> Layers:
        """An agent's own copy knows the others by id; a shared or cloned one, by their place."""
        inputs = dict(self._runs[self.index])
        for index in self._order:
            role, runs = self.team.roles[index], self._runs[index]
            others: list[AgentId] = [other for other in role.agents if other != agent]
            if agent is None:
                others = list(range(len(role.agents) - (index == self.index)))
            inputs |= {(role.name, o, run): width for o in others for run, width in runs.items()}
        return self.encode.layers | self._trunk(inputs | self.own_inputs, 1)

    def _inputs(self, w: Weights, sights: list[Features], actions: list[Tensor]) -> Tensor:
        agents, batch, _ = actions[self.index].shape
        parts = []
        for index in self._order:
            sight = sights[index]
            each = sight.keep_present(torch.cat([actions[index], sight.vector], -1)).transpose(0, 1)
            if index == self.index:
                seats = each.index_select(1, _own_first(agents, each.device))
                parts.append(seats.view(batch, agents, -1).transpose(0, 1))
            else:
                parts.append(each.reshape(1, batch, -1).expand(agents, -1, -1))
        if (own := sights[self.index]).images:  # only its own: the others' would cost N² encodings
            parts.append(self.encode(w, own)[..., own.vector.shape[-1] :])
        return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


def _own_first(agents: int, device: torch.device) -> Tensor:
    """For each agent in turn: itself, and then the others in order."""
    place = torch.arange(agents, device=device)
    return torch.where(
        place == 0, place[:, None], place - (place <= place[:, None]).long()
    ).flatten()


class PooledCritic(Critic):
    """Encodes each agent with its action and pools the codes by role, so any team size fits."""

    def __init__(self, team: Team, index: int, architecture: Architecture) -> None:
        super().__init__(team, index, architecture)
        code = self.hiddens[0]
        self.strangers = {
            other: Encoder(role, architecture, prefix=f"role/{role.name}/")
            for other, role in enumerate(team.roles)
            if other != index
        }
        for other, encoder in self.strangers.items():
            inputs = {ACTION: team.roles[other].actions.width} | encoder.outputs
            self.layers |= encoder.layers | {encoder.prefix: Layer(inputs, code)}
        for other, role in enumerate(team.roles):
            gain = float(other == index)  # a role that comes later must add nothing at first
            self.layers[f"pool/{role.name}"] = Layer({0: code}, self.hiddens[1], gain)

    def __call__(
        self, w: Weights, sights: list[Features], actions: list[Tensor], own: Tensor | None = None
    ) -> Tensor:
        copies, terms = len(w["hidden/0"][0]), []
        for index, (sight, action) in enumerate(zip(sights, actions, strict=True)):
            x = self._first_layer(w, index, sight, action, copies)
            codes = sight.keep_present(self._activate(x))  # [copies, agents, batch, code]
            total = codes.sum(1)
            if index == self.index:
                code = _own_seats(codes)
                if own is not None:
                    changed = self._activate(self._swap(w, _own_seats(x), actions, own))
                    total, code = total - code + changed, changed
                terms.append(linear(code, w["hidden/1"]))
            count = len(action) if sight.present is None else sight.present.sum(0).clamp(min=1)
            terms.append(linear(total / count, w[f"pool/{self.team.roles[index].name}"]))
        return self._finish(w, sum(terms[1:], terms[0]), done=2)

    def _first_layer(
        self, w: Weights, index: int, sight: Features, action: Tensor, copies: int
    ) -> Tensor:
        """Every copy's view of every agent of one role: [copies, agents, batch, code]."""

        def for_all(x: Tensor) -> Tensor:
            return x.flatten(0, 1).expand(copies, *[-1] * (x.dim() - 1))

        encode = self.strangers.get(index, self.encode)
        sets = {name: Entities(*map(for_all, entities)) for name, entities in sight.sets.items()}
        images = {name: for_all(image) for name, image in sight.images.items()}
        features = encode(w, Features(for_all(sight.vector), sets, images, None, None))
        x = linear(torch.cat([for_all(action), features], -1), w[encode.prefix or "hidden/0"])
        x = x.unflatten(1, action.shape[:2])
        return self._identify(w, x) if index == self.index else x


def _own_seats(x: Tensor) -> Tensor:
    """From [copies, agents, ...], each agent as its own copy sees it."""
    return x.squeeze(0) if len(x) == 1 else x.diagonal().movedim(-1, 0)


def make_critic(team: Team, index: int, architecture: Architecture) -> Critic:
    if architecture.critic == "local":
        return Critic(team, index, architecture)
    kind = PooledCritic if architecture.networks == "pooled" else DenseCritic
    return kind(team, index, architecture)
