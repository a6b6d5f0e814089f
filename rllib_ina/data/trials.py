"""Finding out whether a role with discrete actions plays better greedily or by drawing them.

Greedy agents without memory can repeat a blocked move for ever, which a draw would break. So a few
of training's episodes are played greedily, and compared with the rest.
"""

import numpy as np

from rllib_ina.data.rollout import Rollout
from rllib_ina.spec.team import Team

LONGEST_TRIAL = 1000  # steps, so that an endless episode still explores
FEWEST, REMEMBERED = 32, 128  # greedy episodes
TO_DRAW, TO_STOP = 2.5, 0.0  # the lead of drawing, in standard errors


def is_trial(seeds: np.ndarray, team: Team, role: str, share: float) -> np.ndarray:
    """Whether a role is greedy in the episodes with these seeds. Roles take turns."""
    names = [own.name for own in team.roles if own.actions.choices]
    if not share or role not in names:
        return np.zeros(len(seeds), bool)
    return seeds % round(len(names) / share) == names.index(role)


class Trials:
    """`sums` has, for each role's drawn and greedy episodes, the fading sums of 1, R and R²."""

    def __init__(self, team: Team, share: float) -> None:
        self.team, self.share = team, share
        self.sums = np.zeros((len(team.roles), 2, 3))

    def record(self, rollout: Rollout) -> None:
        for role, positions, sums in zip(
            self.team.roles, self.team.positions, self.sums, strict=True
        ):
            if self.share and role.actions.choices and len(rollout.seeds):
                seeds = rollout.seeds[rollout.episodes.played[:, positions].any(1)]
                greedy = is_trial(seeds, self.team, role.name, self.share)
                powers = rollout.episodes.per_agent(positions)[:, None] ** np.arange(3)
                sums *= (1 - 1 / REMEMBERED) ** greedy.sum()
                sums += [powers[~greedy].sum(0), powers[greedy].sum(0)]

    def verdict(self, role: int) -> bool | None:
        """Whether the role should draw its actions; None while the evidence is unclear."""
        counts, totals, squares = self.sums[role].T
        if counts.min() < FEWEST:
            return None
        means = totals / counts
        variance = (squares / counts - means**2).max() + 1e-12 * (means**2).max()
        lead, error = means[0] - means[1], np.sqrt(variance * (1 / counts).sum())
        return True if lead > TO_DRAW * error else False if lead <= TO_STOP * error else None
