"""The part of a team that acts: all that runners and deployed teams need."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from rllib_ina.nn.choices import only_legal
from rllib_ina.nn.features import look
from rllib_ina.nn.networks import PolicyNetwork
from rllib_ina.nn.stack import Weights, row_width, views
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import Arrays, Role


@dataclass(frozen=True)
class Exploration:
    """`amount` is the deviation of an actor's noise, or Q-learning's ε."""

    amount: float
    random: np.random.Generator = field(compare=False)


class RolePolicy:
    """A role's policy. It explores with the `online` weights and plays with their `average`."""

    def __init__(self, role: Role, architecture: Architecture, device: str = "cpu") -> None:
        self.role, self.architecture, self.device = role, architecture, device
        self.network = PolicyNetwork(role, architecture)
        shape = (self.network.copies, row_width(self.network.layers))
        self.tensors = {
            "online": torch.zeros(shape, device=device),
            "average": torch.zeros(shape, device=device),
            "standard": torch.zeros(2, role.width, device=device),
        }
        self.online = views(self.network.layers, self.tensors["online"])
        self.average = views(self.network.layers, self.tensors["average"])

    def load(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            self.tensors[name].copy_(tensor)

    def scores(self, seen: dict[str, Tensor], explore: bool = False) -> Tensor:
        """For columns [agents, batch, numbers]: actions in [-1, 1], or a score for each option."""
        weights = self.online if explore else self.average
        return self.scores_under(weights, self.tensors["standard"], seen)

    def scores_under(self, weights: Weights, standard: Tensor, seen: dict[str, Tensor]) -> Tensor:
        sight = look(self.role, self.architecture, seen, standard)
        out = self.network(weights, sight)
        return only_legal(out, sight.legal) if self.role.actions.choices else out.tanh()

    def act(self, seen: Arrays, exploration: Exploration | None = None) -> np.ndarray:
        """Actions [rows, agents, width] as networks see them."""
        tensors = {
            name: torch.from_numpy(column.swapaxes(0, 1)).to(self.device)
            for name, column in seen.items()
            if name != "present"
        }
        with torch.inference_mode():
            scores = self.scores(tensors, exploration is not None).cpu().numpy().swapaxes(0, 1)
        return self.choose(scores, seen, exploration)

    def choose(
        self, scores: np.ndarray, seen: Arrays, exploration: Exploration | None
    ) -> np.ndarray:
        if exploration is not None:
            scores = self.explore(scores, seen.get("legal", 1), exploration)
        return self.role.actions.best(scores) if self.role.actions.choices else scores

    def explore(self, scores: np.ndarray, legal: np.ndarray | int, how: Exploration) -> np.ndarray:
        if not self.role.actions.choices:
            noisy = scores + how.amount * how.random.standard_normal(scores.shape, np.float32)
            return np.minimum(np.maximum(noisy, -1), 1)
        if self.architecture.rule == "actor_critic":
            scores = scores + how.random.gumbel(size=scores.shape)
        at_random = how.random.random((*scores.shape[:-1], 1)) < how.amount
        return np.where(at_random, how.random.random(scores.shape) + legal, scores)


def act_together(
    policies: list[RolePolicy], seen: list[Arrays], exploration: Exploration | None = None
) -> list[np.ndarray]:
    """Every role's actions for what it sees."""
    return [policy.act(own, exploration) for policy, own in zip(policies, seen, strict=True)]
