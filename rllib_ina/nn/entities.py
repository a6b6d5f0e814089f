"""The sets of like entities and the rings of rays in an observation, for pooled networks."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rllib_ina.nn.stack import Labels
from rllib_ina.spec.layout import Block
from rllib_ina.spec.settings import Architecture

NEIGHBOURS = 16  # a gap is measured to this many entities at most, so its cost stays linear
FAR = 1e30


class Entities(NamedTuple):
    inputs: Tensor  # [agents, batch, count, numbers]: see `entity_inputs`
    real: Tensor | None  # [agents, batch, count, 1]: 0 for padding; None if there is none


class Readings(NamedTuple):
    """One set's part of the observations. Tensors are [agents, batch, count, numbers]."""

    inputs: Tensor  # standardised
    points: Tensor  # raw: where each entity is, for its gap
    gain: Tensor  # [copies, 1, numbers]: what standardises the points
    scaled: Tensor  # the standardised points
    real: Tensor

    @classmethod
    def of(cls, block: Block, raw: Tensor, standardised: Tensor, gain: Tensor) -> Readings:
        """From the block's flat columns. A row of zeros is padding, unless it is one number."""
        if block.rays:
            shape = (*raw.shape[:2], block.readings, block.rays)
            raw, standardised = raw.view(shape).mT, standardised.view(shape).mT
        else:
            shape = (*raw.shape[:2], block.count or 0, block.features)
            raw, standardised = raw.view(shape), standardised.view(shape)
        if block.padding:
            parts = (raw[..., i : i + 1] - value for i, value in enumerate(block.padding))
            real = torch.cat(list(parts), -1).abs().sum(-1, True).sign()
        elif block.rays or block.features == 1:
            real = torch.ones_like(raw[..., :1])
        else:
            real = raw.abs().sum(-1, True).sign()
        return cls(standardised, raw, gain[..., : block.readings], standardised, real)

    def relative_to(self, origin: Tensor, position: tuple[int, ...]) -> Readings:
        """With each entity's offset from the agent in place of its position, and its signs."""
        offset = columns_at(self.points, position) - origin.unsqueeze(2)
        gain = origin.new_zeros(1, 1, 1)
        if self.gain.shape[-1]:  # one for all axes, so that directions stay true
            gain = columns_at(self.gain, position).mean(-1, keepdim=True)
        scaled = offset * gain.unsqueeze(1)
        rest = [i for i in range(self.inputs.shape[-1]) if i not in position]
        inputs = torch.cat([columns_at(self.inputs, rest), scaled, offset.sign()], -1)
        return Readings(inputs, offset, gain, scaled, self.real)

    def nearest(self, count: int) -> Readings:
        """Only those of the real entities whose points are shortest."""
        points, real, inputs, scaled = _nearest(
            count, self.gain, self.points, self.real, self.inputs, self.scaled
        )
        return Readings(inputs, points, self.gain, scaled, real)

    def emptied(self) -> Readings:
        inputs, points, _, scaled, real = (x[:, :, :0] for x in self)
        return Readings(inputs, points, self.gain, scaled, real)


def columns_at(x: Tensor, indices: Sequence[int]) -> Tensor:
    return torch.cat([x[..., :0], *(x[..., i : i + 1] for i in indices)], -1)


def is_pooled(block: Block, architecture: Architecture) -> bool:
    is_ring = bool(block.rays) and architecture.pooling == "attention"
    is_ours = architecture.networks == "pooled" and block.name not in architecture.encoded
    return is_ours and (is_ring or block.count is not None)


def is_plain(block: Block, architecture: Architecture) -> bool:
    """Whether networks read the block column by column. An ordered set is also pooled."""
    is_ours = block.name not in architecture.encoded
    return is_ours and (block.ordered or not is_pooled(block, architecture))


def entity_inputs(block: Block, blocks: tuple[Block, ...], architecture: Architecture) -> Labels:
    """What is read of an entity: its features and, for attention, its gap and their length."""
    own: Labels = {"features": block.readings}
    if axes := len(block.position):
        own = {"others": block.features - axes, "offset": axes, "signs": axes}
    if architecture.pooling == "sum" or block.rays:
        return own
    pooled = tuple(other for other in blocks if is_pooled(other, architecture))
    return own | {"gap": int(bool(_like(block, pooled))), "length": 1}


def read_sets(
    sets: dict[Block, Readings], architecture: Architecture, limit: float, full: Container[str]
) -> dict[str, Entities]:
    entities = {}
    for block, own in sets.items():
        inputs = own.inputs
        if architecture.pooling == "attention" and not block.rays:
            others = [sets[other] for other in _like(block, tuple(sets))]
            gap = [_gap(own, others).clamp(max=limit)] if others else []
            inputs = torch.cat([inputs, *gap, own.scaled.norm(dim=-1, keepdim=True)], -1)
        entities[block.name] = Entities(inputs, None if block.name in full else own.real)
    return entities


def _like(block: Block, blocks: tuple[Block, ...]) -> list[Block]:
    """The other sets that have positions too or, without those, as many features."""
    sets = (other for other in blocks if other.count is not None and other != block)
    if block.position:
        return [other for other in sets if other.position]
    return [other for other in sets if other.features == block.features and not other.position]


def _nearest(count: int, gain: Tensor, points: Tensor, real: Tensor, *more: Tensor) -> list[Tensor]:
    axes = (points * gain[:, None]).square().split(1, -1)  # a sum over so few is slow
    lengths = sum(axes, FAR * (1 - real))
    kept = lengths.topk(count, 2, largest=False, sorted=False).indices
    return [x.gather(2, kept.expand(-1, -1, -1, x.shape[3])) for x in (points, real, *more)]


def _gap(own: Readings, others: list[Readings]) -> Tensor:
    """From each entity to the nearest one of `others`, or 0 if there is none.

    Pooling each set apart would hide this: which landmark, say, has no teammate near it.
    """
    points, real = others[0].points, others[0].real
    if len(others) > 1:
        points, real = (
            torch.cat([x.points for x in others], 2),
            torch.cat([x.real for x in others], 2),
        )
    if not points.shape[2] or not own.points.shape[2]:
        return torch.zeros_like(own.real)
    if points.shape[2] > NEIGHBOURS:
        points, real = _nearest(NEIGHBOURS, own.gain, points, real)
    offsets = (own.points.unsqueeze(3) - points.unsqueeze(2)) * own.gain[:, None, None]
    least = (offsets.square().sum(-1) + FAR * (1 - real.mT)).amin(-1, keepdim=True)
    return least.sqrt() * (least < FAR)
