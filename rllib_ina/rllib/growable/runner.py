"""RLlib's runner, with its environments made at the team's size."""

from collections.abc import Callable
from typing import Any

import gymnasium
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

from rllib_ina.errors import InputError
from rllib_ina.rllib.growable.env import make_env
from rllib_ina.rllib.growth import factory_of
from rllib_ina.spec.limits import MAX_EPISODE_STEPS
from rllib_ina.waiting import logger, waiting


class SizedEnvRunner(MultiAgentEnvRunner):
    failure: Exception | None = None  # what a remote evaluation raised
    is_scoring = False  # it must play whole episodes

    def make_env(self) -> None:
        config, factory = self.config, factory_of(self.config, worker=self.worker_index or 0)
        config.env = lambda _: _Limited(make_env(factory, config.team_size, config._team), self)
        gymnasium.registry.pop("rllib-multi-agent-env-v0", None)  # or each growth would warn
        try:
            super().make_env()
        finally:
            config.env = factory.env

    def sample(self, **options: Any) -> Any:
        self.is_scoring = options.get("num_episodes") is not None
        if self.config.in_evaluation and not self.worker_index:  # RLlib does this if it is remote
            options.setdefault(
                "force_reset", self.config.evaluation_force_reset_envs_before_iteration
            )
        return super().sample(**options)

    def apply(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Keep an evaluation's error for the algorithm. RLlib would only restart the runner."""
        if not self.config.in_evaluation:
            return super().apply(func, *args, **kwargs)
        try:
            return func(self, *args, **kwargs)
        except Exception as error:
            self.failure, self._needs_initial_reset = error, True
            raise

    def take_failure(self) -> str | None:
        """What was raised, as text: an exception need not survive pickling."""
        failure, self.failure = self.failure, None
        return None if failure is None else repr(failure.__cause__ or failure)


class _Limited(gymnasium.Wrapper):
    """Seeds fit int32, a hung call is reported, and a scored episode has a limit on its length."""

    def __init__(self, env: Any, runner: SizedEnvRunner) -> None:
        super().__init__(env)
        self._runner, self._steps = runner, 0

    def __getattr__(self, name: str) -> Any:
        """Callbacks read the user's own attributes from the environment."""
        return getattr(vars(self).get("env"), name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._steps = 0
        with waiting("the environment's reset(), which may have hung"):
            return self.env.reset(seed=seed and seed % 2**31, options=options)

    def step(self, action: Any) -> Any:
        with waiting("the environment's step(), which may have hung"):
            step: Any = self.env.step(action)
        self._steps += 1
        obs, rewards, terminated, truncated, infos = step
        ended = terminated.get("__all__") or truncated.get("__all__")
        if ended or not self._runner.is_scoring or self._steps < MAX_EPISODE_STEPS:
            return step
        logger.warning("An evaluation episode was ended at the limit of %d steps.", self._steps)
        self._runner.metrics.log_value("num_episodes_capped", 1, reduce="sum")
        return obs, rewards, terminated, {**truncated, "__all__": True}, infos


def sized_runner(given: type | None) -> type:
    """`SizedEnvRunner`, on top of the user's runner if they have one."""
    if given is None:
        return SizedEnvRunner
    if not issubclass(given, MultiAgentEnvRunner):
        raise InputError(f"env_runner_cls must be a MultiAgentEnvRunner, not {given.__name__}.")
    return type(given.__name__, (SizedEnvRunner, given), {})
