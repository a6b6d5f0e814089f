"""Ways to play that need no training."""

from collections.abc import Callable

import numpy as np

from rllib_ina.spec.team import Arrays, Role, Team

Play = Callable[[list[Arrays]], list[Arrays]]
"""From what each role observes to its "action" [envs, agents, width], as networks give it."""


def random_actions(role: Role, obs: Arrays, random: np.random.Generator) -> np.ndarray:
    draws = random.random((*obs["alive"].shape[:2], role.actions.width), np.float32)
    if role.actions.choices:
        return role.actions.best(draws + obs.get("action_mask", 0))
    return 2 * draws - 1


def random_play(team: Team, random: np.random.Generator) -> Play:
    return lambda obs: [
        {"action": random_actions(role, own, random)}
        for role, own in zip(team.roles, obs, strict=False)
    ]
