"""Whether the learner beats the team that plays, on the same episodes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

RIVALRY = 0.25  # agents compete if their total varies this much less than unrelated returns would
ROUNDING = 1e-6  # of a return

Lineup = Callable[[np.ndarray], np.ndarray]
"""Plays with the learner for the agents in a mask. Returns [episodes, agents], NaN if absent."""


class Lead(NamedTuple):
    """The mean of paired differences in return, and its standard error."""

    mean: float
    error: float

    @classmethod
    def of(cls, new: np.ndarray, old: np.ndarray) -> Lead:
        """From some agents' returns [episodes, agents]."""
        gaps = _per_agent(new) - _per_agent(old)
        rounding = ROUNDING * float(np.abs(np.nan_to_num(old)).mean())
        return cls(float(gaps.mean()), float(gaps.std() / np.sqrt(len(gaps) - 1)) + rounding)


class Result(NamedTuple):
    winners: list[int]  # the roles in which the learner takes over
    leads: list[Lead]  # the learner's, for each role
    returns: np.ndarray  # of the team that plays from now on


def play_match(play: Lineup, standing: np.ndarray, roles: Sequence[list[int]]) -> Result:
    """`standing` has the returns of the team that plays, and `roles` its agents' positions.

    The learner wins whole if no role loses by it. Otherwise roles may be competing, so each is
    tried alone, beside the other roles of the team that plays.
    """
    everyone = np.arange(standing.shape[1])
    together = play(everyone >= 0)
    leads = [Lead.of(together[:, role], standing[:, role]) for role in roles]
    rivals = [_are_rivals(together[:, role], standing[:, role]) for role in roles]
    if all(x.mean > rival * x.error for x, rival in zip(leads, rivals, strict=True)):
        return Result(list(range(len(roles))), leads, together)
    if all(x.mean < -(rival * x.error) for x, rival in zip(leads, rivals, strict=True)):
        return Result([], leads, standing)
    winners: list[int] = []
    taken = everyone < 0
    for r, role in enumerate(roles):
        lineup = taken | np.isin(everyone, role)
        alone = together if lineup.all() else play(lineup)
        leads[r] = lead = Lead.of(alone[:, role], standing[:, role])
        if rivals[r] and abs(lead.mean) <= lead.error:
            leads[r] = _head_to_head(play, standing, taken, role)
        if leads[r].mean > 0:
            winners, taken, standing = [*winners, r], lineup, alone
    return Result(winners, leads, standing)


def _per_agent(returns: np.ndarray) -> np.ndarray:
    return np.nansum(returns, 1) / np.isfinite(returns).sum(1).clip(1)


def _are_rivals(new: np.ndarray, old: np.ndarray) -> bool:
    """Whether one agent's gain is another's loss, so that the role's mean says nothing of skill."""
    both = np.nan_to_num(np.concatenate([old, new]))
    return both.shape[1] > 1 and bool(both.sum(1).var() <= RIVALRY * both.var(0).sum())


def _head_to_head(play: Lineup, standing: np.ndarray, taken: np.ndarray, role: list[int]) -> Lead:
    """The learner plays each side of a role in turn, against the other side as it stands."""
    returns = np.nan_to_num(standing[:, role])
    centred = returns - returns.mean(0)
    with_first = centred[:, 0] @ centred >= 0
    if with_first.all():  # every episode was a draw
        with_first[1:] = False
    mixed = standing.copy()
    for side in (np.array(role)[with_first], np.array(role)[~with_first]):
        mixed[:, side] = play(taken | np.isin(np.arange(len(taken)), side))[:, side]
    return Lead.of(mixed[:, role], standing[:, role])
