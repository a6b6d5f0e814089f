"""How an observation of any space becomes flat arrays: features, pixels and an action mask."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from rllib_ina.errors import InputError

MASK_KEY = "action_mask"
NUMBERS = (spaces.Box, spaces.MultiBinary)  # the rest are categories
SMALLEST_IMAGE = 20  # pixels a side; anything smaller is read as a table of numbers


class Leaf(NamedTuple):
    """One array in a possibly nested observation."""

    path: tuple[Any, ...]
    space: Any

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path)) or "observation"

    @property
    def image_axes(self) -> tuple[int, int, int] | None:
        """The axes of channels, height and width, or None if this is no image."""
        shape = self.space.shape
        if not isinstance(self.space, spaces.Box) or len(shape) not in (2, 3):
            return None
        if len(shape) == 2:  # a table of floats is a list of entities, not a grey picture
            grey = self.space.dtype == np.uint8 and min(shape) >= SMALLEST_IMAGE
            return (2, 0, 1) if grey else None
        channels, height, width = (0, 1, 2) if shape[0] < shape[2] else (2, 0, 1)
        large = min(shape[height], shape[width]) >= SMALLEST_IMAGE
        return (channels, height, width) if large else None

    def read(self, observation: Any, any_size: bool) -> np.ndarray:
        """This leaf's numbers, flat. Categories become one-hot."""
        for key in self.path:
            try:
                observation = observation[key]
            except KeyError, IndexError, TypeError:
                raise InputError(f"its observation lacks the key {self.name!r}") from None
        value = np.asarray(observation)
        if value.shape != self.space.shape and not (any_size or value.size == 1 == self.size):
            raise InputError(f"{self.name} has shape {value.shape}, not {self.space.shape}")
        if isinstance(self.space, NUMBERS):
            return value.ravel()
        counts = self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        counts, start = (np.ravel(x).astype(np.int64) for x in (counts, self.space.start))
        whole = value.ravel().astype(np.int64)
        if ((whole != value.ravel()) | (whole < start) | (whole >= start + counts)).any():
            raise InputError(f"{self.name} is {value}, which is outside {self.space}")
        one_hot = np.zeros(counts.sum(), np.uint8)
        one_hot[counts.cumsum() - counts + whole - start] = 1
        return one_hot

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)


class Observations:
    """The parts of one observation space."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.has_mask = isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
        leaves = [leaf for leaf in _leaves(space) if leaf.path[:1] != (MASK_KEY,)]
        self.images = [leaf for leaf in leaves if leaf.image_axes]
        self.numbers = [leaf for leaf in leaves if not leaf.image_axes]
        self.width = sum(spaces.flatdim(leaf.space) for leaf in self.numbers)
        self.pixel_count = sum(leaf.size for leaf in self.images)
        in_bytes = all(leaf.space.dtype == np.uint8 for leaf in self.images)
        self.pixel_type = np.uint8 if in_bytes else np.float32
        self._plain_shape = space.shape if isinstance(space, NUMBERS) and self.numbers else None

    def features(self, observation: Any, any_size: bool = False) -> np.ndarray:
        if type(observation) is np.ndarray and observation.shape == self._plain_shape:
            return observation.ravel()  # the usual case, which needs no other check
        return _join([leaf.read(observation, any_size) for leaf in self.numbers])

    def pixels(self, observation: Any) -> np.ndarray:
        return _join([leaf.read(observation, False) for leaf in self.images])


def _join(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate([*parts, np.zeros(0, np.uint8)])


def _leaves(space: Space, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    match space:
        case spaces.Dict():
            for key, part in space.items():
                yield from _leaves(part, (*path, key))
        case spaces.Tuple():
            for index, part in enumerate(space):
                yield from _leaves(part, (*path, index))
        case spaces.Box() | spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary():
            yield Leaf(path, space)
        case _:
            raise InputError(
                f"its observation holds {space}. Use Box, Discrete, MultiDiscrete or MultiBinary, "
                "or a Dict or Tuple of them"
            )
