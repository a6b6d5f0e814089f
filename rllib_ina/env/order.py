"""Noticing a layout whose blocks are in the wrong order, although their widths add up."""

from collections.abc import Sequence
from itertools import accumulate, permutations

import numpy as np
from gymnasium import spaces

from rllib_ina.spec.layout import Block
from rllib_ina.spec.team import Role

CLEAR = 0.2  # another order must leave at most this share of the disagreement
NOTICEABLE = 0.25  # of one column's, from 0 to 1


def signatures(role: Role, obs: np.ndarray) -> np.ndarray:
    """[columns, traits]: what the bounds and some observations [rows, columns] say of each."""
    bounds = [spaces.flatten_space(leaf.space) for leaf in role.observations.numbers]
    low, high = (np.concatenate([getattr(x, side) for x in bounds]) for side in ("low", "high"))
    ranks = [np.unique(x, return_inverse=True)[1] for x in (low, high)]  # bounds may grow
    seen = [(obs % 1 == 0).all(0), (obs >= 0).all(0), (obs == obs[0]).all(0)]
    return np.stack([*ranks, *seen], 1).astype(int)


def better_order(roles: Sequence[Role], traits: Sequence[np.ndarray]) -> list[str] | None:
    """For one role at several sizes: an order that makes a feature's columns far more alike."""
    names = [block.name for block in roles[0].blocks]
    if any([block.name for block in role.blocks] != names for role in roles):
        return None

    def disagreement(order: Sequence[int]) -> float:
        columns: dict[tuple[str, int], list[np.ndarray]] = {}
        for role, own in zip(roles, traits, strict=True):
            blocks: list[Block] = [role.blocks[index] for index in order]
            for block, end in zip(blocks, accumulate(b.width for b in blocks), strict=True):
                for column, row in enumerate(own[end - block.width : end]):
                    columns.setdefault((block.name, column % block.features), []).append(row)
        return sum(
            1 - np.unique(rows, axis=0, return_counts=True)[1].max() / len(rows)
            for rows in columns.values()
        )

    given = list(range(len(names)))
    moves = []
    for source, target in permutations(given, 2):
        moves.append(order := given.copy())
        order.insert(target, order.pop(source))
    best, now = min([given, *moves], key=disagreement), disagreement(given)
    is_clear = now >= NOTICEABLE and disagreement(best) <= CLEAR * now
    return [names[index] for index in best] if is_clear else None
