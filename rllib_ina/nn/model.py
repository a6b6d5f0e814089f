"""A stack of networks in training: its weights, targets, Adam's moments and value units."""

from collections.abc import Callable

import torch
from torch import Tensor

from rllib_ina.nn.networks import AGENT_BIAS, OUTPUT, Network
from rllib_ina.nn.options import QUERY
from rllib_ina.nn.stack import Weights, initial, views

WEIGHTS = ("online", "target", "average")
WEIGHT_LIKE = (*WEIGHTS, "first_moment", "second_moment")
VALUE_UNITS = ("value_shift", "value_scale")
Reduce = Callable[[Tensor], Tensor]
"""Averages a tensor over the learners."""


def fresh_tensors(network: Network, generator: torch.Generator, target: bool) -> dict[str, Tensor]:
    """The state of new networks. Every tensor has one row for each copy."""
    online = initial(network.layers, network.copies, generator)
    return {
        "online": online,
        **({"target": online.clone()} if target else {}),
        "first_moment": torch.zeros_like(online),
        "second_moment": torch.zeros_like(online),
        "age": torch.zeros(network.copies, 1, dtype=torch.float64),  # Adam steps taken
        "value_shift": torch.zeros(network.copies, 1, 1),
        "value_scale": torch.ones(network.copies, 1, 1),
    }


class Model:
    """Views on `tensors`, which every method changes in place.

    `learning` are the `online` weights as leaves that take gradients.
    """

    def __init__(self, network: Network, tensors: dict[str, Tensor]) -> None:
        self.network, self.tensors = network, tensors
        self.online = views(network.layers, tensors["online"])
        self.target = views(network.layers, tensors.get("target", tensors["online"]))
        self.learning: Weights = {
            name: (weight.detach().requires_grad_(), bias.detach().requires_grad_())
            for name, (weight, bias) in self.online.items()
        }
        self.leaves = [leaf for layer in self.learning.values() for leaf in layer]

    def copy(self, name: str, row: slice) -> Weights:
        """The weights of one copy, which can then run for every agent."""
        return views(self.network.layers, self.tensors[name][row])

    def soft_update(self, tau: float | Tensor) -> None:
        self.tensors["target"].lerp_(self.tensors["online"], tau)

    def to_returns(self, output: Tensor, copy: slice = slice(None)) -> Tensor:
        """From the network's own units to the environment's."""
        if not self.network.architecture.normalize:
            return output
        return output * self.tensors["value_scale"][copy] + self.tensors["value_shift"][copy]

    def from_returns(self, value: Tensor) -> Tensor:
        if not self.network.architecture.normalize:
            return value
        return (value - self.tensors["value_shift"]) / self.tensors["value_scale"]

    def change_units(self, shift: Tensor, scale: Tensor) -> None:
        """Adopt new value units, with the same values as before (Pop-Art, van Hasselt 2016)."""
        old_shift, old_scale = self.tensors["value_shift"], self.tensors["value_scale"]
        for name in self.tensors.keys() & WEIGHTS:
            layers = views(self.network.layers, self.tensors[name])
            for layer in layers.keys() & {OUTPUT, AGENT_BIAS, QUERY}:  # their sum is the value
                for part in layers[layer]:
                    part.mul_(old_scale / scale)
            layers[OUTPUT][1].add_((old_shift - shift) / scale)
        old_shift.copy_(shift)
        old_scale.copy_(scale)


Models = list[dict[str, Model]]
"""Each role's models by name. All roles have a "policy"."""
