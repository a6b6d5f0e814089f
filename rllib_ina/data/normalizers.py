"""Running statistics that make learning independent of a task's units."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_ina.nn.entities import is_pooled
from rllib_ina.nn.model import Model, Reduce
from rllib_ina.spec.layout import Block
from rllib_ina.spec.settings import Architecture

SETTLE_STEPS = 20_000  # a feature's statistics are final this long after it first varies
LOUD_FEATURES = 4  # a block has at most the total variance of this many features
PRIVATE_SHARE = 0.1  # of the rewards' variance, below which a role counts as sharing them
VALUE_RATE = 0.002  # for each update


def power_sums(offset: Tensor, weight: Tensor) -> Tensor:
    """[3, features]: the weighted sums over rows of 1, of `offset` and of its square."""
    weighted = weight * offset
    return torch.stack([weight.expand_as(offset), weighted, weighted * offset]).sum(1)


def accumulate(moments: Tensor, sums: Tensor) -> None:
    """Add to `moments` (count, mean and variance) the `power_sums` of offsets from their mean."""
    count, mean, variance = moments
    total = count + sums[0]
    drift, square = torch.stack([sums[1], count * variance + sums[2]]) / total.clamp(min=1)
    moments.copy_(torch.stack([total, mean + drift, (square - drift.square()).clamp(min=0)]))


class Statistics(NamedTuple):
    """The rows of a standardiser's table. Each has a number for every feature."""

    samples: Tensor
    mean: Tensor
    variance: Tensor
    steps_varied: Tensor
    non_zeros: Tensor
    loudness: Tensor

    @property
    def varies(self) -> Tensor:
        return self.variance > 1e-13 * self.mean.square()  # more than rounding


class Standardiser:
    """The mean and deviation of a role's features. The entities of a set share theirs."""

    def __init__(self, blocks: tuple[Block, ...], architecture: Architecture, device: str) -> None:
        self.blocks = blocks
        features = [block.features for block in blocks]
        shape = (len(Statistics._fields), sum(features))
        self._table = torch.zeros(shape, dtype=torch.float64, device=device)
        self._all = Statistics(*self._table)
        ends = np.cumsum(features, dtype=int)
        self._spans = [slice(end - count, end) for count, end in zip(features, ends, strict=True)]
        self.tensors = {b.name: self._table[:, s] for b, s in zip(blocks, self._spans, strict=True)}
        self._stats = {name: Statistics(*tensor) for name, tensor in self.tensors.items()}
        columns = [
            span.start + column % block.features
            for block, span in zip(blocks, self._spans, strict=True)
            for column in range(block.width)
        ]
        self._feature_of_column = torch.tensor(columns, dtype=torch.long, device=device)
        for block in blocks:  # a wide block must not drown the action in a critic's first layer
            width = block.readings if is_pooled(block, architecture) else block.features
            quieter = max(1, width / LOUD_FEATURES) if architecture.rule == "actor_critic" else 1
            self._stats[block.name].loudness.fill_(quieter**-0.5)

    def observe(self, obs: Tensor, present: Tensor) -> None:
        stats = self._all
        unsettled = stats.steps_varied < SETTLE_STEPS
        if not any(open_features := unsettled.tolist()):
            return
        sums = torch.zeros_like(self._table[:4])
        parts = obs.flatten(0, 1).split([block.width for block in self.blocks], 1)
        for block, span, part in zip(self.blocks, self._spans, parts, strict=True):
            if not block.width or not any(open_features[span]):
                continue
            x, weight = part.reshape(-1, block.features), present.reshape(-1, 1)
            if block.count is not None:
                weight = weight.expand(-1, block.count).reshape(-1, 1)
                if block.features > 1:
                    weight = weight * x.any(1, keepdim=True)
            sums[:3, span] = power_sums(x - self._stats[block.name].mean, weight)
            sums[3, span] = weight.T @ x.sign().abs()
        sums *= unsettled
        accumulate(self._table[:3], sums)
        stats.non_zeros.add_(sums[3])
        stats.steps_varied.add_(stats.varies, alpha=len(obs))

    def settle(self) -> None:
        """Keep the statistics of every feature that has varied, however young they are."""
        self._all.steps_varied.masked_fill_(self._all.varies, SETTLE_STEPS)

    def standard(self) -> Tensor:
        """[2, width]: means and 1/deviations. A feature that has never varied reads as 0."""
        stats = self._all
        # A sparse feature is scaled by its size when it is on, or rare events would shout.
        when_on = stats.variance * stats.samples / stats.non_zeros
        gain = torch.where(stats.varies, when_on.rsqrt(), 0) * stats.loudness
        return torch.stack([stats.mean, gain]).float().index_select(1, self._feature_of_column)

    def empty_sets(self) -> set[str]:
        """The sets in which it has seen nothing but padding, such as silent agents' messages."""
        sets = (block.name for block in self.blocks if block.count)
        return {name for name in sets if not self._stats[name].samples.any()}


def measure_rewards(moments: Tensor, reward: Tensor, present: Tensor) -> None:
    """Add to `moments` [3, 2]: those of the rewards, and of their gaps from the role's mean."""
    mean = (reward * present).sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)
    both = torch.cat([reward, reward - mean], -1).flatten(0, 1)
    accumulate(moments, power_sums(both - moments[1], present.flatten(0, 1)))


def reward_unit(moments: Tensor, of_mean: float = 0.01) -> Tensor:
    """The spread of a role's rewards plus a share of their mean; 0 while it has seen none."""
    return (moments[2, 0].sqrt() + of_mean * moments[1, 0].abs()).float()


def shares_rewards(moments: Tensor) -> Tensor:
    """Whether a role's agents get nearly the same rewards."""
    return moments[2, 1] < PRIVATE_SHARE * moments[2, 0]


def track_values(
    net: Model,
    targets: Tensor,
    present: Tensor,
    floor: Tensor,
    rate: Tensor,
    reduce: Reduce | None,
) -> None:
    """Move each copy's value units at its `rate` towards the mean and deviation of its targets."""
    powers = torch.stack([present, present * targets, present * targets.square()])
    sums = powers.reshape(3, net.network.copies, -1, 1).sum(2, keepdim=True)
    count, first, second = reduce(sums) if reduce else sums
    rate = rate * (count > 0) * (floor > 0)
    mean = rate * first / count.clamp(min=1e-9)
    variance = 1 - rate + rate * second / count.clamp(min=1e-9) - mean.square()
    shift, scale = net.tensors["value_shift"], net.tensors["value_scale"]
    new_scale = torch.maximum(scale * variance.clamp(min=0).sqrt(), floor)
    net.change_units(shift + scale * mean, torch.where(rate > 0, new_scale, scale))
