"""A Gymnasium environment whose spaces have one entry for each agent."""

from collections.abc import Mapping, Sized
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from rllib_ina.errors import InputError
from rllib_ina.spec.observations import MASK_KEY


def has_tuple_spaces(env: Any) -> bool:
    spaces = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    listed = [x for x in spaces if isinstance(x, gymnasium.spaces.Tuple | list | tuple)]
    return len(listed) == 2 and len(listed[0]) == len(listed[1])


class TupleEnv(ParallelEnv):
    """Its agents are agent_0, agent_1 and so on. A reward or a flag is one for each, or for all."""

    def __init__(self, env: Any) -> None:
        self.env, self.metadata = env, dict(getattr(env, "metadata", {}))
        self.render_mode = getattr(env, "render_mode", None)
        self.possible_agents = [f"agent_{i}" for i in range(len(env.action_space))]
        self.observation_spaces = self._by_agent(env.observation_space, "observation spaces")
        self.action_spaces = self._by_agent(env.action_space, "action spaces")
        self._actions: dict[str, Any] = {}  # an agent that has finished repeats its last

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, info = self.reset_tuple(seed, options)
        self.agents = list(self.possible_agents)
        return self._by_agent(observations, "observations"), self._infos(info)

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        self._actions |= actions
        joint = tuple(self._actions[agent] for agent in self.possible_agents)
        observations, rewards, terminated, truncated, info = self.step_tuple(joint)
        parts = [
            self._by_agent(observations, "observations"),
            self._for_each(rewards, "rewards"),
            self._for_each(terminated, "terminations"),
            self._for_each(truncated, "truncations"),
            self._infos(info),
        ]
        if len(self.agents) < len(joint):
            parts = [{agent: part[agent] for agent in self.agents} for part in parts]
        self.agents = [a for a in self.agents if not (parts[2][a] or parts[3][a])]
        return parts[0], parts[1], parts[2], parts[3], parts[4]

    def reset_tuple(self, seed: int | None, options: dict | None = None) -> tuple[Any, Any]:
        return self.env.reset(seed=seed, options=options)

    def step_tuple(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        return self.env.step(actions)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, values: Any, what: str) -> dict[str, Any]:
        agents = self.possible_agents
        is_sequence = isinstance(values, Sized) and not isinstance(values, Mapping)
        if not is_sequence or len(values) != len(agents):
            raise InputError(
                f"The environment has {len(agents)} agents, so its {what} must have an entry for "
                f"each, in a tuple or a list. They are {values!r}."
            )
        return dict(zip(agents, values, strict=True))

    def _for_each(self, values: Any, what: str) -> dict[str, Any]:
        if isinstance(values, list | tuple | Mapping) or np.size(values) > 1:
            return self._by_agent(values, what)
        return dict.fromkeys(self.possible_agents, np.asarray(values).item())

    def _infos(self, info: Any) -> dict[str, Any]:
        """Each agent gets the team's info, with its own action mask."""
        if isinstance(info, list | tuple):
            return self._by_agent(info, "infos")
        if not info or MASK_KEY not in info:
            return dict.fromkeys(self.possible_agents, info or {})
        masks = self._by_agent(info[MASK_KEY], "action masks")
        return {agent: {**info, MASK_KEY: mask} for agent, mask in masks.items()}
