"""What an update rule is given, and what it must provide."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Model, Reduce
from rllib_ina.nn.networks import Network
from rllib_ina.spec.settings import Scheduled, Settings
from rllib_ina.spec.team import Team

Nets = list[dict[str, Model]]
"""Each role's networks by name. All roles have a "policy"."""


class Advice(NamedTuple):
    action: Tensor  # an action, or a distribution over actions
    value: Tensor
    weight: Tensor  # [agents, 1, 1]: β for students, 0 for teachers


class Batch(NamedTuple):
    """One role's part of a batch of transitions. Tensors are [agents, batch, numbers]."""

    sight: Features
    action: Tensor
    reward: Tensor  # summed over up to n steps
    discount: Tensor  # of the value of `next_sight`; 0 after termination
    next_sight: Features
    advice: Advice | None
    shares_rewards: Tensor  # 1 if the role's rewards move together, else 0
    gumbel: Tensor | None  # noise for two samples of a discrete actor's action


class Rule(ABC):
    """An update rule. It holds no state, so that the whole update can be traced."""

    value_network: str  # which of a role's networks estimates returns

    def __init__(self, team: Team, settings: Settings, reduce: Reduce | None = None) -> None:
        self.team, self.settings, self.reduce = team, settings, reduce

    @abstractmethod
    def networks(self, role: int) -> dict[str, Network]: ...

    @abstractmethod
    def learning_rates(self) -> dict[str, Scheduled]: ...

    @abstractmethod
    def update(
        self, nets: Nets, batches: list[Batch], step_sizes: list[dict[str, Tensor]]
    ) -> list[dict[str, Tensor]]:
        """Step every network once. Returns each role's "q" and "target" in its value units."""

    @abstractmethod
    def propose(
        self, nets: Nets, role: int, teacher: slice, sights: list[Features], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """What one teacher would do in each seat of its role, and the return that it expects."""

    @staticmethod
    def bootstrap(net: Model, batch: Batch, next_output: Tensor) -> Tensor:
        """The n-step target, in the network's own units."""
        target = torch.addcmul(batch.reward, batch.discount, net.to_returns(next_output))
        return net.from_returns(target)
