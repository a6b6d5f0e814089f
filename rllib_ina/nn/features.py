"""What a role's networks read: observations, standardised and split by their layout."""

from collections.abc import Container
from typing import NamedTuple

import torch
from torch import Tensor

from rllib_ina.nn.entities import Entities, Readings, is_pooled, read_sets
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

    def keep_alive(self, x: Tensor) -> Tensor:
        return x if self.alive is None else x * self.alive


def preprocess(
    role: Role,
    architecture: Architecture,
    columns: dict[str, Tensor],
    obs_units: Tensor,
    empty: Container[str] = (),
) -> Features:
    """From columns [agents, batch, numbers]. `obs_units` [copies, 2, width] is mean and gain.

    The sets named in `empty` hold only padding, and are not read.
    """
    raw = vector = columns["obs"]
    mean, gain = obs_units[:, :1], obs_units[:, 1:]
    if architecture.normalize:
        vector = ((raw - mean) * gain).clamp(-CLIP, CLIP)
    sets = {}
    if any(is_pooled(block, architecture) for block in role.blocks):
        gain = gain if architecture.normalize else torch.ones_like(gain)
        plain, start = [], 0
        for block in role.blocks:
            span, start = slice(start, start + block.width), start + block.width
            if is_pooled(block, architecture):
                readings = Readings.of(block, raw[..., span], vector[..., span], gain[..., span])
                sets[block] = readings.emptied() if block.name in empty else readings
            else:
                plain.append(vector[..., span])
        vector = plain[0] if len(plain) == 1 else torch.cat([*plain, vector[..., :0]], -1)
    images = _images(role, columns["pixels"]) if "pixels" in columns else {}
    entities = read_sets(sets, architecture, CLIP)
    return Features(vector, entities, images, columns.get("action_mask"), columns.get("alive"))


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
