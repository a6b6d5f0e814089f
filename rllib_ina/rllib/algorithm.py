"""The Algorithm that every update rule shares: sample, learn, report."""

from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tree
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.tune.utils import deep_update

from rllib_ina import format1
from rllib_ina.compat.ray import cpus_for_good, local_learner, on_learners, set_up, start_ray
from rllib_ina.data.rollout import Rollout
from rllib_ina.errors import InputError, nearest
from rllib_ina.guard.judge import Judge
from rllib_ina.inference.files import fits_json
from rllib_ina.inference.trained import TrainedTeam, load_team, playing_policies
from rllib_ina.rllib.checkpoints import Checkpointed, Location
from rllib_ina.rllib.growth import State
from rllib_ina.rllib.learner import Learning
from rllib_ina.rllib.matches import clock_of, episode_limit, match_seeds, play_match
from rllib_ina.rllib.modules import AgentModule, Weights
from rllib_ina.rllib.runner import Request
from rllib_ina.rllib.runner_group import RunnerGroup
from rllib_ina.rllib.scoreboard import Scoreboard, team_results
from rllib_ina.rllib.validation import MODEL_KEYS
from rllib_ina.rllib.weights import source_network
from rllib_ina.spec.sizes import whole
from rllib_ina.spec.team import AgentId, Team
from rllib_ina.waiting import waiting

SAMPLED = ("env_runners", "num_env_steps_sampled_lifetime")
TRAINED = ("learners", "__all_modules__", "num_env_steps_trained_lifetime")


class TeamAlgorithm(Checkpointed):
    _board: Scoreboard
    _judge = Judge()

    def setup(self, config: Any) -> None:
        if config.num_env_runners or config.num_learners or config.evaluation_num_env_runners:
            start_ray()
            _check_cpus(config)
        with waiting("its runners and learners to start. They may need more cores than Ray has"):
            set_up(self, RunnerGroup)
        self._rule = config.rule()
        if not hasattr(self, "_board"):  # a rebuild keeps it
            self._board = Scoreboard.blank(self.team.agents)
        self._send_weights()
        if self._is_new:
            self.env_runner.evaluated_team()  # refuses a size that these networks cannot play

    @property
    def local_replay_buffer(self) -> Any:
        learner = local_learner(self.learner_group)
        return learner and learner.trainer.buffer

    @local_replay_buffer.setter
    def local_replay_buffer(self, buffer: None) -> None:
        """RLlib sets it to None. It lives with the learner."""

    def training_step(self) -> None:
        """Many rounds of sampling and learning, since a call of this costs RLlib milliseconds."""
        config, board, runners = self.config, self._board, self.env_runner_group
        start, learning = board.env_steps, self._learners(lambda learner: learner.learning())[0]
        rollouts: list[Rollout] = []  # those that the learners do not have yet
        try:
            learning = self._guard(learning)  # in case a match was interrupted
            while board.env_steps - start < max(1, config.min_sample_timesteps_per_iteration):
                exploration = self._rule.exploration(
                    learning.progress.for_schedules, board.episodes
                )
                request = Request(learning.weights, exploration, board.env_steps)
                if runners.num_healthy_remote_workers():  # they sample while the learners learn
                    runners.start_sampling(request)
                    learning = self._learn(rollouts)
                    try:
                        runners.finish_sampling(rollouts, config.sample_timeout_s)
                    finally:
                        self._record(rollouts)
                else:  # also while every remote runner is down
                    rollouts.append(self.env_runner.collect(request))
                    self._record(rollouts[-1:])
                    learning = self._learn(rollouts)
                learning = self._guard(learning)
        except BaseException:
            self.env_runner.module.set_weights(self._weights())  # `get_module` plays these
            raise
        finally:
            if rollouts:
                self._learners(lambda learner: learner.store(rollouts))
        self._count(SAMPLED, board.env_steps)
        self._count(TRAINED, self._learners(lambda learner: learner.trained_steps())[0])
        self.metrics.aggregate(self._send_weights(self._weights()), key="env_runners")

    def step(self) -> dict[str, Any]:
        before = Scoreboard.from_state(self._board.get_state())
        result, board, config = super().step(), self._board, self.config
        learners, horizon = self._learners(lambda x: (x.results(), x.trainer.horizon))[0]
        settled = board.recent.size >= config.metrics_num_episodes_for_smoothing
        ours = {
            "team": team_results(
                self.team.size, board.agents, board.newcomers, board.by_agent(), settled
            ),
            "env_runners": board.runner_results(before, config.module_ids()) | horizon._asdict(),
            "learners": learners,
            "num_env_steps_sampled_lifetime": board.env_steps,
        }
        ours["team"] |= {"info": board.recent.mean_info(), "judging_steps": self._judge.steps}
        return deep_update(result, ours, new_keys_allowed=True)

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """RLlib reports its last evaluation again if no runner completes this one."""
        before = self.metrics.peek(("evaluation", *SAMPLED), default=0)
        results = super().evaluate(parallel_train_future)
        is_new = self.metrics.peek(("evaluation", *SAMPLED), default=0) > before
        return results if is_new or self.config.custom_evaluation_function else {}

    def get_module(self, module_id: AgentId = DEFAULT_MODULE_ID) -> AgentModule:
        """The module with this id, or that of this agent."""
        modules, ids = self.env_runner.module, self.config.module_ids()
        if module_id in ids:
            module, index = modules[ids[module_id]], self.team.index_of[module_id][1]
            return module.for_agent(index) if module.policy.network.shared else module
        if module_id == DEFAULT_MODULE_ID and len(modules) == 1:
            return next(iter(modules.values()))
        if module_id not in modules:
            raise KeyError(f"No module or agent is called {module_id!r}.{nearest(module_id, ids)}")
        return modules[module_id]

    def add_module(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError("This algorithm's modules follow its team: use add_agents or resize.")

    remove_module = add_module

    def get_weights(self, policies: list[AgentId] | None = None) -> dict[AgentId, State]:
        """Copies of the weights of all modules, or of these modules or agents."""
        weights = self.learner_group.get_weights()
        return {name: weights[self._module_id(name)] for name in policies or weights}

    def set_weights(self, weights: dict[AgentId, State]) -> None:
        """Make modules play as those did that `get_weights` gave, at any size of the team."""
        modules = {self._module_id(name): state for name, state in weights.items()}
        for name, state in modules.items():
            source_network(self._rule, self.env_runner.module[name].policy.role, name, state)
        self._learners(lambda learner: learner.set_state({"rl_module": modules}))
        self._judge = self._judge.for_another_team()
        self._send_weights()

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._send_weights()

    def plan_stage(self, steps: int, start: int | None = None) -> None:
        """Fit warm-ups and annealing to a stage of `steps`, from now or from lifetime `start`."""
        length = whole(steps, "A stage's steps")
        end = length + (self._board.env_steps if start is None else start)
        plan = {"stage_length": length, "stage_end": end}
        self._learners(lambda learner: vars(learner.trainer.progress).update(plan))

    def trained_team(self) -> TrainedTeam:
        """A copy of the team as it now plays: what `load_team` would return from a checkpoint."""
        policies = playing_policies(self.team, self._rule.settings.architecture, self._weights())
        return TrainedTeam(self.team, policies, self._board.env_steps, self._origin())

    @staticmethod
    def _get_env_id_and_creator(env: Any, config: Any) -> tuple[Any, None]:
        return env, None  # runners make their own environments

    def _module_id(self, name: AgentId) -> str:
        ids = self.config.module_ids()
        if name not in ids and name not in ids.values():
            raise InputError(f"No module or agent is called {name!r}.{nearest(name, ids)}")
        return ids.get(name, name)

    def _record(self, rollouts: list[Rollout]) -> None:
        for rollout in rollouts:
            self._board.record(self.team, rollout, self.config.metrics_num_episodes_for_smoothing)

    def _guard(self, learning: Learning) -> Learning:
        """Hold a match between the learner and the team that plays, if one is due."""
        share = self._rule.settings.judging_share
        if not learning.is_challenger:
            return learning
        clock = clock_of(self._board, learning.progress, self.config)
        if not self._judge.is_due(clock, share):
            return learning
        teams = self._weights(), learning.weights
        play = partial(
            play_match, self.env_runner_group, teams, episode_limit(self._board, self.config)
        )
        seeds = match_seeds(self.config, clock.now)
        self._judge, verdict = self._judge.hold_match(
            play, self.team.positions, clock, share, seeds
        )
        self._board.env_steps += verdict.steps
        return self._learners(lambda learner: learner.follow(verdict))[0]

    def _learn(self, rollouts: list[Rollout]) -> Learning:
        """Hand `rollouts` over, which leaves the list empty."""
        given, rollouts[:] = rollouts[:], []
        return self._learners(lambda learner: learner.update(given))[0]

    def _learners(self, function: Callable[[Any], Any]) -> list[Any]:
        return on_learners(self.learner_group, function)

    def _weights(self) -> Weights:
        """Those of the team that plays."""
        return self._learners(lambda learner: learner.module.get_weights())[0]

    def _count(self, key: tuple[str, ...], total: int) -> None:
        """Bring one of the lifetime counters that RLlib's own loop reads up to `total`."""
        self.metrics.log_value(
            key, total - self.metrics.peek(key, default=0), reduce="lifetime_sum"
        )

    def _send_weights(self, weights: Weights | None = None) -> list[dict[str, Any]]:
        """Send the weights to every runner, and wait. Returns what the training runners logged."""

        def send(runner: Any) -> dict[str, Any]:
            runner.module.set_weights(current)
            return {} if runner.config.in_evaluation else runner.get_metrics()

        current, runners = weights or self._weights(), self.env_runner_group
        if self.eval_env_runner_group and weights is None:
            self.eval_env_runner_group.foreach_env_runner(send)
        return runners.foreach_env_runner(send, remote_worker_ids=runners.idle)

    def _origin(self) -> dict[str, Any]:
        """What the command line needs to make this environment again, where JSON can say it."""
        config = self.config
        env = config.env
        if not isinstance(env, str) and "<" not in (name := getattr(env, "__qualname__", "<")):
            env = f"{env.__module__}:{name}"
        origin = {
            "algorithm": type(self).__name__,
            "env": env,
            "env_config": dict(config.env_config),
            "size": config.team_size,
            "size_key": config.size_key,
            "newcomers": [self.team.agents.index(agent) for agent in self._board.newcomers],
        }
        return {key: value for key, value in origin.items() if fits_json(value)}

    # The hooks of growth and checkpoints

    def _check_teams(self, config: Any, teams: list[Team]) -> None:
        config.check_teams(teams)

    def _fit(self, config: Any, team: Team) -> None:
        config.fit(team)

    def _snapshot(self) -> State:
        return self._state_with(self._learners(lambda learner: learner.training_state())[0])

    def _undo_point(self) -> State:
        """A local buffer is kept as it is, so that going back needs no memory."""
        if (learner := local_learner(self.learner_group)) is None:
            return self._snapshot()
        trainer = learner.trainer
        return self._state_with({"trainer": trainer.get_state(), "buffer": copy(trainer.buffer)})

    def _state_with(self, learner: State) -> State:
        return {
            "structure": self._structure(),
            "learner": learner,
            "runner": self.env_runner.get_state("episodes"),
            "board": self._board.get_state(),
            "judge": vars(self._judge),
            "iteration": self.training_iteration,
        }

    def _structure(self) -> State:
        return {"rule": self._rule.NAME} | self._rule.settings.group("structure")

    def _check_snapshot(self, snapshot: State, path: Location) -> State:
        changes = self._settings_for(snapshot.get("structure", {}), self._structure(), path)
        if not all(
            np.isfinite(x).all() for x in tree.flatten(snapshot["learner"]["trainer"]["models"])
        ):
            raise InputError(f"{path} holds weights that are NaN or infinite.")
        return changes

    def _settings_for(self, saved: State, own: State, path: Location) -> State:
        """A team keeps its own values of the settings that are newer than format 1."""
        defaults, saved = self.config.defaults(), format1.ADDED | saved
        changes = {
            name: saved[name]
            for name in saved.keys() & format1.ADDED.keys() - {"encoders"}
            if saved[name] != own[name] == defaults[name] and name not in MODEL_KEYS
        }
        for name, value in (own | changes).items():
            if saved.get(name) != value:
                raise InputError(
                    f"{path} was trained with {name}={saved.get(name)!r}, and this algorithm has "
                    f"{value!r}. Use the same algorithm and setting, or from_checkpoint."
                )
        return changes

    def _config_like(self, saved: Team, path: Location, **changes: Any) -> Any:
        """Critics that trained without the environment's state go on without it."""
        config = super()._config_like(saved, path, **changes)
        state = (config or self.config)._team.state
        if state and not saved.state and self.config.use_state == "auto":
            return super()._config_like(saved, path, **changes, use_state=False, state_layout=None)
        if (state and state.blocks) != (saved.state and saved.state.blocks):
            raise InputError(
                f"{path} was trained with another state() of the environment, or another use_state."
            )
        return config

    def _load(self, state: State) -> None:
        learned = state["learner"]
        self._learners(lambda learner: learner.set_state(learned))
        self.env_runner.set_state(state["runner"])
        self._board, self._iteration = Scoreboard.from_state(state["board"]), state["iteration"]
        self._judge = Judge(**state["judge"])
        self._count(SAMPLED, self._board.env_steps)
        self._send_weights()

    def _inherit(self, state: State, old: Team) -> None:
        trainer, returns = state["learner"]["trainer"], self._board.by_agent()
        self._learners(lambda learner: learner.inherit(trainer, old, returns))
        self._board = self._board.for_team(self.team.agents)
        self._judge = self._judge.for_another_team()
        self._send_weights()

    def _plan_scheduled_stage(self) -> None:
        ends = [stage.at_env_steps or 0 for stage in self._stages[self._stages_done :]]
        if left := [end - self._board.env_steps for end in ends if end > self._board.env_steps]:
            self.plan_stage(left[0])

    def _start_from(self, export: Path) -> None:
        """The policies are the export's, and all else starts afresh."""
        trained = load_team(export, encoders=self.config.encoders)
        saved, own = trained.policies[0].network.architecture, self._rule.settings.architecture
        changes = self._settings_for(saved.as_data(), own.as_data(), export)
        config = super()._config_like(trained.team, export, **changes)

        def load(before: State) -> None:
            self._learners(lambda learner: learner.start_from(trained))
            self._board = Scoreboard.blank(self.team.agents, env_steps=trained.env_steps)
            self._judge = Judge()
            self._count(SAMPLED, trained.env_steps)
            self._send_weights()

        self._become(config or self.config.copy(copy_frozen=False), load)
        self._schedule_paused, self._due = False, None
        self._stages_done = self.config.stages_reached()
        self._plan_scheduled_stage()

    def _save_team(self, folder: Path) -> None:
        self.trained_team().save(folder)


def _check_cpus(config: Any) -> None:
    runners = config.num_env_runners + config.evaluation_num_env_runners
    for_a_learner = config.num_cpus_per_learner
    if for_a_learner == "auto":
        for_a_learner = 0 if config.num_gpus_per_learner else 1
    needed = runners * config.num_cpus_per_env_runner + config.num_learners * for_a_learner
    if (cpus := cpus_for_good()) is not None and needed > cpus:
        raise InputError(
            f"{runners} runners and {config.num_learners} learners need {needed:g} cores, and "
            f"this machine has {cpus:g}. Ask for fewer, or lower num_cpus_per_env_runner."
        )
