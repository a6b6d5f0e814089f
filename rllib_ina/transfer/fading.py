"""The schedule of advice's weight."""

from collections.abc import Sequence
from dataclasses import dataclass, field

FADED = 8  # half-lives, after which the weight is 0
RETURN_SPEED = 4  # how much faster advice comes back than it fades


@dataclass
class Fading:
    """Advice fades while the team does as well as on its teachers' policy, or else returns."""

    half_lives: float = 0.0
    teachers_returns: list[float] = field(default_factory=list)  # of the warm-up's episodes
    recent_returns: list[float] = field(default_factory=list)  # of as many again

    @property
    def share(self) -> float:
        return 0.5**self.half_lives if self.half_lives < FADED else 0.0

    def record(self, returns: Sequence[float], warming_up: bool) -> None:
        if warming_up or not self.teachers_returns:
            self.teachers_returns += returns
        self.recent_returns = [*self.recent_returns, *returns][-len(self.teachers_returns) :]

    def advance(self, half_lives: float) -> None:
        if sum(self.recent_returns) < sum(self.teachers_returns):
            half_lives *= -RETURN_SPEED
        self.half_lives = min(max(self.half_lives + half_lives, 0), FADED)
