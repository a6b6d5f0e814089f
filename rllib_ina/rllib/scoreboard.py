"""What training episodes have scored, under RLlib's result keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rllib_ina.data.rollout import Rollout
from rllib_ina.spec.team import AgentId

LIFESPAN_RATE = 0.05  # for each episode


@dataclass
class Scoreboard:
    """`returns` and `lengths` are those of the current team's last episodes."""

    agents: Sequence[AgentId]
    newcomers: Sequence[AgentId] = ()
    env_steps: int = 0
    episodes: int = 0
    agent_steps: dict[AgentId, int] = field(default_factory=dict)
    lifespan: float = 0.0  # the running mean length of the episodes that terminated
    returns: np.ndarray = field(default_factory=lambda: np.zeros(0))
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def record(self, fragment: Rollout, window: int) -> None:
        self.env_steps += fragment.steps
        self.episodes += len(fragment.lengths)
        for agent, steps in zip(self.agents, fragment.steps_by_agent.tolist(), strict=True):
            self.agent_steps[agent] = self.agent_steps.get(agent, 0) + steps
        for length in fragment.lengths[fragment.terminated].tolist():
            self.lifespan += (length - self.lifespan) * (LIFESPAN_RATE if self.lifespan else 1)
        known = self.returns.reshape(-1, len(self.agents))
        self.returns = np.concatenate([known, fragment.returns])[-window:]
        self.lengths = np.concatenate([self.lengths, fragment.lengths])[-window:]

    def for_team(self, agents: Sequence[AgentId]) -> "Scoreboard":
        newcomers = [agent for agent in agents if agent not in self.agents]
        lifetime = (self.env_steps, self.episodes, dict(self.agent_steps), self.lifespan)
        return Scoreboard(agents, newcomers, *lifetime)

    def by_agent(self) -> dict[AgentId, float]:
        if not len(self.lengths):
            return {}
        return dict(zip(self.agents, self.returns.mean(0).tolist(), strict=True))

    def runner_results(self) -> dict[str, Any]:
        totals = self.returns.sum(1) if len(self.lengths) else np.array([np.nan])
        return {
            "episode_return_mean": float(totals.mean()),
            "episode_return_min": float(totals.min()),
            "episode_return_max": float(totals.max()),
            "episode_len_mean": _mean(self.lengths),
            "agent_episode_returns_mean": {str(a): x for a, x in self.by_agent().items()},
            "num_episodes_lifetime": self.episodes,
            "num_env_steps_sampled_lifetime": self.env_steps,
            "num_agent_steps_sampled_lifetime": {str(a): n for a, n in self.agent_steps.items()},
        }


def team_results(
    size: int, agents: Sequence[AgentId], newcomers: Sequence[AgentId], returns: dict, settled: bool
) -> dict[str, Any]:
    """`result["team"]`. A return is settled once this team has filled the window of episodes."""
    per_agent = _mean(list(returns.values()))
    return {
        "size": size,
        "num_agents": len(agents),
        "return_per_agent": per_agent,
        "newcomer_return": _mean([returns[agent] for agent in newcomers if agent in returns]),
        "settled_return": per_agent if settled else float("nan"),
    }


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else float("nan")
