"""Any environment that an `EnvFactory` can make, as RLlib's own runners need it."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_ina.env.describe import agents_of
from rllib_ina.env.factory import EnvFactory, is_rllib_env
from rllib_ina.spec.sizes import Size


class ParallelAdapter(MultiAgentEnv):
    """A parallel PettingZoo environment, whose agents may come and go."""

    def __init__(self, env: Any) -> None:
        super().__init__()
        self.env, self.render_mode = env, getattr(env, "render_mode", None)
        self.possible_agents = list(agents_of(env))
        self.observation_spaces = {a: env.observation_space(a) for a in self.possible_agents}
        self.action_spaces = {a: env.action_space(a) for a in self.possible_agents}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, infos = self.env.reset(seed=seed, options=options or None)
        self.agents = list(self.env.agents)
        return self._of_agents(observations), self._of_agents(infos or {})

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        observations, rewards, terminations, truncations, infos = self.env.step(dict(actions))
        if not isinstance(rewards, Mapping):  # one reward for the team
            rewards = dict.fromkeys(actions, rewards)
        live = [a for a in self.env.agents if not (terminations.get(a) or truncations.get(a))]
        self.agents = [a for a in self.possible_agents if a in actions or a in live]
        left = [a for a in self.agents if a not in live]
        timed_out = [a for a in left if truncations.get(a) and not terminations.get(a)]
        terminated = {a: a in left and a not in timed_out for a in self.agents}
        # At the end only "__all__" says truncated. Were each survivor flagged too, RLlib would
        # take them all for terminated as soon as one agent had been.
        truncated = {a: a in timed_out and bool(live) for a in self.agents}
        return (
            self._of_agents(observations),
            self._of_agents(rewards),
            terminated | {"__all__": not live and not timed_out},
            truncated | {"__all__": not live and bool(timed_out)},
            self._of_agents(infos or {}),
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _of_agents(self, values: dict) -> dict:
        return {agent: values[agent] for agent in self.agents if agent in values}


def make_env(factory: EnvFactory, size: Size | None, **context: int) -> MultiAgentEnv:
    env = factory.make(size, **context)
    return env if is_rllib_env(env) else ParallelAdapter(env)
