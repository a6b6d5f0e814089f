"""Finished episodes, and the figures that are reported of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np


class Episodes(NamedTuple):
    """One row for each episode. Agents are in the environment's order."""

    returns: np.ndarray  # [episodes, agents]
    agent_steps: np.ndarray  # [episodes, agents]: 0 for an agent that took no part
    lengths: np.ndarray
    terminated: np.ndarray  # it ended before its time limit
    capped: np.ndarray  # scoring stopped it
    infos: np.ndarray  # a dict of the numbers in its last info

    @classmethod
    def blank(cls, count: int, agents: int) -> Episodes:
        by_agent = np.zeros((count, agents)), np.zeros((count, agents), np.float32)
        flags = np.zeros(count, bool), np.zeros(count, bool)
        return cls(*by_agent, np.zeros(count, int), *flags, np.full(count, {}, object))

    @classmethod
    def join(cls, parts: Sequence[Episodes]) -> Episodes:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.lengths)

    @property
    def played(self) -> np.ndarray:
        return self.agent_steps > 0

    def take(self, rows: Any) -> Episodes:
        return Episodes(*(column[rows] for column in self))

    def per_agent(self, positions: Any = slice(None)) -> np.ndarray:
        """The mean return of the agents that played, for each episode in which some did."""
        played = self.played[:, positions]
        totals, counts = (self.returns[:, positions] * played).sum(1), played.sum(1)
        return totals[counts > 0] / counts[counts > 0]

    def by_agent(self, agents: Sequence[Any]) -> dict[Any, float]:
        """Each agent's mean return over the episodes that it played."""
        totals, counts = (self.returns * self.played).sum(0).tolist(), self.played.sum(0).tolist()
        return {a: total / n for a, total, n in zip(agents, totals, counts, strict=True) if n}

    def mean_info(self) -> dict[str, float]:
        return mean_numbers(self.infos)

    def summary(self, newcomers: Sequence[int] = ()) -> dict[str, Any]:
        """The figures of scored episodes. `newcomers` are positions among the agents."""
        per_agent, newcomer = self.per_agent(), self.per_agent(list(newcomers))
        return {
            "episodes": self.size,
            "return_per_agent": mean(per_agent),
            "standard_error": float(per_agent.std() / np.sqrt(max(1, len(per_agent) - 1))),
            "newcomer_return": mean(newcomer) if len(newcomer) else None,
            "episode_length": mean(self.lengths),
            "episode_length_deviation": float(self.lengths.std()),
            "terminated_share": mean(self.terminated),
            "capped_share": mean(self.capped),
            "info": self.mean_info(),
        }


def mean_numbers(infos: Iterable[Any]) -> dict[str, float]:
    """For each key with a finite number or a boolean, the mean over the infos that have one."""
    found: dict[str, list[float]] = {}
    for info in infos:
        for key, value in info.items() if isinstance(info, Mapping) else ():
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if isinstance(value, Real | np.bool_) and math.isfinite(value):
                found.setdefault(str(key), []).append(float(value))
    return {key: fmean(values) for key, values in found.items()}


def mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else float("nan")
