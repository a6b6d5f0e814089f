"""A layout names the blocks of an observation, so that they can be matched across a growth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from rllib_ina.core.errors import InputError

Layout = Callable[[int], Mapping[str, int | tuple[int, int]]]


@dataclass(frozen=True)
class Block:
    """Plain features, or `count` like entities, which gain `per_size` with each step of size."""

    name: str
    features: int
    count: int | None = None
    per_size: int = 0

    @property
    def width(self) -> int:
        return self.features * (1 if self.count is None else self.count)

    def grown(self, sizes: int) -> "Block":
        return (
            self if self.count is None else replace(self, count=self.count + sizes * self.per_size)
        )


def blocks_at(layout: Layout, size: int) -> tuple[Block, ...]:
    """Read a user's layout at one size, and note how its sets grow where that is steady."""
    now, *later = (_parse(layout(size + ahead)) for ahead in range(3))
    blocks = []
    for name, block in now.items():
        counts = [at[name].count or 0 for at in (now, *later) if name in at]
        steady = len(counts) == 3 and counts[2] - counts[1] == counts[1] - counts[0]
        blocks.append(replace(block, per_size=counts[1] - counts[0]) if steady else block)
    return tuple(blocks)


def show(blocks: tuple[Block, ...]) -> str:
    sizes = (b.features if b.count is None else f"{b.count}×{b.features}" for b in blocks)
    return ", ".join(f"{b.name} {size}" for b, size in zip(blocks, sizes, strict=True))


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
            case _:
                raise InputError(
                    f"The layout gives block {name!r} the size {entry!r}. "
                    "Use a number of features, or a pair (entities, features of each)."
                )
    return blocks
