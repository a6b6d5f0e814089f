"""When the learner meets the team that plays, on how many episodes, and what follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rllib_ina.data.episodes import Episodes
from rllib_ina.guard.match import play_match

MATCHES = 5  # in a planned stage, and on one set of seeds
FEWEST, MOST = 16, 256  # episodes in a match; a short stage has one match of fewer
PLANNED = 0.8  # of the allowed steps, which leaves room for episodes that grow longer
COLLAPSE = 3.0  # standard errors

Play = Callable[[np.ndarray, np.ndarray, int], Episodes | None]
"""From the learner's agents, the seeds and a limit on steps, to None if that limit was too low."""


class Clock(NamedTuple):
    """Steps are lifetime steps."""

    now: int
    stage_start: int
    stage_end: int  # 0 if it is not planned
    episode_length: float  # in training


class Verdict(NamedTuple):
    winners: Sequence[int] = ()  # the roles whose learner takes over
    collapsed: Sequence[int] = ()  # those whose learner goes back to the team that plays
    steps: int = 0


class OutOfSteps(Exception):
    pass


@dataclass(frozen=True)
class Judge:
    """It keeps the playing team's returns on its seeds, so most matches need only the learner's."""

    steps: int = 0  # that all matches have taken
    last_match: int = 0  # the lifetime step at its end
    closed: int = 0  # the end of the last stage that had its closing match
    cost: float = 0.0  # the last match's steps for each seed, less those of the standing returns
    matches: int = 0  # on these seeds
    seeds: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    standing: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    leads: Sequence[float] = ()  # each role's in the last match

    def for_another_team(self) -> Judge:
        return Judge(self.steps, self.last_match, self.closed)

    def is_due(self, clock: Clock, share: float) -> bool:
        """Matches are evenly spaced, and a planned stage ends with one."""
        cost = self._episodes(clock, share) * self._cost(clock)
        period = cost * (1 + 1 / MATCHES) / (PLANNED * share)
        needed = self._needed(clock, share)
        if self._allowance(clock.now, share) < needed:
            return False
        left = clock.stage_end - clock.now - needed
        if clock.stage_end > self.closed and left < period / 2:
            return left <= 0
        return clock.now + cost - max(self.last_match, clock.stage_start) >= period

    def hold_match(
        self, play: Play, roles: Sequence[list[int]], clock: Clock, share: float, fresh: np.ndarray
    ) -> tuple[Judge, Verdict]:
        """`fresh` has `MOST` seeds, in case it needs new ones."""
        count, allowed, spent = self._episodes(clock, share), self._allowance(clock.now, share), [0]
        seeds = (fresh if self._needs_seeds else self.seeds)[:count]

        def returns(learner: np.ndarray) -> np.ndarray:
            if (episodes := play(learner, seeds, allowed - sum(spent))) is None:
                raise OutOfSteps
            spent.append(int(episodes.lengths.sum()))
            return np.where(episodes.played, episodes.returns, np.nan)

        try:
            nobody = np.zeros(sum(map(len, roles)), bool)
            standing = returns(nobody) if self._needs_seeds else self.standing[:count]
            before = sum(spent)
            result = play_match(returns, standing, roles)
        except OutOfSteps:
            return self._after(clock, share, allowed, cost=2 * allowed / count), Verdict(
                steps=allowed
            )
        # A bold learner may dip, so it has collapsed only if it is far behind and not recovering.
        collapsed = [
            r
            for r, (lead, earlier) in enumerate(zip(result.leads, self.leads, strict=False))
            if lead.mean < -COLLAPSE * lead.error and lead.mean < earlier + lead.error < 0
        ]
        judge = self._after(
            clock,
            share,
            sum(spent),
            cost=(sum(spent) - before) / len(seeds),
            matches=1 if self._needs_seeds else self.matches + 1,
            seeds=seeds,
            standing=result.returns,
            leads=[lead.mean for lead in result.leads],
        )
        return judge, Verdict(result.winners, collapsed, sum(spent))

    @property
    def _needs_seeds(self) -> bool:
        """A team that won by luck on its seeds would be hard to beat on them for ever."""
        return not 0 < self.matches < MATCHES

    def _after(self, clock: Clock, share: float, spent: int, **changes: object) -> Judge:
        is_last = clock.now + self._needed(clock, share) >= clock.stage_end
        closed = clock.stage_end if is_last else self.closed
        counts = {"steps": self.steps + spent, "last_match": clock.now + spent, "closed": closed}
        return replace(self, **counts, **changes)  # type: ignore[arg-type]

    def _needed(self, clock: Clock, share: float) -> float:
        """The steps of the next match. On new seeds both teams play."""
        return self._episodes(clock, share) * self._cost(clock) * (2 if self._needs_seeds else 1)

    def _allowance(self, now: int, share: float) -> int:
        """The most steps that a match can take with all matches still within `share` of the run."""
        return int((share * now - self.steps) / (1 - share))

    def _cost(self, clock: Clock) -> float:
        return self.cost or clock.episode_length

    def _episodes(self, clock: Clock, share: float) -> int:
        """A stage with no planned end has longer and rarer matches as it goes on."""
        length = max(clock.stage_end, clock.now) - clock.stage_start
        affordable = PLANNED * share * length / self._cost(clock)
        count = int(np.clip(affordable / (MATCHES + 1), FEWEST, MOST))
        if clock.stage_end > self.closed:  # it must be able to pay for its closing match
            allowed = PLANNED * self._allowance(clock.stage_end, share) / self._cost(clock)
            count = max(2, min(count, int(min(affordable, allowed) / 2)))
        return count if self._needs_seeds else min(count, len(self.seeds))
