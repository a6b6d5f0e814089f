"""A stack of networks in training: its weights, targets, Adam's moments and value units."""

from collections.abc import Callable

import torch
from torch import Tensor

from rllib_ina.nn.networks import OUTPUT, Network
from rllib_ina.nn.stack import Weights, initial, views
from rllib_ina.spec.settings import Settings

ADAM_EPSILON = 1e-8
WEIGHT_LIKE = ("online", "target", "average", "first_moment", "second_moment")
Reduce = Callable[[Tensor], Tensor]


def fresh_tensors(network: Network, generator: torch.Generator) -> dict[str, Tensor]:
    """The state of new networks. Every tensor has one row for each copy."""
    online = initial(network.layers, network.copies, generator)
    return {
        "online": online,
        "target": online.clone(),
        "first_moment": torch.zeros_like(online),
        "second_moment": torch.zeros_like(online),
        "age": torch.zeros(network.copies, 1, dtype=torch.float64),  # Adam steps taken
        "value_shift": torch.zeros(network.copies, 1, 1),
        "value_scale": torch.ones(network.copies, 1, 1),
    }


class Model:
    """Views on `tensors`, which every method changes in place."""

    def __init__(self, network: Network, settings: Settings, tensors: dict[str, Tensor]) -> None:
        self.network, self.settings, self.tensors = network, settings, tensors
        self.online = views(network.layers, tensors["online"])
        self.target = views(network.layers, tensors["target"])
        self.learning: Weights = {
            name: (weight.detach().requires_grad_(), bias.detach().requires_grad_())
            for name, (weight, bias) in self.online.items()
        }
        self._leaves = [leaf for layer in self.learning.values() for leaf in layer]

    def copy(self, name: str, row: slice) -> Weights:
        """The weights of one copy, which can then run in every seat."""
        return views(self.network.layers, self.tensors[name][row])

    def step_sizes(self, rates: Tensor, updates: int) -> Tensor:
        """Adam's bias-corrected steps [updates, copies, 1] for `rates`; 0 leaves a copy alone."""
        beta1, beta2 = self.settings.adam_betas
        age = self.tensors["age"]
        ages = age + (rates > 0).expand(updates, *age.shape).cumsum(0)
        age.copy_(ages[-1])
        ages = ages.clamp(min=1)
        return (rates * (1 - beta2**ages).sqrt() / (1 - beta1**ages)).float()

    def descend(self, losses: Tensor, step_size: Tensor, reduce: Reduce | None) -> None:
        """One Adam step, in which each copy lowers the mean of its own rows of `losses`."""
        copies = self.network.copies
        share = losses.new_full((), copies / losses.numel()).expand_as(losses)
        parts = torch.autograd.grad(losses, self._leaves, share, materialize_grads=True)
        gradient = torch.cat([part.flatten(1) for part in parts], 1)
        if reduce:
            gradient = reduce(gradient)
        if limit := self.settings.grad_clip:
            gradient = gradient * (limit / gradient.norm(dim=1, keepdim=True)).clamp(max=1)
        beta1, beta2 = self.settings.adam_betas
        first = self.tensors["first_moment"].lerp_(gradient, 1 - beta1)
        second = self.tensors["second_moment"].lerp_(gradient.square_(), 1 - beta2)
        direction = second.add(ADAM_EPSILON**2).rsqrt_().mul_(first)  # sqrt is slow near zero
        self.tensors["online"].addcmul_(direction, step_size, value=-1)

    def follow(self) -> None:
        """The soft target update."""
        self.tensors["target"].lerp_(self.tensors["online"], self.settings.tau)

    def to_returns(self, output: Tensor, copy: slice = slice(None)) -> Tensor:
        """From the network's own units to the environment's."""
        if not self.settings.normalize:
            return output
        return output * self.tensors["value_scale"][copy] + self.tensors["value_shift"][copy]

    def from_returns(self, value: Tensor) -> Tensor:
        if not self.settings.normalize:
            return value
        return (value - self.tensors["value_shift"]) / self.tensors["value_scale"]

    def change_units(self, shift: Tensor, scale: Tensor) -> None:
        """Adopt new value units, with the same values as before (Pop-Art, van Hasselt 2016)."""
        old_shift, old_scale = self.tensors["value_shift"], self.tensors["value_scale"]
        for name in ("online", "target", "average"):
            if name in self.tensors:
                weight, bias = views(self.network.layers, self.tensors[name])[OUTPUT]
                weight.mul_(old_scale / scale)
                bias.mul_(old_scale / scale).add_((old_shift - shift) / scale)
        old_shift.copy_(shift)
        old_scale.copy_(scale)
