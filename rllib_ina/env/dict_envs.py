"""VectorEnv made of ordinary environments, which speak in dicts keyed by agent id."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from rllib_ina.env.factory import is_rllib_env
from rllib_ina.env.vector import Outcome, VectorEnv
from rllib_ina.spec.team import AgentId, Arrays, Team

NUMBER = float | int


class Listener(Protocol):
    """Hears every reset and step, exactly as the environment returned it."""

    def started(self, world: int, env: Any, observations: dict, infos: dict) -> None: ...

    def stepped(self, world: int, env: Any, actions: dict, step: tuple, ended: bool) -> None: ...


class DictEnvs(VectorEnv):
    """Parallel PettingZoo environments or RLlib `MultiAgentEnv`s. Agents may come and go."""

    def __init__(self, team: Team, envs: list[Any], listener: Listener | None = None) -> None:
        super().__init__(team, len(envs))
        self.envs, self.listener = envs, listener
        self._rllib = is_rllib_env(envs[0])
        self._place = {agent: place for place, agent in enumerate(team.agents)}
        self._live: list[list[AgentId]] = [[] for _ in envs]

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _reset(self, worlds: np.ndarray, seeds: np.ndarray) -> None:
        for seen, role in zip(self.seen, self.team.roles, strict=True):
            for name, blank in role.blank(1).items():
                seen[name][worlds] = blank
        for world, seed in zip(worlds.tolist(), seeds.tolist(), strict=True):
            env = self.envs[world]
            observations, infos = env.reset(seed=seed)
            self._live[world] = list(observations if self._rllib else env.agents)
            self._write(self.seen, world, self._live[world], observations, infos)
            if self.listener:
                self.listener.started(world, env, observations, infos)

    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome:
        seats, shape = self.team.seats, (self.count, len(self.team.agents))
        seen = [role.blank(self.count) for role in self.team.roles]
        outcome = Outcome(
            seen,
            np.zeros(shape, np.float32),
            np.zeros(shape, bool),
            *np.zeros((2, self.count), bool),
        )
        choices = [a.tolist() if a.ndim == 2 and a.dtype.kind != "f" else a for a in actions]
        timed_out = []
        for world in range(self.count) if only is None else np.flatnonzero(only).tolist():
            own = [role[world] for role in choices]
            given = {agent: own[seats[agent][0]][seats[agent][1]] for agent in self._live[world]}
            step = self.envs[world].step(dict(given))
            timed_out += [(world, agent) for agent in self._read(outcome, world, step)]
            if self.listener:
                self.listener.stepped(world, self.envs[world], given, step, outcome.ended[world])
        self.seen = seen
        if timed_out:  # their last observations are for bootstrapping only
            self.seen = [{name: x.copy() for name, x in role.items()} for role in seen]
            for world, agent in timed_out:
                self.seen[seats[agent][0]]["present"][world, seats[agent][1]] = 0
        return outcome

    def _read(self, outcome: Outcome, world: int, step: tuple) -> list[AgentId]:
        """Pack one world's step. Returns the agents that timed out while others go on."""
        observations, rewards, terminations, truncations, infos = step
        acted, place = self._live[world], self._place
        over = terminations.get("__all__") or truncations.get("__all__")
        listed = observations if self._rllib else self.envs[world].agents
        live = [a for a in listed if not (over or terminations.get(a) or truncations.get(a))]
        timed_out = []
        for agent in set(acted).difference(live) if live != acted else ():
            if terminations.get(agent):
                outcome.terminated[world, place[agent]] = True
            elif truncations.get(agent) or truncations.get("__all__"):
                timed_out.append(agent)
            elif over or not self._rllib:
                outcome.terminated[world, place[agent]] = True
            else:
                raise self.fault(
                    world, agent, "its observation is missing, and it has not finished"
                )
            outcome.cut[world] = True
        self._write(outcome.seen, world, live + timed_out, observations, infos)
        for agent, reward in rewards.items():
            try:
                number = reward if isinstance(reward, NUMBER) else np.asarray(reward).item()
                outcome.rewards[world, place[agent]] = number
            except (KeyError, TypeError, ValueError):
                raise self.fault(world, agent, f"it cannot have the reward {reward!r}") from None
        if not self._rllib and (unpaid := [agent for agent in acted if agent not in rewards]):
            raise self.fault(world, unpaid[0], "its reward is missing")
        self._live[world], outcome.ended[world] = live, not live
        return timed_out if live else []

    def _write(
        self,
        seen: list[Arrays],
        world: int,
        agents: list[AgentId],
        observations: Mapping,
        infos: Any,
    ) -> None:
        seats, roles, infos = self.team.seats, self.team.roles, infos or {}
        for agent in agents:
            if agent not in seats:
                raise self.fault(world, agent, "it is not one of possible_agents")
            if agent not in observations:
                raise self.fault(world, agent, "its observation is missing")
            role, seat = seats[agent]
            try:
                roles[role].write(seen[role], (world, seat), observations[agent], infos.get(agent))
            except (TypeError, ValueError) as error:
                raise self.fault(world, agent, error) from None
