"""A layout names the blocks of an observation, so that they can be matched across a growth."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from rllib_ina.errors import InputError, nearest
from rllib_ina.spec import ranges
from rllib_ina.spec.sizes import Size, label, numbers, shifted

Layout = Callable[..., Mapping[str, int | tuple[int, int] | Mapping[str, Any]]]


@dataclass(frozen=True)
class Block:
    """Plain features, or `count` like entities, which gain `per_size` as the size steps up.

    `per_size` has an entry for each number of the size, less zeros at its end.

    With `rays`, the features are runs of that many: one reading in each direction of a ring.
    `position` has the indices of the features that are coordinates: in a set each entity's, and in
    plain features the agent's own. An entity that equals `padding`, or else is all zeros, is none.
    A set is `ordered` unless someone has said that its order means nothing. With
    `first_option`, the discrete action's options from that one on are its entities, in order.
    With `nearest`, pooled networks read only so many of them.
    """

    name: str
    features: int
    count: int | None = None
    per_size: tuple[int, ...] = ()
    rays: int = 0
    position: tuple[int, ...] = ()
    padding: tuple[float, ...] = ()
    ordered: bool = False
    first_option: int | None = None
    nearest: int | None = None

    def __post_init__(self) -> None:
        for name in ("position", "padding"):  # JSON has lists
            object.__setattr__(self, name, tuple(getattr(self, name)))
        gains = np.trim_zeros(np.atleast_1d(self.per_size), "b")  # format 1 has one number
        object.__setattr__(self, "per_size", tuple(gains.tolist()))

    @property
    def width(self) -> int:
        return self.features * (1 if self.count is None else self.count)

    @property
    def read_count(self) -> int:
        """The entities that pooled networks read."""
        return min(self.count or 0, self.nearest or self.count or 0)

    @property
    def options_end(self) -> int:
        """One past the option of its last entity."""
        return (self.first_option or 0) + (self.count or 0)

    @property
    def readings(self) -> int:
        """The numbers for one entity or one ray."""
        return self.features // (self.rays or 1)

    def read_as(self, other: Block) -> Block:
        """With the fields that saved networks decide, and not the layout, from `other`."""
        return replace(self, ordered=other.ordered, first_option=other.first_option)

    def __str__(self) -> str:
        if self.rays:
            return f"{self.name} {self.readings}×{self.rays} rays"
        options = "" if self.first_option is None else f" (options from {self.first_option})"
        return (
            f"{self.name} {'' if self.count is None else f'{self.count}×'}{self.features}{options}"
        )


Blocks = tuple[Block, ...]


def blocks_at(layout: Layout, size: Size) -> tuple[Block, ...]:
    """Read a user's layout at one size, and note how its sets grow where that is steady."""
    try:
        inspect.signature(layout).bind(*numbers(size))
    except TypeError:
        raise InputError(
            f"The size {label(size)} has {len(numbers(size))} numbers, so the layout must take an "
            "argument for each."
        ) from None
    now, gains = _parse(layout(*numbers(size))), defaultdict(list)
    for axis in range(len(numbers(size))):
        later = [_parse(layout(*numbers(shifted(size, ahead, axis)))) for ahead in (1, 2)]
        for name in now:
            counts = [at[name].count or 0 for at in (now, *later) if name in at]
            steady = len(counts) == 3 and counts[2] - counts[1] == counts[1] - counts[0]
            gains[name].append(counts[1] - counts[0] if steady else 0)
    return tuple(replace(block, per_size=tuple(gains[name])) for name, block in now.items())


def show(blocks: tuple[Block, ...]) -> str:
    return ", ".join(map(str, blocks))


def _parse(entries: Any) -> dict[str, Block]:
    if not isinstance(entries, Mapping):
        raise InputError(f"A layout must return {{name: size}}, not {entries!r}.")
    blocks = {}
    for name, entry in entries.items():
        match entry:
            case Integral() if int(entry) >= 0:
                blocks[name] = Block(str(name), int(entry))
            case (Integral() as count, Integral() as each) if int(count) >= 0 and int(each) > 0:
                blocks[name] = Block(str(name), int(each), int(count))
            case {"rays": Integral() as rays, "readings": Integral() as each} if (
                len(entry) == 2 and int(rays) > 2 and int(each) > 0
            ):
                blocks[name] = Block(str(name), int(rays) * int(each), rays=int(rays))
            case {"features": Integral() as each} if int(each) > 0:
                blocks[name] = _described(str(name), **entry)
            case _:
                raise InputError(
                    f"The layout gives block {name!r} the size {entry!r}. "
                    "Use a number of features, a pair (entities, features of each), "
                    '{"count": entities, "features": of each, "position": [indices]}, or '
                    '{"rays": 3 or more, "readings": of each ray}.'
                )
    own = [len(b.position) for b in blocks.values() if b.position and b.count is None]
    others = {len(b.position) for b in blocks.values() if b.position and b.count is not None}
    if (own or others) and (len(own) != 1 or others != {*own}):
        raise InputError(
            "A layout with positions needs one plain block that has the agent's own, and one or "
            "more sets whose positions have as many coordinates."
        )
    return blocks


def _described(name: str, /, features: int, **options: Any) -> Block:
    indices = f"a list of indices below {features}"
    allowed = {
        "count": ranges.count(0),
        "position": ranges.each(ranges.count(0, features - 1), indices),
        "padding": ranges.each(ranges.number(-math.inf), f"a row of {features} numbers", features),
        "ordered": ranges.FLAG,
        "first_option": ranges.count(0),
        "nearest": ranges.count(1),
    }
    for key, value in options.items():
        if key not in allowed:
            raise InputError(f"The layout's block {name!r} has no {key!r}.{nearest(key, allowed)}")
        allowed[key].check(f"The {key} of the layout's block {name!r}", value)
    if "count" not in options and (stray := options.keys() - {"position"}):
        raise InputError(f"The layout's block {name!r} has {stray.pop()!r}, so it needs a count.")
    count = int(options.pop("count")) if "count" in options else None
    position = tuple(map(int, options.pop("position", ())))
    padding = tuple(map(float, options.pop("padding", ())))
    options |= {key: int(options[key]) for key in options.keys() & {"first_option", "nearest"}}
    if "nearest" in options and ("first_option" in options or options.get("ordered")):
        raise InputError(
            f"The layout's block {name!r} is read in order, so it cannot have 'nearest' too."
        )
    return Block(name, int(features), count, position=position, padding=padding, **options)
