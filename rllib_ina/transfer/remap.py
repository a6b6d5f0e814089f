"""Moving numbers between labelled axes: all that a change of size does to a tensor."""

from collections.abc import Hashable, Mapping
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from rllib_ina.nn.networks import IDENTITY
from rllib_ina.nn.stack import Labels, Layers, views


def remap(
    values: Tensor,
    axis: int,
    old: Labels,
    new: Labels,
    *,
    like: Mapping[Any, Hashable] | None = None,
    fill: float | Tensor = 0.0,
) -> Tensor:
    """`values`, whose `axis` is labelled `old`, laid out for `new`.

    Each run comes from the old run of its name, or of the name that `like` gives it. Whatever has
    no source gets `fill`: a number, or a tensor of the result's shape.
    """
    starts = dict(zip(old, accumulate(old.values(), initial=0), strict=False))
    sources: list[int] = []
    targets: list[int] = []
    for (label, length), start in zip(
        new.items(), accumulate(new.values(), initial=0), strict=False
    ):
        if (source := (like or {}).get(label, label)) in old:
            kept = min(length, old[source])
            sources += range(starts[source], starts[source] + kept)
            targets += range(start, start + kept)
    shape = list(values.shape)
    shape[axis] = sum(new.values())
    result = fill.clone() if isinstance(fill, Tensor) else values.new_full(shape, fill)
    taken, placed = (
        torch.tensor(x, dtype=torch.long).to(values.device) for x in (sources, targets)
    )
    return result.index_copy_(axis, placed, values.index_select(axis, taken))


def remap_weights(
    rows: Tensor, old: Layers, new: Layers, fresh: Tensor, models: Mapping[Any, Any] | None = None
) -> Tensor:
    """`rows` of weights, laid out for `new` layers. New inputs get zeros, so outputs stay the same.

    A layer that `old` lacks feeds only new inputs, and keeps its values from `fresh`. In a shared
    network each agent gets the identity of the old agent that `models` names for it.
    """
    result, before = fresh.clone(), views(old, rows)
    for name, (weight, bias) in views(new, result).items():
        if name in old:
            was, now, like = old[name], new[name], models if name.startswith(IDENTITY) else None
            known = remap(before[name][0], 1, was.inputs, now.inputs, like=like)
            weight.copy_(remap(known, 2, was.outputs, now.outputs))
            bias.copy_(remap(before[name][1], 2, was.outputs, now.outputs))
    return result
