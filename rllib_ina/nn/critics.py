"""Critics: each agent's value of the team's observations, and of its actions if they are given.

Every critic reads its own agent first, so any copy can stand for any agent of its role. Passing
`own` replaces each agent's action in its own value only, as the policy gradient and advice need.
`obs` has the features of each role, and then those of the environment's state if the team has one.
"""

import torch
from torch import Tensor

from rllib_ina.nn.encoder import Encoder
from rllib_ina.nn.entities import Entities
from rllib_ina.nn.features import Features
from rllib_ina.nn.networks import Network
from rllib_ina.nn.options import EntityOptions
from rllib_ina.nn.stack import Labels, Layer, Layers, Weights, linear, units
from rllib_ina.spec.settings import MEMORY, CriticSettings
from rllib_ina.spec.team import AgentId, Role, Team

ACTION = ("action",)
Actions = list[Tensor] | None


class Critic(Network):
    """The local critic, which sees its own agent alone. It is Q if it `reads_actions`, else V."""

    def __init__(
        self, team: Team, index: int, settings: CriticSettings, reads_actions: bool
    ) -> None:
        super().__init__(team.roles[index], settings)
        self.team, self.index, self.reads_actions = team, index, reads_actions
        self.options = {role.name: EntityOptions.of(role, settings) for role in team.roles}
        self.encode = Encoder(self.role, settings)
        self.encode_state = team.state and Encoder(team.state, settings, prefix="state/")
        recalled: Labels = {("memory",): MEMORY} if settings.memory else {}  # the actor's
        self.own_inputs = self._action_of(self.role) | self.encode.outputs | recalled
        self.layers = self._layers(self.own_inputs)

    def __call__(
        self, w: Weights, obs: list[Features], actions: Actions = None, own: Tensor | None = None
    ) -> Tensor:
        actions, own = self._described(obs, actions, own)
        x = self._identify(w, linear(self._inputs(w, obs, actions), w["hidden/0"]))
        if self.encode_state:
            x = x + self._state_code(w, obs[-1])
        return self._finish(w, self._swap(w, x, actions, own))

    def _action_of(self, role: Role) -> Labels:
        options = self.options[role.name]
        labels: Labels = options.action_labels if options else {ACTION: role.actions.width}
        return labels if self.reads_actions else {}

    def _described(
        self, obs: list[Features], actions: Actions, own: Tensor | None
    ) -> tuple[Actions, Tensor | None]:
        options = list(self.options.values())
        if actions is None or not any(options):
            return actions, own

        def described(role: int, action: Tensor) -> Tensor:
            return x.described(obs[role], action) if (x := options[role]) else action

        own = None if own is None else described(self.index, own)
        return [described(role, action) for role, action in enumerate(actions)], own

    def _layers(self, inputs: Labels) -> Layers:
        # V starts at exactly 0, so that the first advantages are made of rewards alone.
        layers = self.encode.layers | self._trunk(inputs, {"value": 1}, 0.1 * self.reads_actions)
        if encoder := self.encode_state:
            layers |= encoder.layers | {"state": Layer(encoder.outputs, units(self.hiddens[0]))}
        return layers

    def _inputs(self, w: Weights, obs: list[Features], actions: Actions) -> Tensor:
        return _with_action(_of(actions, self.index), self._own_code(w, obs[self.index]))

    def _own_code(self, w: Weights, own: Features) -> Tensor:
        code = self.encode(w, own)
        return code if own.memory is None else torch.cat([code, own.memory], -1)

    def _state_code(self, w: Weights, state: Features) -> Tensor:
        """Each copy's code of the state: [copies, batch, code]."""
        assert self.encode_state
        copies = len(w["state"][0])
        return linear(self.encode_state(w, _for_copies(state, copies)), w["state"])

    def _swap(self, w: Weights, x: Tensor, actions: Actions, own: Tensor | None) -> Tensor:
        """Correct the first layer's output for another own action: only these columns change."""
        if own is None or actions is None:
            return x
        return x + (own - actions[self.index]) @ w["hidden/0"][0][:, : own.shape[-1]]


class DenseCritic(Critic):
    """MADDPG's critic: one input column for each feature and action of every agent."""

    def __init__(
        self, team: Team, index: int, settings: CriticSettings, reads_actions: bool
    ) -> None:
        super().__init__(team, index, settings, reads_actions)
        self._runs = [self._action_of(role) | Encoder(role, settings).plain for role in team.roles]
        self._order = sorted(range(len(team.roles)), key=lambda role: role != index)
        self.layers = self.layers_for(None)

    def layers_for(self, agent: AgentId) -> Layers:
        """An agent's own copy knows the others by id; a shared or cloned one, by their index."""
        inputs = dict(self._runs[self.index])
        for index in self._order:
            role, runs = self.team.roles[index], self._runs[index]
            others: list[AgentId] = [other for other in role.agents if other != agent]
            if agent is None:
                others = list(range(len(role.agents) - (index == self.index)))
            inputs |= {(role.name, o, run): width for o in others for run, width in runs.items()}
        return self._layers(inputs | self.own_inputs)

    def _inputs(self, w: Weights, obs: list[Features], actions: Actions) -> Tensor:
        agents, batch, _ = obs[self.index].vector.shape
        parts = []
        for index in self._order:
            each = _with_action(_of(actions, index), obs[index].vector)
            each = obs[index].keep_alive(each).transpose(0, 1)
            if index == self.index:
                ordered = each.index_select(1, _own_first(agents, each.device))
                parts.append(ordered.view(batch, agents, agents * each.shape[2]).transpose(0, 1))
            else:
                parts.append(each.flatten(1).expand(agents, -1, -1))
        own = obs[self.index]
        if own.images or own.raw or self.architecture.memory:  # the others' would cost N² encodings
            parts.append(self._own_code(w, own)[..., own.vector.shape[-1] :])
        return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


class PooledCritic(Critic):
    """Encodes each agent with its action and pools the codes by role, so any team size fits."""

    def __init__(
        self, team: Team, index: int, settings: CriticSettings, reads_actions: bool
    ) -> None:
        super().__init__(team, index, settings, reads_actions)
        code, pooled = units(self.hiddens[0]), units(self.hiddens[1])
        self.other_roles = {
            other: Encoder(role, settings, prefix=f"role/{role.name}/")
            for other, role in enumerate(team.roles)
            if other != index
        }
        for other, encoder in self.other_roles.items():
            inputs = self._action_of(team.roles[other]) | encoder.outputs
            self.layers |= encoder.layers | {encoder.prefix: Layer(inputs, code)}
        for other, role in enumerate(team.roles):
            gain = float(other == index)  # a role that comes later must add nothing at first
            self.layers[f"pool/{role.name}"] = Layer(code, pooled, gain)

    def __call__(
        self, w: Weights, obs: list[Features], actions: Actions = None, own: Tensor | None = None
    ) -> Tensor:
        terms, (actions, own) = [], self._described(obs, actions, own)
        for index, (role, features) in enumerate(zip(self.team.roles, obs, strict=False)):
            x = self._first_layer(w, index, features, _of(actions, index))
            if self.encode_state and index == self.index:
                x = x + self._state_code(w, obs[-1]).unsqueeze(1)
            codes = features.keep_alive(self._activate(x))  # [copies, agents, batch, code]
            total = codes.sum(1)
            if index == self.index:
                code = _own_view(codes)
                if own is not None:
                    changed = self._activate(self._swap(w, _own_view(x), actions, own))
                    total, code = total - code + changed, changed
                terms.append(linear(code, w["hidden/1"]))
            alive = features.alive
            count = len(role.agents) if alive is None else alive.sum(0).clamp(min=1)
            terms.append(linear(total / count, w[f"pool/{role.name}"]))
        return self._finish(w, sum(terms[1:], terms[0]), done=2)

    def _first_layer(
        self, w: Weights, index: int, features: Features, action: Tensor | None
    ) -> Tensor:
        """Every copy's view of every agent of one role: [copies, agents, batch, code]."""
        copies, encode = len(w["hidden/0"][0]), self.other_roles.get(index)
        x = (encode or self._own_code)(w, _for_copies(features, copies))
        x = _with_action(None if action is None else _for_each(action, copies), x)
        x = linear(x, w[encode.prefix if encode else "hidden/0"]).unflatten(
            1, features.vector.shape[:2]
        )
        return self._identify(w, x) if index == self.index else x


def make_critic(team: Team, index: int, settings: CriticSettings, reads_actions: bool) -> Critic:
    central = PooledCritic if settings.networks == "pooled" else DenseCritic
    kind = Critic if settings.critic == "local" else central
    return kind(team, index, settings, reads_actions)


def _of(actions: Actions, role: int) -> Tensor | None:
    return None if actions is None else actions[role]


def _with_action(action: Tensor | None, x: Tensor) -> Tensor:
    return x if action is None else torch.cat([action, x], -1)


def _for_each(x: Tensor, copies: int) -> Tensor:
    """From [agents, batch, ...] to [copies, agents × batch, ...], with no copying."""
    return x.flatten(0, 1).expand(copies, *[-1] * (x.dim() - 1))


def _for_copies(features: Features, copies: int) -> Features:
    sets = {
        name: Entities(_for_each(inputs, copies), None if real is None else _for_each(real, copies))
        for name, (inputs, real) in features.sets.items()
    }
    images = {name: _for_each(image, copies) for name, image in features.images.items()}
    raw = {name: _for_each(block, copies) for name, block in features.raw.items()}
    memory = None if features.memory is None else _for_each(features.memory, copies)
    return Features(_for_each(features.vector, copies), sets, images, None, None, raw, memory)


def _own_first(agents: int, device: torch.device) -> Tensor:
    """For each agent in turn: itself, and then the others in order."""
    index = torch.arange(agents, device=device)
    others = index - (index <= index[:, None]).long()
    return torch.where(index == 0, index[:, None], others).flatten()


def _own_view(x: Tensor) -> Tensor:
    """From [copies, agents, ...], each agent as its own copy sees it."""
    return x.squeeze(0) if len(x) == 1 else x.diagonal().movedim(-1, 0)
