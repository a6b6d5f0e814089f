"""What runners hand to learners: the steps that happened, in order."""

from typing import NamedTuple

import numpy as np

from rllib_ina.data.episodes import Episodes
from rllib_ina.spec.team import Arrays

OBSERVED = ("obs", "pixels", "action_mask", "alive", "memory")


class Rollout(NamedTuple):
    """`columns` has arrays [steps, envs, agents, numbers] for each of the team's observers.

    All have what was observed before a step and, as "next_…", after it and before any reset. A role
    also has "action", "reward", "terminated" and its policy's extras, such as "log_prob". These
    are 0 for an agent that is not alive. A recurrent policy adds "memory" and "next_memory".
    """

    columns: list[Arrays]
    ended: np.ndarray  # [steps, envs]: the episode is over
    ages: np.ndarray  # [steps, envs]: the episode's steps before this one
    episodes: Episodes  # those that ended here
    seeds: np.ndarray  # of those episodes

    @property
    def steps(self) -> int:
        return self.ended.size

    def rows(self) -> list[Arrays]:
        """The columns with one row for each step of each env."""
        return [
            {name: x.reshape(self.steps, *x.shape[2:]) for name, x in observer.items()}
            for observer in self.columns
        ]

    def continues(self, role: int) -> np.ndarray:
        """[steps, envs, agents, 1]: whether the agent's next step is in this rollout."""
        alive = self.columns[role]["alive"] > 0
        later = np.concatenate([alive[1:], np.zeros_like(alive[:1])])
        return alive & later & ~self.ended[..., None, None]
