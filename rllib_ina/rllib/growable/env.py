"""Any environment that a `EnvFactory` can make, as RLlib's own runners need it."""

from typing import Any

import gymnasium
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rllib_ina.env.factory import EnvFactory, is_rllib_env
from rllib_ina.errors import InputError
from rllib_ina.rllib.growth import factory_of


class ParallelAdapter(MultiAgentEnv):
    """A parallel PettingZoo environment, whose agents may come and go."""

    def __init__(self, env: Any) -> None:
        super().__init__()
        self.env, self.render_mode = env, getattr(env, "render_mode", None)
        self.possible_agents = list(env.possible_agents)
        self.observation_spaces = {a: env.observation_space(a) for a in self.possible_agents}
        self.action_spaces = {a: env.action_space(a) for a in self.possible_agents}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, infos = self.env.reset(seed=seed, options=options or None)
        self.agents = list(self.env.agents)
        return self._of_agents(observations), self._of_agents(infos or {})

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        observations, rewards, terminations, truncations, infos = self.env.step(dict(actions))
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


def make_env(source: EnvFactory, size: int | None, **context: int) -> MultiAgentEnv:
    env = source.make(size, **context)
    return env if is_rllib_env(env) else ParallelAdapter(env)


class SizedEnvRunner(MultiAgentEnvRunner):
    """RLlib's runner, with its environments made at the team's size."""

    def make_env(self) -> None:
        config, source = self.config, factory_of(self.config)
        context = {"worker_index": self.worker_index or 0, "num_workers": config.num_env_runners}
        config.env = lambda _: make_env(source, config.team_size, **context)
        gymnasium.registry.pop("rllib-multi-agent-env-v0", None)  # or each growth would warn
        try:
            super().make_env()
        finally:
            config.env = source.env


def sized_runner(given: type | None) -> type:
    """`SizedEnvRunner`, on top of the user's runner if they have one."""
    if given is None:
        return SizedEnvRunner
    if not issubclass(given, MultiAgentEnvRunner):
        raise InputError(f"env_runner_cls must be a MultiAgentEnvRunner, not {given.__name__}.")
    return type(given.__name__, (SizedEnvRunner, given), {})
