"""How far ahead a task makes agents look. A short horizon learns fastest, where it suffices."""

from dataclasses import dataclass, field

import numpy as np

from rllib_ina.data.returns import LONGEST
from rllib_ina.data.rollout import Rollout
from rllib_ina.spec.team import Team

SHARE = 0.5  # of the length of an episode that terminates
EARLIEST = 0.25  # the share of large rewards that counts as the early ones
EPISODES, STEPS = 20, 20_000  # that the running means remember


@dataclass
class Rewards:
    """A role's running central moments. The fourth is split by the episode's step."""

    steps: int = 0
    mean: float = 0.0
    second: float = 0.0
    fourth: list[float] = field(default_factory=lambda: [0.0] * LONGEST)

    @property
    def wait(self) -> float:
        """The steps that may lie between a large reward and its cause.

        If one reward in n stands out, the kurtosis is about n, whatever the units and constant
        costs. A reward that also comes early in episodes needs no such wait.
        """
        by_step = np.cumsum(self.fourth)
        if self.second <= 1e-12 * self.mean**2:
            return 0
        early = 1 + np.searchsorted(by_step, EARLIEST * by_step[-1])
        return float(min(by_step[-1] / self.second / self.second, early))

    def record(self, rewards: np.ndarray, ages: np.ndarray, steps: int) -> None:
        rate, self.steps = steps / (self.steps + steps), min(self.steps + steps, STEPS)
        self.mean += rate * float(rewards.mean() - self.mean)
        squares = np.square(rewards - self.mean)
        self.second += rate * float(squares.mean() - self.second)
        fourth = np.bincount(ages.clip(max=LONGEST - 1), squares**2, LONGEST) / len(rewards)
        self.fourth = (self.fourth + rate * (fourth - self.fourth)).tolist()


@dataclass
class Delays:
    """Agents must see a termination coming, and a large reward that is rare and late."""

    steps_to_termination: float = 0.0  # the mean length of the episodes that terminated
    rewards: dict[str, Rewards] = field(default_factory=dict)  # by role

    @classmethod
    def from_state(cls, state: dict) -> Delays:
        rewards = {role: Rewards(**own) for role, own in state["rewards"].items()}
        return cls(state["steps_to_termination"], rewards)

    @property
    def steps(self) -> float:
        return max([SHARE * self.steps_to_termination, *(x.wait for x in self.rewards.values())])

    def record(self, team: Team, rollout: Rollout) -> None:
        for length in rollout.episodes.lengths[rollout.episodes.terminated].tolist():
            rate = 1 / EPISODES if self.steps_to_termination else 1
            self.steps_to_termination += rate * (length - self.steps_to_termination)
        for role, columns in zip(team.roles, rollout.columns, strict=False):
            step, env, *_ = alive = columns["alive"].nonzero()
            if len(step):
                own = self.rewards.setdefault(role.name, Rewards())
                own.record(
                    columns["reward"][alive].astype(float), rollout.ages[step, env], rollout.steps
                )
