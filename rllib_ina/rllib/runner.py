"""RLlib's EnvRunner around a `Sampler`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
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

from rllib_ina.compat.torch import torch_threads
from rllib_ina.data.episodes import Episodes
from rllib_ina.data.rollout import Rollout
from rllib_ina.data.trials import LONGEST_TRIAL, is_trial
from rllib_ina.env.baselines import Play
from rllib_ina.env.copies import Copy
from rllib_ina.env.dict_envs import DictEnvs
from rllib_ina.env.sampler import Sampler, episode_seeds
from rllib_ina.env.score import team_and_play
from rllib_ina.errors import InputError
from rllib_ina.inference.compiled import CompiledPolicies
from rllib_ina.inference.trained import TrainedTeam, playing_policies
from rllib_ina.nn.distributions import Exploration
from rllib_ina.nn.policy import act_mixed, act_together
from rllib_ina.rllib.episodes import EpisodeListener
from rllib_ina.rllib.growth import factory_of
from rllib_ina.rllib.live_envs import Change, LiveEnvs
from rllib_ina.rllib.modules import Weights, module_mapping
from rllib_ina.rllib.scoreboard import episode_values
from rllib_ina.spec.team import Team
from rllib_ina.train.trainer import make_policies

TRAINING, EVALUATION, MATCHES = "training", "evaluation", "matches"


class Request(NamedTuple):
    """All that changes from one rollout to the next, so that a runner can restart at any time."""

    weights: Weights
    exploration: float
    env_steps: int


class Evaluated(NamedTuple):
    """What RLlib's evaluation asks of a sample."""

    episodes: Episodes
    steps: int
    steps_of_agents: int

    def env_steps(self) -> int:
        return self.steps

    def agent_steps(self) -> int:
        return self.steps_of_agents


class TeamEnvRunner(EnvRunner, Checkpointable):
    metrics: Any

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.team, rule = config._team, config.rule()
        device = str(get_device(config, config.num_gpus_per_env_runner if self.worker_index else 0))
        self.module = config.get_multi_rl_module_spec().build()
        self.module.bind(self.team, make_policies(rule, device))
        self.callbacks = [make() for make in force_list(config.callbacks_class)]
        self._samplers: dict[str, Sampler] = {}  # evaluation never disturbs training's episodes
        self._listeners: dict[str, EpisodeListener] = {}
        self._changes: list[Change] = []  # made through `env`, which later copies get too
        self._compiled: CompiledPolicies | None = None
        self._exploration = rule.last_exploration
        self._rollout_length = config.rollout_length()
        self._resume: dict[str, Any] | None = None  # training's episodes, until they are replayed

    def collect(self, request: Request) -> Rollout:
        """One rollout for training. After an interruption, the same one is played again."""
        self.module.set_weights(request.weights)
        self._exploration = request.exploration
        self.num_env_steps_sampled_lifetime = request.env_steps
        with self._training() as sampler:
            rollout = sampler.run(self._training_play(sampler), self._rollout_length)
            self._sampled(TRAINING)
        return rollout

    @property
    def env(self) -> LiveEnvs:
        def copies() -> list[Any]:
            self._samplers or self._sampler(EVALUATION if self.config.in_evaluation else TRAINING)
            return [copy.env for sampler in self._samplers.values() for copy in sampler.copies]

        def apply(change: Change) -> Any:
            results = [change(env) for env in copies()]
            self._changes.append(change)
            for sampler in self._samplers.values():
                sampler.batch_again()
            return results[0]

        return LiveEnvs(copies, apply)

    @env.setter
    def env(self, env: None) -> None:
        """RLlib sets it to None. The samplers hold the copies."""

    def make_env(self) -> None:
        """Make every copy again, from the config as it now is."""
        self.stop()
        self._resume, self._changes = None, []
        self.__dict__.pop("_evaluation_config", None)

    def play_match(
        self,
        teams: tuple[Weights, Weights],
        second: np.ndarray,
        seeds: np.ndarray,
        max_steps: int,
        budget: int,
    ) -> Episodes:
        """Score a team in which the agents in the mask `second` have the second of `teams`."""
        config, team = self.config, replace(self.team, state=None)
        architecture = config.settings().architecture
        first, other = (playing_policies(team, architecture, weights) for weights in teams)
        play = partial(act_mixed, first, other, [second[positions] for positions in team.positions])
        with self._training() as sampler:
            if isinstance(envs := sampler.envs, DictEnvs):  # more copies would be costly
                with envs.unheard():
                    return sampler.score(play, seeds, max_steps, budget)
            with self._using(MATCHES, team) as batch:
                return batch.score(play, seeds, max_steps, budget)

    def sample(
        self,
        *,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        explore: bool | None = None,
        force_reset: bool = False,
    ) -> list[Evaluated]:
        """Play for evaluation, and log the result."""
        if num_episodes == 0 or num_timesteps == 0:
            return []
        config, (team, play) = self._evaluation_config, self.evaluated_team()
        resets = config.evaluation_force_reset_envs_before_iteration
        with self._using(EVALUATION, team) as sampler:
            explore = config.explore if explore is None else explore
            how = Exploration(self._exploration, sampler.random) if explore else None
            play = play or partial(act_together, self.module.policies, exploration=how)
            if force_reset or (resets and not self.worker_index):  # RLlib asks only remote runners
                sampler.drop_episodes()
            result = self._evaluate(sampler, play, num_timesteps, num_episodes)
        self._sampled(EVALUATION)
        self._log(result, team)
        return [result]

    def evaluated_team(self) -> tuple[Team, Play | None]:
        """The team that evaluation plays and, if that has another size, the way to play it."""
        config = self._evaluation_config
        if config.team_size in (None, self.team.size):
            return replace(self.team, state=None), None
        if config.explore:
            raise InputError("An evaluation at another team size cannot explore.")
        arrays, architecture = self.module.get_weights(), config.settings().architecture
        trained = TrainedTeam(self.team, playing_policies(self.team, architecture, arrays), 0, {})
        return team_and_play(trained, factory_of(config), config.team_size)

    def get_metrics(self) -> dict[str, Any]:
        logged = self.metrics.reduce()
        if not self.config.in_evaluation:  # what it evaluated must not return as training's
            self.metrics = MetricsLogger(root=False, stats_cls_lookup=self.config.stats_cls_lookup)
        return logged

    def get_spaces(self) -> dict[str, Any]:
        roles = {agent: self.team.roles[r] for agent, (r, _) in self.team.index_of.items()}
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
            sampler = self._samplers.get(TRAINING)
            state["episodes"] = self._resume or (sampler and sampler.get_state())
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if isinstance(modules := state.get("rl_module"), dict):
            self.module.set_state(modules)
        if "episodes" in state and not self.worker_index:  # a remote runner's are its own
            if old := self._samplers.pop(TRAINING, None):
                old.close()
            self._resume = state["episodes"]

    def get_ctor_args_and_kwargs(self) -> tuple[tuple, dict[str, Any]]:
        return (), {"config": self.config}

    def assert_healthy(self) -> None:
        assert self.module is not None

    def stop(self) -> None:
        while self._samplers:
            self._samplers.popitem()[1].close()

    @cached_property
    def _evaluation_config(self) -> Any:
        return self.config.get_evaluation_config_object() or self.config

    @contextmanager
    def _training(self) -> Iterator[Sampler]:
        """Training's sampler, with its episodes as they were before any interruption."""
        start = self._resume
        try:
            with self._using(TRAINING) as sampler:
                if start:
                    sampler.set_state(start)
                start, self._resume = sampler.get_state(), None
                yield sampler
        except BaseException as error:
            self._resume = start if isinstance(error, KeyboardInterrupt) else None
            raise

    @contextmanager
    def _using(self, purpose: str, team: Team | None = None) -> Iterator[Sampler]:
        try:
            with torch_threads(max(1, int(self.config.num_cpus_per_env_runner))):
                yield self._sampler(purpose, team)
        except BaseException as error:
            sampler = self._samplers.pop(purpose, None)  # its envs are in an unknown state
            if sampler and isinstance(error, Exception):  # one that has hung may never close
                sampler.discard()
            raise

    def _sampler(self, purpose: str, team: Team | None = None) -> Sampler:
        if purpose in self._samplers:
            return self._samplers[purpose]
        config = self._evaluation_config if purpose == EVALUATION else self.config
        team = team or (self.evaluated_team()[0] if purpose == EVALUATION else self.team)
        index = self.worker_index or 0
        factory, envs = factory_of(config, worker=index), config.num_envs_per_env_runner
        if purpose == EVALUATION:
            # Steps spread over many envs that all start afresh would end no episode.
            by_steps = config.evaluation_duration_unit == "timesteps"
            afresh = by_steps and config.evaluation_force_reset_envs_before_iteration
            envs = 1 if afresh or factory.is_heavy else envs
        if purpose != MATCHES and EpisodeListener.is_needed(self):
            self._listeners[purpose] = EpisodeListener(
                self, module_mapping(team, config.module_ids(team), config.roles)
            )

        def prepare(copy: Copy) -> None:
            kwargs = {"env_runner": self, "metrics_logger": self.metrics, "env": copy.env}
            kwargs["env_context"] = factory.entries(config.team_size)
            given = config.callbacks_on_environment_created
            make_callback("on_environment_created", self.callbacks, given, kwargs=kwargs)
            for change in self._changes:
                change(copy.env)

        entropy = [config.run_seed, index, self.num_env_steps_sampled_lifetime, purpose == TRAINING]
        self._samplers[purpose] = Sampler(
            factory,
            config.team_size,
            team,
            num_envs=envs,
            random=np.random.default_rng(entropy),
            listener=self._listeners.get(purpose),
            prepare=prepare,
            restarts=config.restart_failed_sub_environments,
        )
        return self._samplers[purpose]

    def _training_play(self, sampler: Sampler) -> Play:
        def on_trial(role: str) -> np.ndarray:
            chosen = is_trial(sampler.seeds, self.team, role, config.greedy_share)
            return chosen & (sampler.envs.ages < LONGEST_TRIAL)

        config = self.config
        has_trials = config.greedy_share and any(role.actions.choices for role in self.team.roles)
        trials = on_trial if has_trials else None
        how = Exploration(self._exploration, sampler.random, trials) if config.explore else None
        if config.torch_compile_worker and not config.encoders:
            self._compiled = self._compiled or CompiledPolicies(
                self.module.policies, sampler.envs.count, config.explore
            )
            return partial(self._compiled, exploration=how)
        return partial(act_together, self.module.policies, exploration=how)

    def _evaluate(
        self, sampler: Sampler, play: Play, steps: int | None, episodes: int | None
    ) -> Evaluated:
        if episodes:
            seeds = episode_seeds(episodes, int(sampler.random.integers(2**63)))
            played = sampler.score(play, seeds, self._evaluation_config.eval_max_episode_steps)
            return Evaluated(played, int(played.lengths.sum()), int(played.agent_steps.sum()))
        rollout = sampler.run(
            play, -(-int(steps or 0) // sampler.envs.count) or self._rollout_length
        )
        agent_steps = sum(int(role["alive"].sum()) for role in rollout.columns)
        return Evaluated(rollout.episodes, rollout.steps, agent_steps)

    def _sampled(self, purpose: str) -> None:
        if purpose in self._listeners:
            self._listeners[purpose].sampled()

    def _log(self, result: Evaluated, team: Team) -> None:
        log, episodes = self.metrics.log_value, result.episodes
        log("num_episodes", episodes.size, reduce="sum")
        log("num_env_steps_sampled", result.steps, reduce="sum")
        log(
            "num_env_steps_sampled_lifetime",
            result.steps,
            reduce="lifetime_sum",
            with_throughput=True,
        )
        capped = (("capped_share",), episodes.capped.astype(float), "mean")
        infos = [
            (("info", k), np.array([x]), "mean") for info in episodes.infos for k, x in info.items()
        ]
        for key, values, reduce in (
            *episode_values(episodes, self.config.module_ids(team)),
            capped,
            *infos,
        ):
            for value in values.tolist():
                log(key, value, reduce=reduce)
