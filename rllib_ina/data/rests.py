"""Agents that act at their own pace. Rewards that come while one rests are its last action's."""

import numpy as np

from rllib_ina.spec.team import Arrays


class Rests:
    """One role's open transitions. Each moves to the step at which its agent's rest ends.

    That row is free, and its next observation is the agent's true next one. So every buffer and
    rule can take it as an ordinary step, however many rollouts the rest has lasted.
    """

    def __init__(self, held: Arrays | None = None) -> None:
        self.held = {name: x.copy() for name, x in (held or {}).items()}

    def drop(self, envs: np.ndarray) -> None:
        if self.held:
            self.held["alive"][envs] = 0

    def delay(self, row: Arrays, resting: np.ndarray) -> Arrays:
        """`row` has a step's observations, actions and rewards; `resting` who rests after it."""
        is_open = self.held["alive"] > 0 if self.held else np.zeros_like(resting)
        owed = self.held.get("reward", 0) * is_open
        row = {
            name: np.where(is_open, self.held.get(name, x), x) if name != "reward" else x + owed
            for name, x in row.items()
        }
        self.held = row | {"alive": row["alive"] * resting}
        return row | {"alive": row["alive"] * ~resting}
