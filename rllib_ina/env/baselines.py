"""Ways to play that need no training."""

from collections.abc import Callable

import numpy as np

from rllib_ina.spec.team import Arrays, Role, Team

Play = Callable[[list[Arrays]], list[np.ndarray]]
"""From what each role sees to its actions [worlds, agents, width], as networks give them."""


def random_actions(role: Role, seen: Arrays, random: np.random.Generator) -> np.ndarray:
    draws = random.random((*seen["present"].shape[:2], role.actions.width), np.float32)
    return (
        role.actions.best(draws + seen.get("legal", 0)) if role.actions.choices else 2 * draws - 1
    )


def random_play(team: Team, random: np.random.Generator) -> Play:
    return lambda seen: [
        random_actions(r, s, random) for r, s in zip(team.roles, seen, strict=True)
    ]
