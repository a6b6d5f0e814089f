"""What the adapters of batched simulators share."""

from functools import cached_property
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv


class OneOfBatch(ParallelEnv):
    """A batch of one, whose episodes each need a seed."""

    def _begin(self, seed: int | None) -> int:
        """The episode's seed. Those that are not given follow from the last one that was."""
        self.agents = list(self.possible_agents)
        if seed is None:
            return int(self._random.integers(2**31))
        self._random = np.random.default_rng(seed)
        return seed

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng()

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
