"""What a role's networks read: observations, standardised and split by their layout."""

from collections.abc import Container
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from rllib_ina.nn.entities import Entities, Readings, columns_at, is_plain, is_pooled, read_sets
from rllib_ina.nn.stack import Labels
from rllib_ina.spec.layout import Block
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import Role

CLIP = 5.0  # standard deviations


class Features(NamedTuple):
    vector: Tensor  # [agents, batch, features]
    sets: dict[str, Entities]
    images: dict[str, Tensor]  # [agents, batch, channels, height, width]
    action_mask: Tensor | None  # [agents, batch, actions]
    alive: Tensor | None  # [agents, batch, 1]; None if nobody is absent
    raw: dict[str, Tensor]  # the blocks that the user's modules read, as observed
    memory: Tensor | None = None  # a recurrent policy's state before the step
    follows: Tensor | None = None  # if the batch is made of sequences: see `in_sequences`

    def keep_alive(self, x: Tensor) -> Tensor:
        return x if self.alive is None else x * self.alive


def preprocess(
    role: Role,
    architecture: Architecture,
    columns: dict[str, Tensor],
    obs_units: Tensor,
    empty: Container[str] = (),
    full: Container[str] = (),
) -> Features:
    """From columns [agents, batch, numbers]. `obs_units` [copies, 2, width] is mean and gain.

    The sets named in `empty` hold only padding, and are not read. Those in `full` hold none.
    """
    raw = vector = columns["obs"]
    if architecture.normalize:
        mean, gain = obs_units.split(1, 1)
        scaled = (raw - mean).mul_(gain)
        vector = scaled.clamp(-CLIP, CLIP)
        if architecture.compress_outliers:  # logarithmic past the clip, so that order is kept
            vector = vector.addcmul(scaled.sub_(vector).abs_().log1p_(), vector, value=1 / CLIP)
    sets, encoded = {}, {}
    if architecture.encoders or any(is_pooled(block, architecture) for block in role.blocks):
        gain = gain if architecture.normalize else torch.ones_like(obs_units[:, 1:])
        ends = accumulate(block.width for block in role.blocks)
        spans = {b: slice(end - b.width, end) for b, end in zip(role.blocks, ends, strict=True)}
        own = next((b for b in spans if b.position and b.count is None), None)
        for block, span in spans.items():
            if block.name in architecture.encoded:
                encoded[block.name] = raw[..., span]
            if is_pooled(block, architecture):
                readings = Readings.of(block, raw[..., span], vector[..., span], gain[..., span])
                if own and block.position:
                    origin = columns_at(raw[..., spans[own]], own.position)
                    readings = readings.relative_to(origin, block.position)
                if block.read_count < (block.count or 0):
                    readings = readings.nearest(block.read_count)
                sets[block] = (
                    readings.emptied()
                    if block.name in empty and block.first_option is None
                    else readings
                )
        plain = [
            vector[..., span] for block, span in spans.items() if is_plain(block, architecture)
        ]
        vector = plain[0] if len(plain) == 1 else torch.cat([*plain, vector[..., :0]], -1)
    images = _images(role, columns["pixels"]) if "pixels" in columns else {}
    entities = read_sets(sets, architecture, CLIP, full)
    mask, alive, *recurrent = map(columns.get, ("action_mask", "alive", "memory", "follows"))
    return Features(vector, entities, images, mask, alive, encoded, *recurrent)


def _images(role: Role, pixels: Tensor) -> dict[str, Tensor]:
    leaves = role.observations.images
    images = {}
    for leaf, flat in zip(leaves, pixels.split([leaf.size for leaf in leaves], -1), strict=True):
        low, high = float(leaf.space.low.min()), float(leaf.space.high.max())
        # One copy, in the order that every network reads it
        flat = flat.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        if high - low < 1e30:
            flat.sub_((low + high) / 2).div_(high - low)
        image = flat.unflatten(-1, (*leaf.space.shape, 1)[:3])
        images[leaf.name] = image.permute(0, 1, *(2 + axis for axis in leaf.image_axes or ()))
    return images


def column_labels(blocks: tuple[Block, ...]) -> Labels:
    """An observation's columns, by block and entity. Plain features count as one entity."""
    return {
        (block.name, entity): block.features
        for block in blocks
        for entity in range(1 if block.count is None else block.count)
    }
