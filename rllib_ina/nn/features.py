"""What a role's networks read: observations, standardised and split by their layout."""

from collections.abc import Container
from typing import NamedTuple

import torch
from torch import Tensor

from rllib_ina.nn.entities import Entities, Readings, is_pooled, read_sets
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import Role

CLIP = 5.0  # standard deviations


class Features(NamedTuple):
    vector: Tensor  # [agents, batch, features]
    sets: dict[str, Entities]
    images: dict[str, Tensor]  # [agents, batch, channels, height, width]
    legal: Tensor | None  # [agents, batch, actions]
    present: Tensor | None  # [agents, batch, 1]; None if nobody is absent

    def keep_present(self, x: Tensor) -> Tensor:
        return x if self.present is None else x * self.present


def look(
    role: Role,
    architecture: Architecture,
    seen: dict[str, Tensor],
    standard: Tensor,
    empty: Container[str] = (),
) -> Features:
    """Prepare columns [agents, batch, numbers]. `standard` is [2, width]: mean and 1/deviation.

    The sets named in `empty` hold only padding, and are not read.
    """
    raw = vector = seen["obs"]
    if architecture.normalize:
        vector = ((raw - standard[0]) * standard[1]).clamp(-CLIP, CLIP)
    sets = {}
    if any(is_pooled(block, architecture) for block in role.blocks):
        gain = standard[1] if architecture.normalize else torch.ones_like(standard[1])
        plain, start = [], 0
        for block in role.blocks:
            span, start = slice(start, start + block.width), start + block.width
            if is_pooled(block, architecture):
                readings = Readings.of(block, raw[..., span], vector[..., span], gain[span])
                sets[block] = readings.emptied() if block.name in empty else readings
            else:
                plain.append(vector[..., span])
        vector = plain[0] if len(plain) == 1 else torch.cat([*plain, vector[..., :0]], -1)
    images = _images(role, seen["pixels"]) if "pixels" in seen else {}
    entities = read_sets(sets, architecture, CLIP)
    return Features(vector, entities, images, seen.get("legal"), seen.get("present"))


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
