"""The hooks through which a stock algorithm grows, saves and restores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tree
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics.stats import LifetimeSumStats

from rllib_ina.compat.ray import on_learners, start_ray
from rllib_ina.errors import InputError, nearest
from rllib_ina.rllib.checkpoints import Checkpointed, Location
from rllib_ina.rllib.growable.learners import read_learner, write_learner, write_weights
from rllib_ina.rllib.growable.rehearsal import rehearse
from rllib_ina.rllib.growable.weights import check_numbers, fit_weights
from rllib_ina.rllib.growable.widening import (
    Misfit,
    Widening,
    forebears,
    inherit_connector,
    role_of,
    shapes,
)
from rllib_ina.rllib.growth import State
from rllib_ina.rllib.scoreboard import team_results
from rllib_ina.spec.team import AgentId, Team
from rllib_ina.waiting import waiting

PIPELINES = ["env_to_module_connector", "module_to_env_connector"]
EVALUATED_STEPS = ("evaluation", "env_runners", "num_env_steps_sampled_lifetime")


class GrowableAlgorithm(Checkpointed):
    """Comes before a stock algorithm among the bases of a class."""

    learner_group: Any
    env_runner_group: Any
    eval_env_runner_group: Any
    _newcomers: Sequence[AgentId] = ()
    _episodes: Sequence[dict[AgentId, float]] = ()  # the returns of this team's last ones

    def setup(self, config: Any) -> None:
        start_ray()
        with waiting("its runners and learners to start. They may need more cores than Ray has"):
            super().setup(config)

    def step(self) -> dict[str, Any]:
        result, window = super().step(), self.config.metrics_num_episodes_for_smoothing
        sampled = result.get("env_runners", {})
        means = sampled.get("agent_episode_returns_mean", {})
        returns = {
            a: means[str(a)] for a in self.agent_ids if np.isfinite(means.get(str(a), np.nan))
        }
        episodes = [*self._episodes, *[returns] * int(sampled.get("num_episodes", 0))]
        self._episodes = episodes[-window:]
        settled = len(self._episodes) >= window
        result["team"] = team_results(
            self.team.size, self.team.agents, self._newcomers, self._returns(), settled
        )
        return result

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """RLlib reports its last evaluation again if no runner completes this one."""
        before = self.metrics.peek(EVALUATED_STEPS, default=0)
        results, group = super().evaluate(*args, **kwargs), self.eval_env_runner_group
        if group and group.num_healthy_remote_workers() < group.num_remote_workers():
            failures = group.foreach_env_runner(
                lambda runner: runner.take_failure(),
                local_env_runner=False,
                healthy_only=False,
                timeout_seconds=self.config.env_runner_health_probe_timeout_s,
            )
            if failure := next(filter(None, failures), None):
                raise RuntimeError(f"An evaluation runner raised {failure}.")
        is_new = self.metrics.peek(EVALUATED_STEPS, default=0) > before
        return results if is_new or self.config.custom_evaluation_function else {}

    def get_weights(self, policies: list[str] | None = None) -> dict[str, State]:
        return deepcopy(super().get_weights(policies))  # RLlib's arrays change as training goes on

    def set_weights(self, weights: Mapping[str, State]) -> None:
        """Set modules' weights, which may come from the team at another size."""
        own, group = self.learner_group.get_weights(), self.learner_group
        for module in weights:
            if module not in own:
                raise InputError(f"There is no module {module!r}.{nearest(module, own)}")
        fitted = {m: fit_weights(self.config, m, x, own[m]) for m, x in weights.items()}
        on_learners(group, lambda x: write_weights(x, fitted))
        update = self._acting_weights()
        for runners in self._runner_groups():
            runners.foreach_env_runner(lambda runner: runner.set_state(update))

    def get_module(self, module_id: AgentId = DEFAULT_MODULE_ID) -> Any:
        """The module with this id, or that of this agent."""
        modules = self.config.policies
        if module_id == DEFAULT_MODULE_ID and len(modules) == 1:
            module_id = next(iter(modules))
        elif module_id not in modules:
            module_id = self.config.module_of.get(module_id, module_id)
        return super().get_module(module_id)

    def add_module(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError("This algorithm's modules follow its team: use add_agents or resize.")

    remove_module = add_module

    @staticmethod
    def _get_env_id_and_creator(env: Any, config: Any) -> tuple[Any, None]:
        return env, None  # runners make their own environments

    def _env_steps(self) -> int:
        return int(self.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0))

    def _returns(self) -> dict[AgentId, float]:
        played = {a: [e[a] for e in self._episodes if a in e] for a in self.team.agents}
        return {agent: float(np.mean(returns)) for agent, returns in played.items() if returns}

    def _runner_groups(self) -> list[Any]:
        return [group for group in (self.env_runner_group, self.eval_env_runner_group) if group]

    def _acting_weights(self) -> State:
        """A runner's state. It has no sequence number, so that older weights are taken too."""
        state = self.learner_group.get_state("learner/rl_module", inference_only=True)
        return {"rl_module": state["learner"]["rl_module"]}

    def _read_learner(self) -> State:
        return on_learners(self.learner_group, read_learner)[0]

    def _read_connectors(self) -> State:
        """From a runner that samples: RLlib does not merge every connector into the local one."""
        remote = self.env_runner_group.healthy_worker_ids()[:1]
        states = self.env_runner_group.foreach_env_runner(
            lambda runner: runner.get_state(PIPELINES), remote_worker_ids=remote
        )
        if not states:  # there is no local runner, and the remote ones are down
            return {name: deepcopy(getattr(self, name).get_state()) for name in PIPELINES}
        return {name: deepcopy(states[-1][name]) for name in PIPELINES}

    def _take_on(self, state: State) -> None:
        """Set the counters, the learners and every runner, and wait for them."""
        self.metrics.reset()
        for path, counter in deepcopy(state["counters"]):
            self.metrics._set_key(path, counter)
        self._newcomers, self._episodes = list(state["newcomers"]), list(state["episodes"])
        self._iteration, env_steps = state["iteration"], self._env_steps()
        group, learned = self.learner_group, state["learner"]
        on_learners(group, lambda x: write_learner(x, learned, env_steps))
        update = state["connectors"] | self._acting_weights()
        update["num_env_steps_sampled_lifetime"] = env_steps

        def restart(runner: Any) -> None:
            runner.set_state(deepcopy(update))
            runner._needs_initial_reset = True

        for runners in self._runner_groups():
            runners.foreach_env_runner(restart)
        for name in PIPELINES if self.env_runner is None else ():
            getattr(self, name).set_state(deepcopy(update[name]))

    # The hooks of growth and checkpoints

    def _check_teams(self, config: Any, teams: list[Team]) -> None:
        rehearse(config, teams)

    def _fit(self, config: Any, team: Team) -> None:
        config.fit(team)

    def _snapshot(self) -> State:
        stats = tree.flatten_with_path(self.metrics.stats)
        return {
            "algorithm": type(self).__name__,
            "module_of": self.config.module_of,
            "learner": self._read_learner(),
            "connectors": self._read_connectors(),
            "counters": deepcopy([(p, x) for p, x in stats if isinstance(x, LifetimeSumStats)]),
            "newcomers": list(self._newcomers),
            "episodes": list(self._episodes),
            "returns": self._returns(),
            "iteration": self.training_iteration,
        }

    def _check_snapshot(self, snapshot: State, path: Location) -> None:
        if snapshot.get("algorithm") != type(self).__name__:
            raise InputError(f"{path} was not saved by {type(self).__name__}. Use from_checkpoint.")
        for module, state in snapshot["learner"]["modules"].items():
            check_numbers(module, state["weights"])

    def _load(self, state: State) -> None:
        saved, own = (
            shapes({name: module["weights"] for name, module in learner["modules"].items()})
            for learner in (state["learner"], self._read_learner())
        )
        if differences := set(saved) ^ set(own):
            module, tensor = min(differences)[0][:2]
            raise InputError(
                f"The checkpoint has other modules than this algorithm, such as {module!r} in its "
                f"tensor {tensor!r}. Use the same policy mapping and model, or from_checkpoint."
            )
        self._take_on(state)

    def _inherit(self, state: State, old: Team) -> None:
        new, returns = self.team, state["returns"]
        connectors = self._read_connectors()
        for name, pipeline in connectors.items():
            for kind, known in state["connectors"][name].items():
                pipeline[kind] = inherit_connector(known, pipeline.get(kind), old, new, returns)
        self._take_on(
            state
            | {
                "learner": state["learner"] | {"modules": self._inherit_modules(state, old)},
                "connectors": connectors,
                "newcomers": [agent for agent in new.agents if agent not in old.index_of],
                "episodes": [],
            }
        )

    def _inherit_modules(self, state: State, old: Team) -> State:
        """A module carries on, or clones the best teammate's that is built like it, or is fresh."""
        new, modules = self.team, self._read_learner()["modules"]
        known, was = state["learner"]["modules"], state["module_of"]
        for module, agent in {m: a for a, m in reversed(self.config.module_of.items())}.items():
            players = [a for a in old.agents if was[a] == module]
            for model in players[:1] or forebears(agent, old, new, state["returns"]):
                heir = model if players and model in new.index_of else agent
                widening = Widening.between(role_of(old, model), role_of(new, heir))
                with suppress(*[] if players else [Misfit]):
                    modules[module] = widening.module(known[was[model]], modules[module])
                    break
        return modules

    def _save_team(self, folder: Path) -> None:
        super()._save_team(folder)
        self.learner_group.save_to_path(folder / "learner_group")  # for RLModule.from_checkpoint
