"""The sets of like entities and the rings of rays in an observation, for pooled networks."""

from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from rllib_ina.spec.layout import Block
from rllib_ina.spec.settings import Architecture

NEIGHBOURS = 16  # a gap is measured to this many entities at most, so its cost stays linear
FAR = 1e30


class Entities(NamedTuple):
    inputs: Tensor  # [agents, batch, count, numbers]: see `entity_inputs`
    real: Tensor  # [agents, batch, count, 1]: 0 for padding


class Readings(NamedTuple):
    """One set's part of the observations."""

    raw: Tensor  # [agents, batch, count, features]
    standardised: Tensor
    gain: Tensor  # [copies, 1, features]: from the first's units to the second's
    real: Tensor

    @classmethod
    def of(cls, block: Block, raw: Tensor, standardised: Tensor, gain: Tensor) -> "Readings":
        """From the block's flat columns. A row of zeros is padding, unless it is one number."""
        if block.rays:
            shape = (*raw.shape[:2], block.readings, block.rays)
            raw, standardised = raw.view(shape).mT, standardised.view(shape).mT
        else:
            shape = (*raw.shape[:2], block.count or 0, block.features)
            raw, standardised = raw.view(shape), standardised.view(shape)
        if block.rays or block.features == 1:
            return cls(raw, standardised, gain[..., :1], torch.ones_like(raw[..., :1]))
        return cls(raw, standardised, gain[..., : block.features], raw.abs().sum(-1, True).sign())

    def emptied(self) -> "Readings":
        raw, standardised, real = (x[:, :, :0] for x in (self.raw, self.standardised, self.real))
        return Readings(raw, standardised, self.gain, real)


def is_pooled(block: Block, architecture: Architecture) -> bool:
    is_ring = bool(block.rays) and architecture.pooling == "attention"
    return architecture.networks == "pooled" and (is_ring or block.count is not None)


def entity_inputs(
    block: Block, blocks: tuple[Block, ...], architecture: Architecture
) -> dict[Hashable, int]:
    """What is read of an entity: its features and, for attention, its gap and their length."""
    if architecture.pooling == "sum" or block.rays:
        return {"features": block.readings}
    return {"features": block.features, "gap": int(bool(_like(block, blocks))), "length": 1}


def read_sets(
    sets: dict[Block, Readings], architecture: Architecture, limit: float
) -> dict[str, Entities]:
    entities = {}
    for block, own in sets.items():
        inputs = own.standardised
        if architecture.pooling == "attention" and not block.rays:
            others = [sets[other] for other in _like(block, tuple(sets))]
            gap = [_gap(own, others).clamp(max=limit)] if others else []
            inputs = torch.cat([inputs, *gap, inputs.norm(dim=-1, keepdim=True)], -1)
        entities[block.name] = Entities(inputs, own.real)
    return entities


def _like(block: Block, blocks: tuple[Block, ...]) -> list[Block]:
    """The other sets whose entities have as many features."""
    sets = (other for other in blocks if other.count is not None and other != block)
    return [other for other in sets if other.features == block.features]


def _gap(own: Readings, others: list[Readings]) -> Tensor:
    """From each entity to the nearest one of `others`, or 0 if there is none.

    Pooling each set apart would hide this: which landmark, say, has no teammate near it.
    """
    points, real = others[0].raw, others[0].real
    if len(others) > 1:
        points, real = torch.cat([x.raw for x in others], 2), torch.cat([x.real for x in others], 2)
    penalty = FAR * (1 - real)
    if not points.shape[2] or not own.raw.shape[2]:
        return torch.zeros_like(own.real)
    if points.shape[2] > NEIGHBOURS:
        lengths = (points * own.gain[:, None]).square().sum(-1, keepdim=True) + penalty
        nearest = lengths.topk(NEIGHBOURS, 2, largest=False).indices
        points = points.gather(2, nearest.expand(-1, -1, -1, points.shape[3]))
        penalty = penalty.gather(2, nearest)
    offsets = (own.raw.unsqueeze(3) - points.unsqueeze(2)) * own.gain[:, None, None]
    least = (offsets.square().sum(-1) + penalty.mT).amin(-1, keepdim=True)
    return least.sqrt() * (least < FAR)
