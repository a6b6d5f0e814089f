"""Agents that spawn under ids that were never used take turns in a fixed number of slots."""

from collections.abc import Callable, Mapping
from typing import Any

from rllib_ina.env.adapters.parallel import ALL, Wrapper
from rllib_ina.errors import InputError
from rllib_ina.spec.team import AgentId, Team


class Slots(Wrapper):
    """The team's agents are the slots. One is free again a step after its agent has finished.

    `own_start` and `own_step` are the latest of each, under the environment's own ids.
    """

    def __init__(self, env: Any, team: Team, role_of: Callable[[AgentId], str]) -> None:
        super().__init__(env)
        self.team, self.role_of, self.possible_agents = team, role_of, team.agents

    def reset(self, seed: int | None = None) -> tuple[dict, dict]:
        self.own_start = observations, infos = self.env.reset(seed=seed)
        self._slots: dict[AgentId, AgentId] = {}
        self._free = {role.name: list(reversed(role.agents)) for role in self.team.roles}
        self._admit(self.env.agents)
        return self._renamed(observations), self._renamed(infos)

    def step(self, actions: dict) -> tuple:
        given = {agent: actions[slot] for agent, slot in self._slots.items() if slot in actions}
        step = self.env.step(dict(given))
        self.own_step = given, step
        finished = dict.fromkeys(a for flags in step[2:4] for a, flag in flags.items() if flag)
        self._admit([agent for agent in self.env.agents if agent not in finished])
        renamed = tuple(map(self._renamed, step))
        for agent in (agent for agent in finished if agent in self._slots):
            self._free[self.role_of(agent)].append(self._slots.pop(agent))
        return renamed

    def _admit(self, live: list[AgentId]) -> None:
        for agent in (agent for agent in live if agent not in self._slots):
            if not (free := self._free.get(role := self.role_of(agent))):
                raise InputError(
                    f"There is no slot left for {agent!r} in the role {role!r}, with "
                    f"{len(self._slots)} agents present. Give the environment a max_num_agents, "
                    "the most that it has at once, and flag each agent that leaves as terminated."
                )
            self._slots[agent] = free.pop()
        self.agents = [self._slots[agent] for agent in live]

    def _renamed(self, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        names = self._slots | {ALL: ALL}
        return {names[agent]: x for agent, x in values.items() if agent in names}
