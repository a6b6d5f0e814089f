"""Any environment that an `EnvFactory` can make, as RLlib's own runners need it."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_ina.env.adapters.parallel import ALL, agents_of, goes_on_empty, live_agents
from rllib_ina.env.copies import Copy, new_copy
from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.team import AgentId, Team


class ParallelAdapter(MultiAgentEnv):
    """A copy's parallel environment, whose agents may come, go and rest."""

    def __init__(self, copy: Copy) -> None:
        super().__init__()
        self.copy, self.env = copy, copy.parallel
        self.render_mode = getattr(self.env, "render_mode", None)
        self.possible_agents = list(agents_of(self.env))
        self.observation_spaces = {a: self.env.observation_space(a) for a in self.possible_agents}
        self.action_spaces = {a: self.env.action_space(a) for a in self.possible_agents}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, infos = self.env.reset(seed=seed, options=options or None)
        self.agents = list(self.env.agents)
        self._latest = self._of_agents(observations)  # of each agent that has not finished
        self._finished: set[AgentId] = set()
        return dict(self._latest), self._of_agents(infos or {})

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        observations, rewards, terminations, truncations, infos = self.env.step(dict(actions))
        if not isinstance(rewards, Mapping):  # one reward for the team
            rewards = dict.fromkeys(self._latest, rewards)
        live = live_agents(self.env, terminations, truncations)
        away = [agent for agent in self._latest if agent not in live]
        left = [agent for agent in away if terminations.get(agent) or truncations.get(agent)]
        self._finished.update(left)
        more_may_come = len(self._finished) < len(self.possible_agents)
        ended = not (live or (goes_on_empty(terminations, truncations) and more_may_come))
        left = away if ended else left
        timed_out = [
            agent
            for agent in left
            if (truncations.get(agent) or truncations.get(ALL)) and not terminations.get(agent)
        ]
        self.agents = [a for a in self.possible_agents if a in self._latest or a in live]
        seen = {a: observations[a] if a in observations else self._latest[a] for a in live + left}
        self._latest = {a: x for a, x in (self._latest | seen).items() if a not in left}
        terminated = {a: a in left and a not in timed_out for a in seen}
        # At the end only "__all__" says truncated. Were each survivor flagged too, RLlib would
        # take them all for terminated as soon as one agent had been.
        truncated = {a: a in timed_out and not ended for a in seen}
        return (
            self._of_agents(seen),
            self._of_agents(rewards),
            terminated | {ALL: ended and not timed_out},
            truncated | {ALL: ended and bool(timed_out)},
            {agent: info for agent, info in (infos or {}).items() if agent in seen},
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.copy.close()

    def _of_agents(self, values: Mapping) -> dict:
        return {agent: values[agent] for agent in self.agents if agent in values}


class Held(gymnasium.Wrapper):
    """A user's own `MultiAgentEnv`, which keeps its indices until it is closed."""

    def __init__(self, copy: Copy) -> None:
        super().__init__(copy.env)
        self.copy = copy

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("env"), name)

    def close(self) -> None:
        self.copy.close()


class _Spaces(dict):
    """The listed agents' spaces, and the `common` one for any other."""

    def __init__(self, listed: Mapping, common: Any) -> None:
        super().__init__(listed)
        self.common = common

    def __missing__(self, agent: AgentId) -> Any:
        return self.common

    def get(self, agent: AgentId, default: Any = None) -> Any:
        return self[agent]


def make_env(factory: EnvFactory, size: Size | None, team: Team) -> Any:
    copy = new_copy(factory, size)
    if not isinstance(copy.env, MultiAgentEnv) or factory.fixed_roles:
        if team.has_fresh_ids:
            copy.close()
            raise InputError(
                "growable() takes fresh ids only from a MultiAgentEnv that has no fixed roles and "
                "needs no process of its own. Use MAPPO, Team DQN or MADDPG-INA."
            )
        return ParallelAdapter(copy)
    env = copy.env
    if team.has_fresh_ids:  # RLlib finds each module's spaces through the ids that are listed
        env.possible_agents = list(team.agents)
    for kind in ("observation_space", "action_space"):
        if getattr(env, f"{kind}s") is None:  # RLlib's vector env cannot read one space for all
            own = {a: getattr(team.roles[team.index_of[a][0]], kind) for a in team.agents}
            setattr(env, f"{kind}s", _Spaces(own, getattr(env, kind)))
    return Held(copy)
