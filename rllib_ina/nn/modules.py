"""A user's `torch.nn.Module` as the encoder of some entries of the observation."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from rllib_ina.errors import InputError
from rllib_ina.nn.stack import Layer, Layers, Weights, units
from rllib_ina.spec.team import Role

Shapes = tuple[tuple[int, ...], ...]


def input_shapes(role: Role) -> dict[str, tuple[int, ...]]:
    """Of each block and image that a module can read, for one agent."""
    leaves = {leaf.name: leaf for leaf in role.observations.numbers}
    shapes: dict[str, tuple[int, ...]] = {}
    for block in role.blocks:
        leaf = leaves.get(block.name)
        if block.count is not None:
            shapes[block.name] = (block.count, block.features)
        else:
            is_whole = leaf and leaf.space.shape and leaf.size == block.width
            shapes[block.name] = leaf.space.shape if leaf and is_whole else (block.width,)
    for leaf in role.observations.images:
        shapes[leaf.name] = tuple((*leaf.space.shape, 1)[axis] for axis in leaf.image_axes or ())
    return shapes


class UserModule:
    """Its parameters are layers of the stacked weights, and the module is only their function.

    So it runs in evaluation mode, and its buffers and frozen parameters stay as they were built.
    """

    def __init__(self, name: str, make: Callable[..., Any], shapes: Shapes) -> None:
        self.name, self.make, self.shapes = name, make, shapes
        self.module, self.width = _tried(name, make, shapes)
        self.parameters = {k: x.shape for k, x in self.module.named_parameters() if x.requires_grad}

    def layers(self, prefix: str) -> Layers:
        size = sum(map(math.prod, self.parameters.values()))
        return {f"{prefix}module/{self.name}": Layer({}, units(size), start=self._start)}

    def __call__(self, w: Weights, prefix: str, inputs: list[Tensor]) -> Tensor:
        rows, sizes = (
            w[f"{prefix}module/{self.name}"][1][:, 0],
            [*map(math.prod, self.parameters.values())],
        )
        constants = {
            name: x.to(rows.device)
            for name, x in (*self.module.named_buffers(), *self.module.named_parameters())
            if name not in self.parameters
        }
        agents, batch = inputs[0].shape[:2]
        by_copy = [x.reshape(len(rows), agents * batch // len(rows), *x.shape[2:]) for x in inputs]
        codes = []
        for copy, row in enumerate(rows):
            parts = zip(self.parameters.items(), row.split(sizes), strict=True)
            own = {name: part.view(shape) for (name, shape), part in parts}
            given = tuple(x[copy] for x in by_copy)
            codes.append(torch.func.functional_call(self.module, own | constants, given))
        return (torch.cat(codes) if len(codes) > 1 else codes[0]).view(agents, batch, self.width)

    def _start(self, generator: torch.Generator) -> Tensor:
        seed = int(torch.randint(2**31, (), generator=generator))
        fresh = dict(_built(self.make, self.shapes, seed).named_parameters())
        return torch.cat([torch.zeros(0), *(fresh[k].detach().flatten() for k in self.parameters)])


def _built(make: Callable[..., Any], shapes: Shapes, seed: int) -> torch.nn.Module:
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        torch.default_generator.manual_seed(seed)
        module = make(*shapes).eval()
        with torch.no_grad():
            module(*(torch.zeros(2, *shape) for shape in shapes))  # lazy layers take their shapes
    return module


@lru_cache(maxsize=32)
def _tried(name: str, make: Callable[..., Any], shapes: Shapes) -> tuple[torch.nn.Module, int]:
    try:
        module = _built(make, shapes, seed=0)
        output = module(*(torch.zeros(2, *shape) for shape in shapes)).shape
    except Exception as error:
        raise InputError(
            f"The encoder of {name!r} failed for inputs of shapes {shapes}: {error!r}. It must be "
            "a class or function that takes those shapes, and makes a torch.nn.Module."
        ) from error
    if len(output) != 2 or output[0] != 2:
        raise InputError(f"The encoder of {name!r} must return [batch, features], not {output}.")
    return module, output[1]
