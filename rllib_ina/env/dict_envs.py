"""A vector env made of ordinary environments, which speak in dicts keyed by agent id."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from rllib_ina.data.episodes import mean_numbers
from rllib_ina.env.factory import is_rllib_env
from rllib_ina.env.vector import Outcome, VectorEnv
from rllib_ina.errors import InputError
from rllib_ina.spec.team import AgentId, Arrays, Team

NUMBER = float | int


class Listener(Protocol):
    """Hears every reset and step, exactly as the environment returned it."""

    def started(self, env_index: int, env: Any, observations: dict, infos: dict) -> None: ...

    def stepped(
        self, env_index: int, env: Any, actions: dict, step: tuple, ended: bool
    ) -> None: ...


class DictEnvs(VectorEnv):
    """Parallel PettingZoo environments or RLlib `MultiAgentEnv`s. Agents may come and go."""

    def __init__(self, team: Team, envs: list[Any], listener: Listener | None = None) -> None:
        super().__init__(team, len(envs))
        self.envs, self.listener = envs, listener
        self._rllib = is_rllib_env(envs[0])
        self._position = {agent: position for position, agent in enumerate(team.agents)}
        self._live: list[list[AgentId]] = [[] for _ in envs]
        self._infos: list[dict] = [{} for _ in envs]  # each agent's latest

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def last_infos(self, indices: np.ndarray) -> list[dict[str, float]]:
        """Numbers that stand beside the agents' infos are the whole team's."""
        latest = (self._infos[index] for index in indices)
        return [
            mean_numbers(x.values())
            | mean_numbers([{k: x[k] for k in x if k not in self._position}])
            for x in latest
        ]

    def _reset(self, indices: np.ndarray, seeds: np.ndarray) -> None:
        for obs, role in zip(self.obs, self.team.observers, strict=True):
            for name, blank in role.blank(1).items():
                obs[name][indices] = blank
        for env_index, seed in zip(indices.tolist(), seeds.tolist(), strict=True):
            env = self.envs[env_index]
            observations, infos = env.reset(seed=seed)
            self._infos[env_index] = {}
            self._live[env_index] = list(observations if self._rllib else env.agents)
            self._write(self.obs, env_index, self._live[env_index], observations, infos)
            self._write_state(self.obs, env_index)
            if self.listener:
                self.listener.started(env_index, env, observations, infos)

    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome:
        index_of, shape = self.team.index_of, (self.count, len(self.team.agents))
        obs = [role.blank(self.count) for role in self.team.observers]
        outcome = Outcome(
            obs,
            np.zeros(shape, np.float32),
            np.zeros(shape, bool),
            np.zeros(self.count, bool),
        )
        choices = [a.tolist() if a.ndim == 2 and a.dtype.kind != "f" else a for a in actions]
        timed_out = []
        for env_index in range(self.count) if only is None else np.flatnonzero(only).tolist():
            own = [role[env_index] for role in choices]
            given = {
                agent: own[index_of[agent][0]][index_of[agent][1]]
                for agent in self._live[env_index]
            }
            step = self.envs[env_index].step(dict(given))
            timed_out += [(env_index, agent) for agent in self._read(outcome, env_index, step)]
            if self.listener:
                self.listener.stepped(
                    env_index, self.envs[env_index], given, step, outcome.ended[env_index]
                )
        self.obs = obs
        if timed_out:  # their last observations are for bootstrapping only
            self.obs = [{name: x.copy() for name, x in role.items()} for role in obs]
            for env_index, agent in timed_out:
                self.obs[index_of[agent][0]]["alive"][env_index, index_of[agent][1]] = 0
        return outcome

    def _read(self, outcome: Outcome, env_index: int, step: tuple) -> list[AgentId]:
        """Pack one env's step. Returns the agents that timed out while others go on."""
        observations, rewards, terminations, truncations, infos = step
        self._infos[env_index].update(infos or {})
        acted, position = self._live[env_index], self._position
        if not isinstance(rewards, Mapping):  # one reward for the team
            rewards = dict.fromkeys(acted, rewards)
        over = terminations.get("__all__") or truncations.get("__all__")
        listed = observations if self._rllib else self.envs[env_index].agents
        live = [a for a in listed if not (over or terminations.get(a) or truncations.get(a))]
        timed_out = []
        for agent in set(acted).difference(live) if live != acted else ():
            if terminations.get(agent):
                outcome.terminated[env_index, position[agent]] = True
            elif truncations.get(agent) or truncations.get("__all__"):
                timed_out.append(agent)
            elif over or not self._rllib:
                outcome.terminated[env_index, position[agent]] = True
            else:
                raise self.fault(
                    env_index, agent, "its observation is missing, and it has not finished"
                )
        self._write(outcome.obs, env_index, live + timed_out, observations, infos)
        for agent, reward in rewards.items():
            try:
                number = reward if isinstance(reward, NUMBER) else np.asarray(reward).item()
                outcome.rewards[env_index, position[agent]] = number
            except KeyError, TypeError, ValueError:
                raise self.fault(
                    env_index, agent, f"it cannot have the reward {reward!r}"
                ) from None
        if not self._rllib and (unpaid := [agent for agent in acted if agent not in rewards]):
            raise self.fault(env_index, unpaid[0], "its reward is missing")
        self._live[env_index], outcome.ended[env_index] = live, not live
        self._write_state(outcome.obs, env_index, ended=not live)
        return timed_out if live else []

    def _write_state(self, obs: list[Arrays], env_index: int, ended: bool = False) -> None:
        if (state := self.team.state) is None:
            return
        try:
            state.write(obs[-1], (env_index, 0), self.envs[env_index].state(), None)
        except Exception as error:
            if not ended:
                raise InputError(
                    f"The environment's state() failed at step {self.ages[env_index]} of an "
                    f"episode: {error}. Set use_state=False to train without it."
                ) from error
            for name, column in obs[-1].items():  # many have no state once their agents are gone
                column[env_index] = self.obs[-1][name][env_index]

    def _write(
        self,
        obs: list[Arrays],
        env_index: int,
        agents: list[AgentId],
        observations: Mapping,
        infos: Any,
    ) -> None:
        index_of, roles, infos = self.team.index_of, self.team.roles, infos or {}
        for agent in agents:
            if agent not in index_of:
                raise self.fault(env_index, agent, "it is not one of possible_agents")
            if agent not in observations:
                raise self.fault(env_index, agent, "its observation is missing")
            role, index = index_of[agent]
            try:
                roles[role].write(
                    obs[role], (env_index, index), observations[agent], infos.get(agent)
                )
            except (TypeError, ValueError) as error:
                raise self.fault(env_index, agent, error) from None
