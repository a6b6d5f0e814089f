"""Stacked weights: the networks of a role are the rows of one matrix.

A layer is a view on some columns, and one `baddbmm` runs it for every agent. Adam, the target
update, cloning and widening each work on whole rows, whatever the network.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor


class Layer(NamedTuple):
    inputs: dict[Hashable, int]  # named runs of input columns; growth matches them by name
    outputs: int
    gain: float = 1.0

    @property
    def fan_in(self) -> int:
        return sum(self.inputs.values())


Layers = dict[str, Layer]
Weights = dict[str, tuple[Tensor, Tensor]]
"""Each layer's weight [copies, inputs, outputs] and bias [copies, 1, outputs]."""


def row_width(layers: Layers) -> int:
    return sum((layer.fan_in + 1) * layer.outputs for layer in layers.values())


def views(layers: Layers, matrix: Tensor) -> Weights:
    weights, start = {}, 0
    for name, layer in layers.items():
        end = start + (layer.fan_in + 1) * layer.outputs
        both = matrix[:, start:end].unflatten(1, (layer.fan_in + 1, layer.outputs))
        weights[name], start = (both[:, :-1], both[:, -1:]), end
    return weights


def initial(layers: Layers, copies: int, generator: torch.Generator) -> Tensor:
    """Random rows, drawn as `torch.nn.Linear` draws its weights."""
    matrix = torch.empty(copies, row_width(layers)).uniform_(-1, 1, generator=generator)
    for layer, tensors in zip(layers.values(), views(layers, matrix).values(), strict=True):
        for tensor in tensors:
            tensor.mul_(layer.gain / math.sqrt(layer.fan_in or 1))
    return matrix


def widen(row: Tensor, old: Layers, new: Layers, fresh: Tensor) -> Tensor:
    """Lay `row` [1, width] out for `new` layers. Outputs stay the same, since new inputs get zeros.

    A layer that `old` lacks feeds only new inputs, and keeps its values from `fresh`.
    """
    result = fresh.clone()
    before = views(old, row)
    for name, (weight, bias) in views(new, result).items():
        if name not in old:
            continue
        runs = before[name][0].split(list(old[name].inputs.values()), 1)
        known = dict(zip(old[name].inputs, runs, strict=True))
        weight.zero_()
        bias.copy_(before[name][1])
        targets = weight.split(list(new[name].inputs.values()), 1)
        for label, target in zip(new[name].inputs, targets, strict=True):
            if label in known:
                kept = min(target.shape[1], known[label].shape[1])
                target[:, :kept] = known[label][:, :kept]
    return result


def linear(x: Tensor, layer: tuple[Tensor, Tensor]) -> Tensor:
    """Apply a layer to [agents, ..., inputs]. One copy serves all agents, or each has its own."""
    weight, bias = layer
    copies, inputs, outputs = weight.shape
    if x.dim() == 3 and copies == len(x):
        return torch.baddbmm(bias, x, weight)
    rows = x.reshape(copies, math.prod(x.shape[:-1]) // copies, inputs)
    return torch.baddbmm(bias, rows, weight).view(*x.shape[:-1], outputs)
