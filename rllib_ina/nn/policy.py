"""The part of a team that acts: all that runners and deployed teams need."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rllib_ina.nn.distributions import Distribution, Exploration, greedy_scores
from rllib_ina.nn.features import preprocess
from rllib_ina.nn.networks import PolicyNetwork
from rllib_ina.nn.stack import Weights, row_width, views
from rllib_ina.spec.settings import MEMORY
from rllib_ina.spec.team import Arrays


class Policy:
    """A role's policy. It explores with the `online` weights and plays with their `average`.

    Each of its tensors has one row for each copy. Only a Q-network's value units mean anything.
    It plays its best action, unless its `temperature` is above 0: see `Trials`.
    """

    def __init__(
        self, network: PolicyNetwork, distribution: Distribution | None = None, device: str = "cpu"
    ) -> None:
        self.network, self.role, self.device = network, network.role, device
        self.distribution: Any = distribution  # a team that only plays has none
        copies, width = network.copies, row_width(network.layers)
        self.tensors = {
            "online": torch.zeros(copies, width, device=device),
            "average": torch.zeros(copies, width, device=device),
            "obs_units": torch.zeros(copies, 2, self.role.width, device=device),
            "value_shift": torch.zeros(copies, 1, 1, device=device),
            "value_scale": torch.ones(copies, 1, 1, device=device),
            "temperature": torch.zeros(copies, 1, 1, device=device),
        }
        self.random = np.random.default_rng(0)  # for the draws of play
        self.online = views(network.layers, self.tensors["online"])
        self.average = views(network.layers, self.tensors["average"])

    def arrays(self) -> Arrays:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.tensors.items()}

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self.tensors[name].copy_(torch.tensor(array))

    def outputs(
        self, w: Weights, obs_units: Tensor, columns: dict[str, Tensor], explore: bool = False
    ) -> Tensor:
        """For columns [agents, batch, numbers]: greedy scores, or the distribution's parameters.

        A recurrent policy's next state follows them.
        """
        features = preprocess(self.role, self.network.architecture, columns, obs_units)
        output, state = self.network.step(w, features)
        if explore:
            output = self.distribution.parameters(w, output, features.action_mask)
        else:
            output = greedy_scores(self.role.actions, output, features.action_mask)
        return output if state is None else torch.cat([output, state], -1)

    def with_memory(self, obs: Arrays) -> Arrays:
        """A recurrent policy that is given no state starts from zeros."""
        if "memory" in obs or not self.network.architecture.memory:
            return obs
        return obs | {"memory": np.zeros((*obs["obs"].shape[:2], MEMORY), np.float32)}

    def act(self, obs: Arrays, exploration: Exploration | None = None) -> Arrays:
        """The "action" [rows, agents, width] as networks see it, and the distribution's extras."""
        obs = self.with_memory(obs)
        columns = {
            name: torch.from_numpy(column.swapaxes(0, 1)).to(self.device)
            for name, column in obs.items()
            if name != "alive"
        }
        explore = exploration is not None
        weights = self.online if explore else self.average
        with torch.inference_mode():
            outputs = self.outputs(weights, self.tensors["obs_units"], columns, explore)
        return self.choose(outputs.cpu().numpy().swapaxes(0, 1), obs, exploration)

    def choose(self, outputs: np.ndarray, obs: Arrays, exploration: Exploration | None) -> Arrays:
        if not self.network.architecture.memory:
            return self._choose(outputs, obs, exploration)
        states = {"memory": obs["memory"], "next_memory": outputs[..., -MEMORY:]}
        return self._choose(outputs[..., :-MEMORY], obs, exploration) | states

    def _choose(self, outputs: np.ndarray, obs: Arrays, exploration: Exploration | None) -> Arrays:
        actions = self.role.actions
        if exploration is not None:
            drawn = self.distribution.sample(outputs, obs.get("action_mask"), exploration)
            if exploration.is_trial and (trials := exploration.is_trial(self.role.name)).any():
                drawn["action"][trials] = actions.best(outputs)[trials]
                return self.distribution.columns(outputs, drawn["action"])
            return drawn
        if not actions.choices:
            return {"action": outputs}
        if (temperature := self.tensors["temperature"][:, 0].cpu().numpy()).any():
            outputs = outputs + temperature * self.random.gumbel(size=outputs.shape)
        return {"action": actions.best(outputs)}


def act_together(
    policies: list[Policy], obs: list[Arrays], exploration: Exploration | None = None
) -> list[Arrays]:
    """Every role's actions for what it observes."""
    return [policy.act(own, exploration) for policy, own in zip(policies, obs, strict=False)]


def act_mixed(
    first: list[Policy], second: list[Policy], masks: list[np.ndarray], obs: list[Arrays]
) -> list[Arrays]:
    """Two teams' play, with the second's for the agents in each role's mask."""
    actions = []
    for one, other, mask, own in zip(first, second, masks, obs, strict=False):
        acted = (other if mask.all() else one).act(own)
        if mask.any() and not mask.all():
            acted = {k: np.where(mask[:, None], x, acted[k]) for k, x in other.act(own).items()}
        actions.append(acted)
    return actions
