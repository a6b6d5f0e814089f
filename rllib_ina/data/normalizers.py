"""Running statistics that make learning independent of a task's units."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_ina.nn.entities import is_pooled
from rllib_ina.nn.model import Model, Reduce
from rllib_ina.nn.stack import Labels
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import Role

SETTLE_STEPS = 20_000  # a feature's statistics are final this long after it first varies
BULK, VAST = 8, 100  # outliers lie past a gap 100 times the spread of 8 or more values
PRIVATE_SHARE = 0.1  # of the rewards' variance, below which a role counts as sharing them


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


def _end_of_bulk(ascending: Tensor) -> Tensor:
    """For each column, the last value before a gap that dwarfs the spread of all below it."""
    last, following = ascending[BULK - 1 : -1], ascending[BULK:]
    spread = last - ascending[0]
    return last.where((spread > 0) & (following - last > VAST * spread), torch.inf).amin(0)


class Statistics(NamedTuple):
    """The rows of a normalizer's table. Each has a number for every feature."""

    samples: Tensor
    mean: Tensor
    variance: Tensor
    steps_varied: Tensor
    non_zeros: Tensor
    target_deviation: Tensor  # that of the standardised feature

    @property
    def varies(self) -> Tensor:
        return self.variance > 1e-13 * self.mean.square()  # more than rounding


class Normalizer:
    """The statistics of a role's features and rewards. The entities of a set share theirs.

    It keeps `obs_units` [copies, 2, width] up to date: each column's mean and gain. A copy whose
    weights came from elsewhere has its source's in `pinned`, which is NaN for all other features.
    A standardised block has at most the total variance `max_variance`.
    """

    def __init__(
        self, role: Role, architecture: Architecture, obs_units: Tensor, max_variance: float
    ) -> None:
        self.blocks, self.obs_units, device = role.blocks, obs_units, obs_units.device
        self.skips_outliers = architecture.compress_outliers
        self.labels: Labels = {block.name: block.features for block in role.blocks}
        features = list(self.labels.values())
        self.table = obs_units.new_zeros(len(Statistics._fields), sum(features)).double()
        self.pinned = obs_units.new_full((len(obs_units), 2, sum(features)), torch.nan)
        self.rewards = obs_units.new_zeros(3, 2).double()  # and their gaps from the role's mean
        self.tensors = {"table": self.table, "pinned": self.pinned, "rewards": self.rewards}
        self._all = Statistics(*self.table)
        ends = np.cumsum(features, dtype=int)
        self._spans = [slice(end - count, end) for count, end in zip(features, ends, strict=True)]
        columns = [
            span.start + np.arange(block.width) % max(1, block.features)
            for block, span in zip(role.blocks, self._spans, strict=True)
        ]
        self._feature_of_column = torch.tensor(np.concatenate([ends[:0], *columns]), device=device)
        for block, span in zip(role.blocks, self._spans, strict=True):
            width = block.readings if is_pooled(block, architecture) else block.features
            self._all.target_deviation[span] = max(1, width / max_variance) ** -0.5

    def observe(self, obs: Tensor, alive: Tensor) -> None:
        stats = self._all
        unsettled = stats.steps_varied < SETTLE_STEPS
        if not any(open_features := unsettled.tolist()):
            return
        sums = torch.zeros_like(self.table[:4])
        parts = obs.flatten(0, 1).split([block.width for block in self.blocks], 1)
        for block, span, part in zip(self.blocks, self._spans, parts, strict=True):
            if not block.width or not any(open_features[span]):
                continue
            x, weight = part.reshape(-1, block.features), alive.reshape(-1, 1)
            if block.count is not None:
                weight = weight.expand(-1, block.count).reshape(-1, 1)
                stride = block.count // block.read_count  # measure as many as networks read
                x, weight = x[::stride], weight[::stride]
                if block.features > 1 or block.padding:
                    weight = weight * (x != x.new_tensor(block.padding or 0)).any(1, keepdim=True)
            if self.skips_outliers:
                weight = weight * self._inliers(x, weight, span)
            sums[:3, span] = power_sums(x - stats.mean[span], weight)
            sums[3, span] = (weight * x.sign().abs()).sum(0)
        sums *= unsettled
        accumulate(self.table[:3], sums)
        stats.non_zeros.add_(sums[3])
        stats.steps_varied.add_(stats.varies, alpha=len(obs))
        self.refresh()

    def _inliers(self, x: Tensor, weight: Tensor, span: slice) -> Tensor:
        """Whether each value lies with the bulk of its feature's, and not past a vast gap.

        A sensor that reads 9999 for "nothing" would otherwise flatten all its other readings.
        """
        rows = x[weight[:, 0] > 0]
        if len(rows) <= BULK or not (rows != rows[0]).any():
            return torch.ones_like(weight)
        mean, deviation = self._all.mean[span], self._all.variance[span].sqrt()
        known = torch.stack([mean - deviation, mean + deviation]).float()
        values = torch.cat([rows, torch.where(deviation > 0, known, rows[0])]).sort(0).values
        low, high = -_end_of_bulk(-values.flip(0)), _end_of_bulk(values)
        return ((low <= x) & (x <= high)) | (low > high)

    def settle(self) -> None:
        """Keep the statistics of every feature that has varied, however young they are."""
        self._all.steps_varied.masked_fill_(self._all.varies, SETTLE_STEPS)

    def refresh(self) -> None:
        """Bring `obs_units` up to date. A feature that has never varied reads as 0."""
        stats = self._all
        # Scale a sparse feature by its size when non-zero, or a rare event would dominate.
        when_on = stats.variance * stats.samples / stats.non_zeros
        gain = torch.where(stats.varies, when_on.rsqrt(), 0) * stats.target_deviation
        measured = torch.stack([stats.mean, gain]).float()
        by_feature = torch.where(self.pinned.isnan(), measured, self.pinned)
        self.obs_units.copy_(by_feature.index_select(2, self._feature_of_column))

    def empty_sets(self) -> set[str]:
        """The sets in which it has seen nothing but padding, such as silent agents' messages."""
        spans = zip(self.blocks, self._spans, strict=True)
        return {b.name for b, span in spans if b.count and not self._all.samples[span].any()}

    def observe_rewards(self, reward: Tensor, alive: Tensor) -> None:
        mean = (reward * alive).sum(1, keepdim=True) / alive.sum(1, keepdim=True).clamp(min=1)
        both = torch.cat([reward, reward - mean], -1).flatten(0, 1)
        accumulate(self.rewards, power_sums(both - self.rewards[1], alive.flatten(0, 1)))

    def reward_unit(self, of_mean: float = 0.01) -> Tensor:
        """The spread of the rewards plus a share of their mean; 0 while it has seen none."""
        return (self.rewards[2, 0].sqrt() + of_mean * self.rewards[1, 0].abs()).float()

    def shares_rewards(self) -> Tensor:
        """Whether the role's agents get nearly the same rewards."""
        return self.rewards[2, 1] < PRIVATE_SHARE * self.rewards[2, 0]


def track_values(
    model: Model,
    targets: Tensor,
    alive: Tensor,
    floor: Tensor,
    rate: Tensor,
    reduce: Reduce | None,
) -> None:
    """Move each copy's value units at its `rate` towards the mean and deviation of its targets."""
    powers = torch.stack([alive, alive * targets, alive * targets.square()])
    sums = powers.reshape(3, model.network.copies, -1, 1).sum(2, keepdim=True)
    count, first, second = reduce(sums) if reduce else sums
    rate = rate * (count > 0) * (floor > 0)
    mean = rate * first / count.clamp(min=1e-9)
    variance = 1 - rate + rate * second / count.clamp(min=1e-9) - mean.square()
    shift, scale = model.tensors["value_shift"], model.tensors["value_scale"]
    new_scale = torch.maximum(scale * variance.clamp(min=0).sqrt(), floor)
    model.change_units(shift + scale * mean, torch.where(rate > 0, new_scale, scale))
