"""Actions as networks see them (in [-1, 1], or one-hot) and as the environment takes them."""

from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rllib_ina.errors import InputError

LARGEST_BOUND = 1e30  # a larger one stands for infinity


class Actions:
    """One action space. A discrete space is one or more *choices*, each with its options.

    A Dict or a Tuple has `parts`, side by side. If some are continuous then to networks all are,
    and each choice takes its option with the highest number (Hausknecht and Stone, 2016).
    """

    start: np.ndarray  # each choice's first option
    width: int

    def __init__(self, space: Space) -> None:
        self.space = space
        self.choices: list[int] = []
        self.parts: dict[Any, Actions] = {}
        match space:
            case spaces.Dict() | spaces.Tuple():
                named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
                self.parts = {key: Actions(part) for key, part in named}
                if self.parts and all(part.choices for part in self.parts.values()):
                    self.choices = [count for part in self.parts.values() for count in part.choices]
                    self.start = np.concatenate([part.start for part in self.parts.values()])
            case spaces.MultiBinary():
                self.choices = [2] * spaces.flatdim(space)
                self.start = np.zeros(len(self.choices), np.int64)
            case spaces.Box() if not np.issubdtype(space.dtype, np.floating):
                raise InputError(f"its action space {space} holds integers. Use MultiDiscrete")
            case spaces.Box() if not space.is_bounded():
                raise InputError(f"its action space {space} is unbounded. Give it finite bounds")
            case spaces.Box():
                dtype = np.promote_types(space.low.dtype, np.float32)  # float16 would overflow
                self.low, self.high = (x.ravel().astype(dtype) for x in (space.low, space.high))
                self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2
            case spaces.Discrete():
                self.choices, self.start = [int(space.n)], np.array([int(space.start)])
            case spaces.MultiDiscrete():
                self.choices = space.nvec.ravel().tolist()
                self.start = space.start.ravel().astype(np.int64)
            case _:
                raise InputError(
                    f"its action space is {space}. Use a bounded Box, Discrete, MultiDiscrete or "
                    "MultiBinary, or a Dict or Tuple of them"
                )
        self.shape = space.shape or ()
        widths = [part.width for part in self.parts.values()]
        self.width = sum(widths or self.choices) or spaces.flatdim(space)
        self.ends = list(accumulate(widths))  # of the parts
        self._spans = [
            slice(end - options, end)
            for options, end in zip(self.choices, accumulate(self.choices), strict=True)
        ]
        self._options = np.array([option for count in self.choices for option in range(count)])

    @property
    def is_hybrid(self) -> bool:
        return not self.choices and any(x.choices or x.is_hybrid for x in self.parts.values())

    def check_trainable(self) -> None:
        """Refuse a space in which a network could not choose."""
        for part in self.parts.values():
            part.check_trainable()
        if not self.width:
            raise InputError(f"its action space {self.space} is empty")
        if isinstance(space := self.space, spaces.Box):
            largest = max(float(abs(bound).max()) for bound in (self.low, self.high))
            if largest > LARGEST_BOUND or largest == float(np.finfo(str(space.dtype)).max):
                raise InputError(
                    f"its action space {space} is unbounded in effect. Give it the bounds "
                    "that its actions really have"
                )

    def matches(self, other: Actions) -> bool:
        """Whether both offer the same actions. Format 1 did not keep a discrete space's type."""
        if self.parts or other.parts or not (self.choices and other.choices):
            return self.space == other.space
        alike = (self.choices, self.shape) == (other.choices, other.shape)
        return alike and np.array_equal(self.start, other.start)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """The one-hot action with the highest score in each choice."""
        picks = self._picks(scores)
        if len(self.choices) > 1:
            picks = picks.repeat(self.choices, -1)
        return (picks == self._options).astype(np.float32)

    def to_env(self, action: np.ndarray) -> np.ndarray:
        """[..., width] to [..., *shape], in the space's own units and type.

        A Dict's or a Tuple's actions are the objects of an array [...].
        """
        if self.parts:
            columns = np.split(action.reshape(-1, self.width), self.ends[:-1], -1)
            values: Any = (
                x.to_env(own) for x, own in zip(self.parts.values(), columns, strict=True)
            )
            rows: Any = zip(*values, strict=True)
            if isinstance(self.space, spaces.Dict):
                rows = (dict(zip(self.parts, row, strict=True)) for row in rows)
            return np.fromiter(rows, object).reshape(action.shape[:-1])
        if self.choices:
            values = self._picks(action) + self.start
        else:
            values = np.minimum(np.maximum(self.middle + self.reach * action, self.low), self.high)
        return values.astype(self.space.dtype, copy=False).reshape(action.shape[:-1] + self.shape)

    def _picks(self, scores: np.ndarray) -> np.ndarray:
        """[..., choices]: the option with the highest score in each."""
        if len(self._spans) == 1:
            return scores.argmax(-1, keepdims=True)
        return np.stack([scores[..., span].argmax(-1) for span in self._spans], -1)
