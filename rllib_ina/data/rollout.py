"""A run of steps from many worlds, and the n-step transitions made from it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rllib_ina.env.vector import Outcome
from rllib_ina.spec.team import Arrays, Team


class Step(NamedTuple):
    seen: list[Arrays]
    actions: list[np.ndarray]
    outcome: Outcome


@dataclass
class Rollout:
    """What a runner hands back: a row of `returns` [episodes, agents] for each finished episode."""

    returns: np.ndarray
    lengths: np.ndarray
    steps: int
    steps_by_agent: np.ndarray
    terminated: np.ndarray  # the episodes that ended before their time limit
    transitions: list[Arrays] = field(default_factory=list)

    def env_steps(self) -> int:
        return self.steps

    def agent_steps(self) -> int:
        return int(self.steps_by_agent.sum())


def transitions(team: Team, steps: list[Step], gamma: float, n_step: int) -> list[Arrays]:
    """One row for each world and step. A return stops early at a cut or the end of the run."""
    rewards, terminated, cut = (
        np.stack([getattr(step.outcome, name) for step in steps])
        for name in ("rewards", "terminated", "cut")
    )
    end, world = np.indices(cut.shape).reshape(2, -1)
    reward, discount = rewards[end, world], np.full((len(end), 1), gamma, np.float32)
    for _ in range(n_step - 1):
        goes_on = ~cut[end, world] & (end < len(steps) - 1)
        end = end + goes_on
        reward += goes_on[:, None] * discount * rewards[end, world]
        discount[goes_on] *= gamma
    discount = discount * ~terminated[end, world]

    result = []
    for r, places in enumerate(team.places):
        columns = {"action": np.concatenate([step.actions[r] for step in steps])}
        for name in steps[0].seen[r]:
            columns[name] = np.concatenate([step.seen[r][name] for step in steps])
            after = np.stack([step.outcome.seen[r][name] for step in steps])
            columns[f"next_{name}"] = after[end, world]
        columns["action"] *= columns["present"]
        columns["reward"] = reward[:, places, None] * columns["present"]
        columns["discount"] = discount[:, places, None]
        result.append(columns)
    return result
