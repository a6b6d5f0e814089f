"""RLlib's EnvRunner around a `Sampler`."""

import math
import traceback
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list
from ray.rllib.utils.checkpoints import Checkpointable
from ray.rllib.utils.framework import get_device
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_ina.data.horizon import Horizon
from rllib_ina.data.rollout import Rollout
from rllib_ina.env.baselines import Play
from rllib_ina.env.sampler import Sampler
from rllib_ina.env.score import episode_seeds
from rllib_ina.inference.compiled import CompiledPolicies
from rllib_ina.inference.policy import Exploration, RolePolicy, act_together
from rllib_ina.rllib.episodes import EpisodeListener
from rllib_ina.rllib.growth import factory_of
from rllib_ina.rllib.modules import Weights
from rllib_ina.train.threads import tuned_torch


class Request(NamedTuple):
    """All that changes from one fragment to the next, so that a runner can restart at any time."""

    weights: Weights
    exploration: float
    horizon: Horizon
    env_steps: int


class Failure(NamedTuple):
    """An error on a remote runner. Raised there, it would only start a loop of restarts."""

    traceback: str


class TeamEnvRunner(EnvRunner, Checkpointable):
    metrics: Any

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.team = config._team
        device = str(get_device(config, config.num_gpus_per_env_runner if self.worker_index else 0))
        architecture = config.settings().architecture
        self.module = config.get_multi_rl_module_spec().build()
        self.module.bind(self.team, [RolePolicy(r, architecture, device) for r in self.team.roles])
        self.callbacks = [make() for make in force_list(config.callbacks_class)]
        self._samplers: dict[str, Sampler] = {}  # evaluation never disturbs training's episodes
        self._listeners: dict[str, EpisodeListener] = {}
        self._compiled: CompiledPolicies | None = None
        self._exploration = config.exploration(math.inf, math.inf)

    def collect(self, request: Request) -> Rollout | Failure:
        """One fragment of training experience."""
        config = self.config
        self.module.set_weights(request.weights)
        self._exploration = request.exploration
        self.num_env_steps_sampled_lifetime = request.env_steps
        try:
            sampler = self._sampler("training")
            with tuned_torch(max(1, int(config.num_cpus_per_env_runner))):
                play = self._play(sampler, config.explore, config.torch_compile_worker)
                fragment = sampler.run(play, config.rollout_fragment_length, *request.horizon)
            self._sampled("training")
            return fragment
        except BaseException as error:
            self._samplers.pop("training", None)  # its episodes are in an unknown state
            if self.worker_index and isinstance(error, Exception):
                return Failure(traceback.format_exc())
            raise

    def sample(
        self,
        *,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        explore: bool | None = None,
        force_reset: bool = False,
    ) -> list[Rollout]:
        """Play for evaluation, and log the result."""
        config = self.config
        if explore is None:
            explore = (
                config if config.in_evaluation else config.get_evaluation_config_object()
            ).explore
        if num_episodes == 0 or num_timesteps == 0:
            return []
        sampler = self._sampler("evaluation")
        with tuned_torch(max(1, int(config.num_cpus_per_env_runner))):
            play = self._play(sampler, explore)
            if num_episodes:
                seeds = episode_seeds(num_episodes, int(sampler.random.integers(2**63)))
                fragment = sampler.score(play, seeds)
            else:
                steps = -(-int(num_timesteps or 0) // sampler.worlds.count)
                fragment = sampler.run(play, steps or config.rollout_fragment_length)
        self._sampled("evaluation")
        self._log(fragment)
        return [fragment]

    def get_metrics(self) -> dict[str, Any]:
        logged = self.metrics.reduce()
        if not self.config.in_evaluation:  # what it evaluated must not return as training's
            self.metrics = MetricsLogger(root=False, stats_cls_lookup=self.config.stats_cls_lookup)
        return logged

    def get_spaces(self) -> dict[str, Any]:
        roles = {agent: self.team.roles[r] for agent, (r, _) in self.team.seats.items()}
        joint = (
            spaces.Dict([(agent, role.observation_space) for agent, role in roles.items()]),
            spaces.Dict([(agent, role.action_space) for agent, role in roles.items()]),
        )
        return {INPUT_ENV_SPACES: joint, INPUT_ENV_SINGLE_SPACES: joint}

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = {}
        if self._check_component("rl_module", components, not_components):
            state["rl_module"] = self.module.get_state()
        if self._check_component("episodes", components, not_components):
            sampler = self._samplers.get("training")
            state["episodes"] = sampler and sampler.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if isinstance(modules := state.get("rl_module"), dict):
            self.module.set_state(modules)
        if "episodes" in state and not self.worker_index:  # a remote runner's are its own
            if old := self._samplers.pop("training", None):
                old.close()
            if state["episodes"]:
                self._sampler("training").set_state(state["episodes"])

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (), {"config": self.config}

    def assert_healthy(self) -> None:
        assert self.module is not None

    def stop(self) -> None:
        while self._samplers:
            self._samplers.popitem()[1].close()

    def _sampler(self, purpose: str) -> Sampler:
        if purpose not in self._samplers:
            config, index = self.config, self.worker_index or 0
            seed = config.seed if config.seed is not None else config._entropy
            entropy = [seed, index, self.num_env_steps_sampled_lifetime, purpose == "training"]
            if EpisodeListener.is_needed(self):
                self._listeners[purpose] = EpisodeListener(self)
            self._samplers[purpose] = sampler = Sampler(
                factory_of(config),
                config.team_size,
                self.team,
                worlds=config.num_envs_per_env_runner,
                random=np.random.default_rng(entropy),
                listener=self._listeners.get(purpose),
                worker_index=index,
            )
            self.env = sampler.envs[0]
            kwargs = {"env_runner": self, "metrics_logger": self.metrics, "env": self.env}
            make_callback(
                "on_environment_created",
                self.callbacks,
                config.callbacks_on_environment_created,
                kwargs=kwargs | {"env_context": factory_of(config).entries(config.team_size)},
            )
        return self._samplers[purpose]

    def _play(self, sampler: Sampler, explore: bool, compiled: bool = False) -> Play:
        how = Exploration(self._exploration, sampler.random) if explore else None
        if compiled:
            self._compiled = self._compiled or CompiledPolicies(
                self.module.policies, sampler.worlds.count, explore
            )
            return partial(self._compiled, exploration=how)
        return partial(act_together, self.module.policies, exploration=how)

    def _sampled(self, purpose: str) -> None:
        if purpose in self._listeners:
            self._listeners[purpose].sampled()

    def _log(self, fragment: Rollout) -> None:
        log = self.metrics.log_value
        log("num_episodes", len(fragment.returns), reduce="sum")
        log("num_env_steps_sampled", fragment.steps, reduce="sum")
        log(
            "num_env_steps_sampled_lifetime",
            fragment.steps,
            reduce="lifetime_sum",
            with_throughput=True,
        )
        for returns, length in zip(
            fragment.returns.tolist(), fragment.lengths.tolist(), strict=True
        ):
            for reduce in ("mean", "min", "max"):
                log(f"episode_return_{reduce}", sum(returns), reduce=reduce)
            log("episode_len_mean", length, reduce="mean")
            log("return_per_agent", sum(returns) / len(returns), reduce="mean")
            for agent, own in zip(self.team.agents, returns, strict=True):
                log(("agent_episode_returns_mean", str(agent)), own, reduce="mean")
