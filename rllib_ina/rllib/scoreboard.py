"""What episodes have scored, under RLlib's result keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rllib_ina.data.episodes import Episodes, mean
from rllib_ina.data.rollout import Rollout
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.team import AgentId, Team

Key = tuple[str, ...]


def episode_values(
    episodes: Episodes, module_ids: Mapping[AgentId, str]
) -> Iterator[tuple[Key, np.ndarray, str]]:
    """Each result's key, its value in each episode, and how to reduce those.

    `module_ids` has the agents in order. An agent counts only in the episodes that it played, and
    a module's return is the sum over its agents, as in RLlib.
    """
    for reduce in ("mean", "min", "max"):
        yield (f"episode_return_{reduce}",), episodes.returns.sum(1), reduce
        yield (f"episode_len_{reduce}",), episodes.lengths, reduce
    yield ("return_per_agent",), episodes.per_agent(), "mean"
    players: dict[Key, list[int]] = {}
    for position, (agent, module) in enumerate(module_ids.items()):
        players["agent_episode_returns_mean", str(agent)] = [position]
        players.setdefault(("module_episode_returns_mean", module), []).append(position)
    for key, positions in players.items():
        if (played := episodes.played[:, positions].any(1)).any():
            yield key, episodes.returns[:, positions][played].sum(1), "mean"


@dataclass
class Scoreboard:
    """The counts of training, and the current team's `recent` episodes."""

    agents: Sequence[AgentId]
    recent: Episodes
    newcomers: Sequence[AgentId] = ()
    env_steps: int = 0
    episodes: int = 0
    agent_steps: dict[AgentId, int] = field(default_factory=dict)

    @classmethod
    def blank(cls, agents: Sequence[AgentId], **counts: Any) -> Scoreboard:
        return cls(agents, Episodes.blank(0, len(agents)), **counts)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Scoreboard:
        board = cls(**state)
        board.recent, board.agent_steps = Episodes(**state["recent"]), dict(board.agent_steps)
        return board

    def get_state(self) -> dict[str, Any]:
        return vars(self) | {"recent": self.recent._asdict(), "agent_steps": dict(self.agent_steps)}

    def record(self, team: Team, rollout: Rollout, window: int) -> None:
        self.env_steps += rollout.steps
        self.episodes += rollout.episodes.size
        for role, columns in zip(team.roles, rollout.columns, strict=False):
            steps = columns["alive"].sum((0, 1, 3), int).tolist()
            for agent, count in zip(role.agents, steps, strict=True):
                self.agent_steps[agent] = self.agent_steps.get(agent, 0) + count
        self.recent = Episodes.join([self.recent, rollout.episodes]).take(slice(-window, None))

    def for_team(self, agents: Sequence[AgentId]) -> Scoreboard:
        return Scoreboard.blank(
            agents,
            newcomers=[agent for agent in agents if agent not in self.agents],
            env_steps=self.env_steps,
            episodes=self.episodes,
            agent_steps=dict(self.agent_steps),
        )

    def by_agent(self) -> dict[AgentId, float]:
        return self.recent.by_agent(self.agents)

    def runner_results(self, before: Scoreboard, ids: Mapping[AgentId, str]) -> dict[str, Any]:
        """`result["env_runners"]` for the iteration that began with the board `before`."""
        results: dict[str, Any] = {
            "agent_episode_returns_mean": {},
            "module_episode_returns_mean": {},
            "num_episodes": self.episodes - before.episodes,
            "num_episodes_lifetime": self.episodes,
            "num_env_steps_sampled": self.env_steps - before.env_steps,
            "num_env_steps_sampled_lifetime": self.env_steps,
            "num_agent_steps_sampled": {
                str(a): self.agent_steps.get(a, 0) - before.agent_steps.get(a, 0)
                for a in self.agents
            },
            "num_agent_steps_sampled_lifetime": {str(a): n for a, n in self.agent_steps.items()},
        }
        in_order = {agent: ids[agent] for agent in self.agents}
        for (*group, name), values, reduce in episode_values(self.recent, in_order):
            value = float(getattr(values, reduce)()) if len(values) else float("nan")
            (results[group[0]] if group else results)[name] = value
        return results


def team_results(
    size: Size,
    agents: Sequence[AgentId],
    newcomers: Sequence[AgentId],
    returns: dict,
    settled: bool,
) -> dict[str, Any]:
    """`result["team"]`. A return is settled once this team has filled the window of episodes."""
    per_agent = mean(list(returns.values()))
    return {
        "size": size,
        "num_agents": len(agents),
        "return_per_agent": per_agent,
        "newcomer_return": mean([returns[agent] for agent in newcomers if agent in returns]),
        "settled_return": per_agent if settled else float("nan"),
    }
