"""How far ahead a team looks, where the user has not said."""

from typing import NamedTuple

LONGEST = 100  # steps, which is γ = 0.99
SHARE = 0.5  # of the length of an episode that terminates


class Horizon(NamedTuple):
    gamma: float
    n_step: int

    def stretched(self, lifespan: float) -> "Horizon":
        """Far enough to see the end coming, where episodes terminate after `lifespan` steps.

        A short horizon learns fastest, but a walker that cannot foresee its fall never stands.
        """
        stretch = max(1.0, min(SHARE * lifespan, LONGEST) * (1 - self.gamma))
        return Horizon(1 - (1 - self.gamma) / stretch, round(self.n_step * stretch**0.5))
