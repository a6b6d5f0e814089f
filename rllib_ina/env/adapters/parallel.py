"""The one interface that training speaks: PettingZoo's parallel one, with RLlib's "__all__"."""

import re
from typing import Any

from rllib_ina.spec.team import AgentId

ALL = "__all__"


class Wrapper:
    """Forwards whatever it lacks. Its `possible_agents` have a fixed order."""

    _agent_ids = None

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("env"), name)


class FromRLlib(Wrapper):
    """A `MultiAgentEnv`, in which an agent acts when it has an observation."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = env.get_observation_space, env.get_action_space

    @property
    def possible_agents(self) -> tuple[AgentId, ...]:
        return agents_of(self.env) if self.env.possible_agents else ()

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, infos = self.env.reset(seed=seed, **{"options": options} if options else {})
        self.agents = list(observations)
        return observations, infos

    def step(self, actions: dict) -> tuple:
        unpaid = dict.fromkeys(actions, 0.0)
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self.agents = list(observations)
        rewards = unpaid | rewards if isinstance(rewards, dict) else rewards
        return observations, rewards, terminations, truncations, infos


def is_rllib_env(env: Any) -> bool:
    kind = env if isinstance(env, type) else type(env)
    return any(base.__name__ == "MultiAgentEnv" for base in kind.__mro__)


def as_parallel(env: Any) -> Any:
    return FromRLlib(env) if is_rllib_env(env) else env


def live_agents(env: Any, terminations: dict, truncations: dict) -> list[AgentId]:
    """Those who act next, after a step with these flags."""
    if terminations.get(ALL) or truncations.get(ALL):
        return []
    return [a for a in env.agents if not (terminations.get(a) or truncations.get(a))]


def goes_on_empty(terminations: dict, truncations: dict) -> bool:
    """Whether the environment says that its episode is not over, so that nobody need be in it."""
    flags = [x[ALL] for x in (terminations, truncations) if ALL in x]
    return bool(flags) and not any(flags)


def agents_of(env: Any) -> tuple[AgentId, ...]:
    """The agents in the environment's own order, or sorted if it keeps them in a set.

    A set's order changes from one process to the next. RLlib fills `possible_agents` from the set
    `_agent_ids`, and its PettingZoo wrappers do so too, although what they wrap has an order.
    """
    if isinstance(env, FromRLlib):
        return agents_of(env.env) or tuple(getattr(env, "agents", ()))
    agents = getattr(env, "possible_agents", None) or getattr(env, "agents", ())
    if not (isinstance(agents, frozenset | set) or getattr(env, "_agent_ids", None)):
        return tuple(agents)
    wrapped = getattr(env, "par_env", None) or getattr(env, "env", None)
    ordered = agents_of(wrapped) if hasattr(wrapped, "possible_agents") else ()
    position = {agent: index for index, agent in enumerate(ordered)}
    return tuple(sorted(agents, key=lambda a: (position.get(a, len(ordered)), _natural(a))))


def _natural(agent: AgentId) -> list[Any]:
    """A sort key by which agent_2 comes before agent_10."""
    parts = re.split(r"(\d+)", str(agent))
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], repr(agent)]
