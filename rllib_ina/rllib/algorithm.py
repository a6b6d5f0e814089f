"""The Algorithm that every update rule shares: sample, learn, report."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ray
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.tune.utils import deep_update

from rllib_ina.data.replay import TeamReplayBuffer
from rllib_ina.data.rollout import Rollout
from rllib_ina.errors import InputError, nearest
from rllib_ina.inference.policy import RolePolicy
from rllib_ina.inference.trained import TrainedTeam
from rllib_ina.rllib.checkpoints import Checkpointed, Location
from rllib_ina.rllib.growth import State
from rllib_ina.rllib.modules import AgentModule, Weights, module_ids
from rllib_ina.rllib.runner import Failure, Request
from rllib_ina.rllib.scoreboard import Scoreboard, team_results
from rllib_ina.rllib.startup import start_ray, without_ray
from rllib_ina.spec.team import AgentId, Team


class TeamAlgorithm(Checkpointed):
    def setup(self, config: Any) -> None:
        if config.num_env_runners or config.num_learners or config.evaluation_num_env_runners:
            start_ray()
        with without_ray():
            super().setup(config)
        if self.learner_group.is_local:
            self.local_replay_buffer = self.learner_group._learner.trainer.replay
        self._unlearned: list[Rollout] = []  # sampled while the learner was busy
        if not self._rebuilding:
            self._board = Scoreboard(self.team.agents)
        self._send_weights()

    def training_step(self) -> None:
        """Many rounds of sampling and learning, since a call of this costs RLlib milliseconds."""
        config, board = self.config, self._board
        start, weights = board.env_steps, self._weights()
        while board.env_steps - start < max(1, config.min_sample_timesteps_per_iteration):
            request = Request(
                weights,
                config.exploration(board.env_steps, board.episodes),
                config.horizon(board.lifespan),
                board.env_steps,
            )
            if self.env_runner_group.num_healthy_remote_workers():
                with ThreadPoolExecutor(1) as pool:
                    sampling = pool.submit(self._collect_remotely, request)
                    weights = self._learn() if self._unlearned else weights
                    self._record(sampling.result())
            else:  # also while every remote runner is down
                self._record([self.env_runner.collect(request)])
                weights = self._learn()
        trained = self._learners(lambda learner: learner.trained_steps())[0]
        self._count(("env_runners", "num_env_steps_sampled_lifetime"), board.env_steps)
        self._count(("learners", "__all_modules__", "num_env_steps_trained_lifetime"), trained)
        self.metrics.aggregate(self._send_weights(weights), key="env_runners")

    def step(self) -> dict[str, Any]:
        board = self._board
        steps, episodes = board.env_steps, board.episodes
        result = super().step()
        runners = board.runner_results() | {
            "num_env_steps_sampled": board.env_steps - steps,
            "num_episodes": board.episodes - episodes,
            **self.config.horizon(board.lifespan)._asdict(),
        }
        settled = len(board.lengths) >= self.config.metrics_num_episodes_for_smoothing
        ours = {
            "team": team_results(
                self.team.size, board.agents, board.newcomers, board.by_agent(), settled
            ),
            "env_runners": runners,
            "learners": self._learners(lambda learner: learner.results())[0],
            "num_env_steps_sampled_lifetime": board.env_steps,
        }
        return deep_update(result, ours, new_keys_allowed=True)

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        if self.eval_env_runner_group:  # RLlib's own sync does not wait, and can be lost
            weights = self.env_runner.module.get_weights()
            self.eval_env_runner_group.foreach_env_runner(lambda r: r.module.set_weights(weights))
        with without_ray():
            return super().evaluate(parallel_train_future)

    def get_module(self, module_id: AgentId = DEFAULT_MODULE_ID) -> AgentModule:
        """The module with this id, or that of this agent."""
        modules, ids = (
            self.env_runner.module,
            module_ids(self.team, self.config.sharing == "policy"),
        )
        if module_id in ids:
            module = modules[ids[module_id]]
            return (
                module.in_seat(self.team.seats[module_id][1])
                if module.policy.network.shared
                else module
            )
        if module_id == DEFAULT_MODULE_ID and len(modules) == 1:
            return next(iter(modules.values()))
        if module_id not in modules:
            raise KeyError(f"No module or agent is called {module_id!r}.{nearest(module_id, ids)}")
        return modules[module_id]

    def set_weights(self, weights: dict[AgentId, dict[str, Any]]) -> None:
        """Set modules' weights, as `get_weights` gives them, on the learners and every runner."""
        ids = module_ids(self.team, self.config.sharing == "policy")
        modules = {ids.get(name, name): state for name, state in weights.items()}
        if strays := modules.keys() - ids.values():
            raise InputError(f"No module or agent is called {strays.pop()!r}.")
        self.set_state({"learner_group": {"learner": {"rl_module": modules}}})

    def set_state(self, state: dict[str, Any]) -> None:
        with without_ray():
            super().set_state(state)
        self._send_weights()

    def trained_team(self) -> TrainedTeam:
        """A copy of the team as it now plays: what `load_team` would return from a checkpoint."""
        architecture = self.config.settings().architecture
        policies = [RolePolicy(role, architecture) for role in self.team.roles]
        for policy, arrays in zip(policies, self._weights(), strict=True):
            policy.load({name: torch.tensor(array) for name, array in arrays.items()})
        return TrainedTeam(self.team, policies, self._board.env_steps, self._origin())

    @staticmethod
    def _get_env_id_and_creator(env: Any, config: Any) -> tuple[Any, None]:
        return env, None  # runners make their own environments

    def _create_local_replay_buffer_if_necessary(self, config: Any) -> TeamReplayBuffer | None:
        return None  # replay lives with the learner

    def _record(self, fragments: list[Rollout]) -> None:
        for fragment in fragments:
            self._board.record(fragment, self.config.metrics_num_episodes_for_smoothing)
        self._unlearned += fragments

    def _collect_remotely(self, request: Request) -> list[Rollout]:
        reference = ray.put(request)
        results = self.env_runner_group.foreach_env_runner(
            lambda runner: runner.collect(ray.get(reference)),
            local_env_runner=False,
            timeout_seconds=self.config.sample_timeout_s,
        )
        for result in results:
            if isinstance(result, Failure):
                raise RuntimeError(
                    f"The environment failed on a remote runner:\n{result.traceback}"
                )
        return results

    def _learn(self) -> Weights:
        fragments, self._unlearned = self._unlearned, []
        return self._learners(lambda learner: learner.update(fragments))[0]

    def _learners(self, function: Any) -> list[Any]:
        return self.learner_group._get_results(self.learner_group.foreach_learner(function))

    def _weights(self) -> Weights:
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

        current = weights or self._weights()
        if self.eval_env_runner_group and weights is None:
            self.eval_env_runner_group.foreach_env_runner(send)
        return self.env_runner_group.foreach_env_runner(send)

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
        }
        newcomers = [self.team.agents.index(agent) for agent in self._board.newcomers]
        return {key: value for key, value in origin.items() if _fits_json(value)} | {
            "newcomers": newcomers
        }

    # The hooks of growth and checkpoints

    def _check_teams(self, config: Any, teams: list[Team]) -> None:
        config.check_teams(teams)

    def _fit(self, config: Any, team: Team) -> None:
        config.fit(team)

    def _snapshot(self) -> State:
        learner = self.learner_group.get_state(components=["learner/trainer", "learner/replay"])
        return {
            "architecture": asdict(self.config.settings().architecture),
            "learner": learner["learner"],
            "runner": self.env_runner.get_state("episodes"),
            "unlearned": [asdict(fragment) for fragment in self._unlearned],
            "board": asdict(self._board),
            "iteration": self.training_iteration,
        }

    def _check_snapshot(self, snapshot: State, path: Location) -> None:
        own = asdict(self.config.settings().architecture)
        for name, value in own.items():
            if (saved := snapshot.get("architecture", {}).get(name)) != value:
                raise InputError(
                    f"{path} was trained with {name}={saved!r}, and this algorithm has {value!r}. "
                    "Use the same algorithm and setting, or from_checkpoint."
                )

    def _load(self, state: State) -> None:
        self.learner_group.set_state({"learner": state["learner"]})
        self.env_runner.set_state(state["runner"])
        self._unlearned = [Rollout(**fragment) for fragment in state["unlearned"]]
        self._board, self._iteration = Scoreboard(**state["board"]), state["iteration"]
        self._count(("env_runners", "num_env_steps_sampled_lifetime"), self._board.env_steps)
        self._send_weights()

    def _inherit(self, state: State, old: Team) -> None:
        trainer, returns = state["learner"]["trainer"], self._board.by_agent()
        self._learners(lambda learner: learner.inherit(trainer, old, returns))
        self._board = self._board.for_team(self.team.agents)
        self._send_weights()

    def _save_team(self, folder: Path) -> None:
        self.trained_team().save(folder)


def _fits_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
