"""Stacked weights: the networks of a role are the rows of one matrix.

A layer is a view on some columns, and one `baddbmm` runs it for every agent. Adam, the target
update, cloning and remapping each work on whole rows, whatever the network.
"""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

Labels = dict[Hashable, int]
"""An axis as runs of named entries, with their lengths. Growth matches the runs by name."""


class Layer(NamedTuple):
    inputs: Labels
    outputs: Labels
    gain: float = 1.0
    start: Callable[[torch.Generator], Tensor] | None = None  # gives its biases, if not at random

    @property
    def fan_in(self) -> int:
        return sum(self.inputs.values())

    @property
    def fan_out(self) -> int:
        return sum(self.outputs.values())


def units(count: int) -> Labels:
    """An axis whose entries have no meaning of their own, such as hidden units."""
    return {"units": count}


Layers = dict[str, Layer]
Weights = dict[str, tuple[Tensor, Tensor]]
"""Each layer's weight [copies, inputs, outputs] and bias [copies, 1, outputs]."""


def row_width(layers: Layers) -> int:
    return sum((layer.fan_in + 1) * layer.fan_out for layer in layers.values())


def views(layers: Layers, matrix: Tensor) -> Weights:
    weights, start = {}, 0
    for name, layer in layers.items():
        end = start + (layer.fan_in + 1) * layer.fan_out
        both = matrix[:, start:end].unflatten(1, (layer.fan_in + 1, layer.fan_out))
        weights[name], start = (both[:, :-1], both[:, -1:]), end
    return weights


def initial(layers: Layers, copies: int, generator: torch.Generator) -> Tensor:
    """Random rows, drawn as `torch.nn.Linear` draws its weights."""
    matrix = torch.empty(copies, row_width(layers)).uniform_(-1, 1, generator=generator)
    for layer, tensors in zip(layers.values(), views(layers, matrix).values(), strict=True):
        for tensor in tensors:
            tensor.mul_(layer.gain / math.sqrt(layer.fan_in or 1))
        for bias in tensors[1] if layer.start else ():
            bias.copy_(layer.start(generator))  # type: ignore[misc]
    return matrix


def linear(x: Tensor, layer: tuple[Tensor, Tensor]) -> Tensor:
    """Apply a layer to [agents, ..., inputs]. One copy serves all agents, or each has its own."""
    weight, bias = layer
    copies, inputs, outputs = weight.shape
    if x.dim() == 3 and copies == len(x):
        return torch.baddbmm(bias, x, weight)
    rows = x.reshape(copies, math.prod(x.shape[:-1]) // copies, inputs)
    return torch.baddbmm(bias, rows, weight).view(*x.shape[:-1], outputs)
