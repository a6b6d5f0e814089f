"""From features to one vector: plain features, pooled sets and rings, and convolved images."""

import math

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from rllib_ina.nn.entities import Entities, entity_inputs, is_plain, is_pooled
from rllib_ina.nn.features import Features
from rllib_ina.nn.modules import UserModule, input_shapes
from rllib_ina.nn.stack import Labels, Layer, Layers, Weights, linear, units
from rllib_ina.spec.observations import Leaf
from rllib_ina.spec.settings import Architecture, entries_of
from rllib_ina.spec.team import Role

ENTITY_CODE = 32
SHARPNESS = 4.0  # of attention, so that it can pick one entity early in training
NEARNESS = 0.3  # how much it first prefers the entities with small features
RAY_CODE = 16
IMAGE_CHANNELS = 16
IMAGE_CODE = 64
PATCHES_A_SIDE = 12


class Encoder:
    """`layers` are its own weights, and `outputs` names the runs of the vector that it returns."""

    def __init__(self, role: Role, architecture: Architecture, prefix: str = "") -> None:
        self.prefix = prefix
        self.summed = architecture.pooling == "sum"
        self.layers: Layers = {}
        self.plain: Labels = {
            block.name: block.width for block in role.blocks if is_plain(block, architecture)
        }
        self.outputs = dict(self.plain)
        self.counts: dict[str, int] = {}  # of the sets that have a code for padding
        self.rings = {block.name for block in role.blocks if block.rays}
        for block in (block for block in role.blocks if is_pooled(block, architecture)):
            name = f"{prefix}set/{block.name}"
            inputs = entity_inputs(block, role.blocks, architecture)
            if block.rays:
                self.layers[name] = Layer(inputs, units(RAY_CODE), gain=2.0)
                self.outputs["set", block.name] = 3 * RAY_CODE
            else:
                for part in ("",) if self.summed else ("", "/score"):
                    self.layers[name + part] = Layer(inputs, units(ENTITY_CODE))
                self.outputs["set", block.name] = ENTITY_CODE
                if architecture.padding_code and (block.features > 1 or block.padding):
                    self.layers[f"{name}/padding"] = Layer({}, units(ENTITY_CODE), gain=0)
                    self.counts[block.name] = block.read_count
        self.images = [
            x.name for x in role.observations.images if x.name not in architecture.encoded
        ]
        for leaf in (leaf for leaf in role.observations.images if leaf.name in self.images):
            self.layers |= _image_layers(f"{prefix}image/{leaf.name}", leaf)
            self.outputs["image", leaf.name] = IMAGE_CODE
        self.shapes, self.modules = input_shapes(role), {}
        for key, make in sorted((architecture.encoders or {}).items()):
            if found := [self.shapes[name] for name in entries_of(key) if name in self.shapes]:
                self.modules[key] = module = UserModule(key, make, tuple(found))
                self.layers |= module.layers(prefix)
                self.outputs["module", key] = module.width

    def __call__(self, w: Weights, features: Features) -> Tensor:
        parts = [features.vector]
        for name, entities in features.sets.items():
            pool = _around if name in self.rings else self._pool
            code = pool(w, f"{self.prefix}set/{name}", entities)
            if name in self.counts and entities.real is not None:
                # What looks like padding may be an entity at the origin.
                padded = (self.counts[name] - entities.real.sum(2)).log1p()
                code = torch.addcmul(code, padded, w[f"{self.prefix}set/{name}/padding"][1])
            parts.append(code)
        for name in self.images:
            parts.append(_convolve(w, f"{self.prefix}image/{name}", features.images[name]))
        for key, module in self.modules.items():
            raw = {name: x.unflatten(-1, self.shapes[name]) for name, x in features.raw.items()}
            given = raw | features.images
            parts.append(module(w, self.prefix, [given[x] for x in entries_of(key) if x in given]))
        return torch.cat(parts, -1) if len(parts) > 1 else parts[0]

    def _pool(self, w: Weights, name: str, entities: Entities) -> Tensor:
        """The sum of the entities' codes, or their mean under an attention for each channel."""
        x, real = entities
        if self.summed:
            codes = linear(x, w[name]).relu()
            return (codes if real is None else codes * real).sum(2)
        if not x.shape[2]:
            return x.new_zeros(*x.shape[:2], ENTITY_CODE)
        prior = -SHARPNESS * NEARNESS * x[..., -1:]  # the last input is the entity's length
        if real is not None:
            prior = (real - 1) * 1e4 + prior
        scores = torch.add(prior, linear(x, w[f"{name}/score"]), alpha=SHARPNESS)
        weights = (scores - scores.detach().amax(2, keepdim=True)).exp()
        total = (linear(x, w[name]).relu() * weights).sum(2)
        return total * ((1 if real is None else real.amax(2)) / weights.sum(2))


def _around(w: Weights, name: str, rays: Entities) -> Tensor:
    """Encode each ray alike. Each channel then gives its peak, and the way that it points."""
    codes = linear(rays.inputs, w[name]).relu()
    count = codes.shape[2]
    angles = torch.arange(count, device=codes.device)[:, None] * (math.tau / count)
    energy = codes.square()  # so that the strongest rays decide
    total = energy.sum(2) + 1
    bearing = [(energy * axis).sum(2) / total for axis in (angles.cos(), angles.sin())]
    return torch.cat([codes.amax(2) / 2, *bearing], -1)


def _patch(height: int, width: int) -> tuple[int, int]:
    return math.ceil(height / PATCHES_A_SIDE), math.ceil(width / PATCHES_A_SIDE)


def _image_layers(name: str, leaf: Leaf) -> Layers:
    channels, *sides = ((*leaf.space.shape, 1)[axis] for axis in leaf.image_axes or ())
    patch = _patch(*sides)
    patches = ((side + 2 * (p // 2)) // p for side, p in zip(sides, patch, strict=True))
    cells = math.prod((count + 1) // 2 for count in patches)
    return {
        f"{name}/0": Layer(units(channels * math.prod(patch)), units(IMAGE_CHANNELS), gain=2.0),
        f"{name}/1": Layer(units(IMAGE_CHANNELS * 9), units(IMAGE_CHANNELS), gain=2.0),
        f"{name}/2": Layer(units(IMAGE_CHANNELS * cells), units(IMAGE_CODE), gain=2.0),
    }


def _convolve(w: Weights, name: str, image: Tensor) -> Tensor:
    """Two convolutions, with each copy of the network as a group, and a dense layer."""
    agents, batch, channels, height, width = image.shape
    copies = len(w[f"{name}/0"][0])
    x = image.reshape(copies, -1, channels, height, width).transpose(0, 1).flatten(1, 2)
    patch = _patch(height, width)
    for depth, (kernel, stride) in enumerate([(patch, patch), ((3, 3), (2, 2))]):
        weight, bias = w[f"{name}/{depth}"]
        filters = weight.mT.reshape(copies * IMAGE_CHANNELS, -1, *kernel)
        padding = (kernel[0] // 2, kernel[1] // 2)
        x = conv2d(x, filters, bias.flatten(), stride, padding, groups=copies).relu()
    x = x.reshape(x.shape[0], copies, -1).transpose(0, 1).reshape(agents, batch, -1)
    return linear(x, w[f"{name}/2"]).relu()
