"""A vector env made of ordinary environments, which speak in dicts keyed by agent id."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from rllib_ina.data.episodes import mean_numbers
from rllib_ina.env.adapters.parallel import ALL, goes_on_empty, live_agents
from rllib_ina.env.adapters.slots import Slots
from rllib_ina.env.copies import Copy
from rllib_ina.env.describe import role_of_fresh_id
from rllib_ina.env.vector import Outcome, VectorEnv
from rllib_ina.errors import InputError
from rllib_ina.spec.team import AgentId, Arrays, Team
from rllib_ina.waiting import logger

NUMBER = float | int
RESTARTS = 10  # of one copy, with no episode finished between them


class Listener(Protocol):
    """Hears every reset and step, exactly as the environment returned it."""

    def started(self, env_index: int, env: Any, observations: dict, infos: dict) -> None: ...

    def stepped(
        self, env_index: int, env: Any, actions: dict, step: tuple, ended: bool
    ) -> None: ...


class DictEnvs(VectorEnv):
    """Agents may come, go and rest. With `on_restart`, a copy that raises is made again."""

    def __init__(
        self,
        team: Team,
        copies: list[Copy],
        listener: Listener | None = None,
        on_restart: Callable[[Copy], None] | None = None,
    ) -> None:
        super().__init__(team, len(copies))
        self.copies, self.listener, self.on_restart = copies, listener, on_restart
        self.envs = list(map(self._view, copies))
        self._position = {agent: position for position, agent in enumerate(team.agents)}
        self._live: list[list[AgentId]] = [[] for _ in copies]
        self._resting: list[set[AgentId]] = [set() for _ in copies]
        self._finished: list[set[AgentId]] = [set() for _ in copies]
        self._infos: list[dict] = [{} for _ in copies]  # each agent's latest
        self._crashes = [0] * len(copies)

    @contextmanager
    def unheard(self) -> Iterator[None]:
        listener, self.listener = self.listener, None
        try:
            yield
        finally:
            self.listener = listener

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
            observations, infos = self._reset_one(env_index, seed)
            self._infos[env_index] = {}
            self._resting[env_index], self._finished[env_index] = set(), set()
            self._live[env_index] = list(self.envs[env_index].agents)
            self._write(self.obs, env_index, self._live[env_index], observations, infos)
            self._write_state(self.obs, env_index)
            if self.listener:
                view = self.envs[env_index]
                start = view.own_start if isinstance(view, Slots) else (observations, infos)
                self.listener.started(env_index, self.copies[env_index].env, *start)

    def _reset_one(self, env_index: int, seed: int) -> tuple:
        while True:
            try:
                return self.envs[env_index].reset(seed=seed)
            except Exception as error:
                self._restart(env_index, error)

    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome:
        index_of, shape = self.team.index_of, (self.count, len(self.team.agents))
        obs = [role.blank(self.count) for role in self.team.observers]
        flags = np.zeros(shape, bool), np.zeros(self.count, bool)
        outcome = Outcome(obs, np.zeros(shape, np.float32), *flags)
        choices = [a.tolist() if a.ndim == 2 and a.dtype.kind != "f" else a for a in actions]
        timed_out, crashed = [], np.zeros(self.count, bool)
        for env_index in range(self.count) if only is None else np.flatnonzero(only).tolist():
            own = [role[env_index] for role in choices]
            given = {
                agent: own[index_of[agent][0]][index_of[agent][1]]
                for agent in self._live[env_index]
            }
            try:
                step = self.envs[env_index].step(dict(given))
            except Exception as error:
                self._restart(env_index, error)
                crashed[env_index] = outcome.ended[env_index] = True
                continue
            timed_out += [(env_index, agent) for agent in self._read(outcome, env_index, step)]
            if self.listener:
                env, ended = self.copies[env_index].env, outcome.ended[env_index]
                if isinstance(view := self.envs[env_index], Slots):
                    given, step = view.own_step
                self.listener.stepped(env_index, env, given, step, ended)
        self.obs = obs
        if timed_out:  # their last observations are for bootstrapping only
            self.obs = [{name: x.copy() for name, x in role.items()} for role in obs]
            for env_index, agent in timed_out:
                self.obs[index_of[agent][0]]["alive"][env_index, index_of[agent][1]] = 0
        if any(self._resting):
            resting = [[agent in own for agent in self.team.agents] for own in self._resting]
            outcome = outcome._replace(resting=np.array(resting))
        return outcome._replace(crashed=crashed) if crashed.any() else outcome

    def _read(self, outcome: Outcome, env_index: int, step: tuple) -> list[AgentId]:
        """Pack one env's step. Returns the agents that timed out while others go on."""
        observations, rewards, terminations, truncations, infos = step
        self._infos[env_index].update(infos or {})
        acted, position = self._live[env_index], self._position
        if not isinstance(rewards, Mapping):  # one reward for the team
            rewards = dict.fromkeys([*acted, *self._resting[env_index]], rewards)
        live, ended = live_agents(self.envs[env_index], terminations, truncations), False
        timed_out: list[AgentId] = []
        if live != acted or not live or self._resting[env_index]:
            ended, timed_out = self._departures(outcome, env_index, step, live)
        self._write(outcome.obs, env_index, live + timed_out, observations, infos)
        for agent, reward in rewards.items():
            try:
                number = reward if isinstance(reward, NUMBER) else np.asarray(reward).item()
                outcome.rewards[env_index, position[agent]] = number
            except KeyError, TypeError, ValueError:
                raise self.fault(
                    env_index, agent, f"it cannot have the reward {reward!r}"
                ) from None
        if unpaid := [agent for agent in acted if agent not in rewards]:
            raise self.fault(env_index, unpaid[0], "its reward is missing")
        self._live[env_index], outcome.ended[env_index] = live, ended
        self._write_state(outcome.obs, env_index, ended=not live)
        return [] if ended else timed_out

    def _departures(
        self, outcome: Outcome, env_index: int, step: tuple, live: list[AgentId]
    ) -> tuple[bool, list[AgentId]]:
        """Whether the episode is over, and who has timed out. One that leaves unflagged rests."""
        observations, _, terminations, truncations, _ = step
        acted, finished = self._live[env_index], self._finished[env_index]
        away = {*acted, *self._resting[env_index]}.difference(live)
        flagged = {agent for agent in away if terminations.get(agent) or truncations.get(agent)}
        finished |= flagged
        more_may_come = self.team.has_fresh_ids or len(finished) < len(self.team.agents)
        ended = not (live or (goes_on_empty(terminations, truncations) and more_may_come))
        self._resting[env_index], timed_out = set() if ended else away - flagged, []
        for agent in away if ended else flagged:
            is_late = truncations.get(agent) or truncations.get(ALL)
            needs_obs = truncations.get(agent) and agent in acted
            if is_late and not terminations.get(agent) and (needs_obs or agent in observations):
                timed_out.append(agent)
            else:
                outcome.terminated[env_index, self._position[agent]] = True
        if ended:
            self._crashes[env_index] = 0
        return ended, timed_out

    def _view(self, copy: Copy) -> Any:
        if not self.team.has_fresh_ids:
            return copy.parallel
        only = self.team.roles[0].name if len(self.team.roles) == 1 else None
        role_of = (lambda agent: only) if only else role_of_fresh_id(copy.factory)
        return Slots(copy.parallel, self.team, role_of)

    def _restart(self, env_index: int, error: Exception) -> None:
        if not self.on_restart or isinstance(error, InputError):
            raise error
        self._crashes[env_index] += 1
        if self._crashes[env_index] > RESTARTS:
            error.add_note(f"The environment was made {RESTARTS} times, and finished no episode.")
            raise error
        logger.warning(
            "The environment raised %r. It is made again, and its episode is lost.", error
        )
        (copy := self.copies[env_index]).remake()
        self.on_restart(copy)
        self.envs[env_index], self._resting[env_index] = self._view(copy), set()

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
                raise self.fault(
                    env_index,
                    agent,
                    (
                        "it is not one of possible_agents. If ids are new each time, give the "
                        "environment a max_num_agents, and no possible_agents"
                    ),
                )
            if agent not in observations:
                raise self.fault(env_index, agent, "its observation is missing")
            role, index = index_of[agent]
            try:
                roles[role].write(
                    obs[role], (env_index, index), observations[agent], infos.get(agent)
                )
            except (TypeError, ValueError) as error:
                raise self.fault(env_index, agent, error) from None
