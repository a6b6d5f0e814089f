"""RLlib's Learner around the core's `Trainer`."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from rllib_ina.compat.torch import mean_over_processes, torch_threads
from rllib_ina.data.buffer import Buffer
from rllib_ina.data.rollout import Rollout
from rllib_ina.guard.judge import Verdict
from rllib_ina.inference.trained import TrainedTeam
from rllib_ina.rllib.modules import Weights
from rllib_ina.rllib.weights import policy_arrays, source_network
from rllib_ina.rules.rule import Progress
from rllib_ina.spec.team import AgentId, Team
from rllib_ina.train.trainer import Trainer


class Learning(NamedTuple):
    """The side of a team that learns, as the driver needs it."""

    weights: Weights
    progress: Progress
    is_challenger: bool  # another team plays, and this one has learned since the growth


class TeamLearner(TorchLearner):
    """Every learner holds all transitions and draws its own batches. Gradients are averaged.

    Its modules are those of the team that plays.
    """

    def build(self) -> None:
        config = self.config
        backend = config.torch_compile_learner_dynamo_backend
        compiles, config.torch_compile_learner = config.torch_compile_learner, False
        self._torch_compile_forward_train = self._torch_compile_complete_update = False
        super().build()
        reduce = partial(mean_over_processes, processes=config.num_learners)
        self.trainer = Trainer(
            config.rule(rank=self._learner_index),
            device=str(self.device),
            seed=config.run_seed,
            frozen=config.frozen_agents(),
            backend=backend if compiles else None,
            reduce=reduce if config.num_learners > 1 else None,
        )
        self._bind()

    def configure_optimizers(self) -> None:
        """Adam is part of the core's update."""

    def compute_loss_for_module(self, **kwargs: Any) -> Tensor:
        raise TypeError("A team's losses are computed for all its modules at once, in update().")

    def _make_modules_ddp_if_necessary(self) -> None:
        """The core reduces its own gradients."""

    def _log_trainable_parameters(self) -> None:
        """The modules are only views."""

    def store(self, rollouts: list[Rollout]) -> None:
        with self._threads():
            for rollout in rollouts:
                self.trainer.store(rollout)

    def update(self, rollouts: list[Rollout]) -> Learning:
        """Store the rollouts, and make the updates that are owed."""
        self.store(rollouts)
        with self._threads():
            self.trainer.learn()
        self._weights_seq_no += 1
        return self.learning()

    def follow(self, verdict: Verdict) -> Learning:
        self.trainer.follow(verdict)
        self._weights_seq_no += 1
        return self.learning()

    def learning(self) -> Learning:
        trainer = self.trainer
        weights = [policy.arrays() for policy in trainer.policies]
        is_challenger = trainer.transfer.guarded and not trainer.warming_up
        return Learning(weights, replace(trainer.progress), is_challenger)

    def trained_steps(self) -> int:
        """The steps in all the learners' batches so far."""
        rule = self.trainer.rule
        return self.trainer.progress.updates * rule.batch_size * rule.learners

    def results(self) -> dict[str, dict[str, float]]:
        """The last update's figures for each module, in the environment's units."""
        trainer, ids = self.trainer, self.config.module_ids()
        results: dict[str, dict[str, float]] = {
            "__all_modules__": {
                "num_env_steps_trained_lifetime": self.trained_steps(),
                "num_updates_lifetime": trainer.progress.updates,
                "replay_size": len(trainer.buffer),
                "advice_weight": trainer.transfer.weight,
            }
        }
        for policy, metrics in zip(trainer.policies, trainer.metrics, strict=False):
            copies, alive = policy.network.copies, metrics["alive"]
            names = [name for name in metrics if name != "alive"]
            weighted = torch.stack([metrics[name] * alive for name in names])
            sums = weighted.reshape(len(names), copies, -1).sum(2)
            means = sums / alive.reshape(copies, -1).sum(1).clamp(min=1)
            for agent, row in zip(policy.role.agents, means.T.tolist(), strict=False):
                results[ids[agent]] = dict(zip(names, row, strict=True))
        return results

    def training_state(self) -> dict[str, Any]:
        """The buffer's part is a view, which changes as training goes on."""
        return {"trainer": self.trainer.get_state(), "buffer": self.trainer.buffer.get_state()}

    def get_state(
        self, components: Collection[str] | str | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, **kwargs)
        del state["should_module_be_updated"]  # the config decides that
        excluded = kwargs.get("not_components")
        if self._check_component("trainer", components, excluded):
            state["trainer"] = self.trainer.get_state()
        if self._check_component("buffer", components, excluded):
            state["buffer"] = deepcopy(self.trainer.buffer.get_state())
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if "trainer" in state:
            self.trainer.set_state(state["trainer"])
            self._bind()
        else:
            self._set_modules(state.get("rl_module", {}))
        if isinstance(buffer := state.get("buffer"), Buffer):
            self.trainer.buffer = buffer
        elif buffer:
            self.trainer.buffer.set_state(buffer)
        self._weights_seq_no += 1

    def inherit(self, state: dict[str, Any], old: Team, returns: dict[AgentId, float]) -> None:
        before = Trainer(self.config.rule(old), device=self.trainer.device, seed=self.trainer.seed)
        before.set_state(state)
        self.trainer.inherit(before, returns)
        self._bind()

    def start_from(self, trained: TrainedTeam) -> None:
        """Take on an exported team, whose roles and agents are this one's."""
        self.trainer.progress.env_steps = trained.env_steps
        for role, policy in enumerate(trained.policies):
            arrays = policy.arrays()
            for row in range(policy.network.copies):
                own = {name: x[row : row + 1] for name, x in arrays.items()}
                self.trainer.adopt(role, row, policy.network, own)
        self.trainer.transfer.teach_itself()
        self._bind()

    def _bind(self) -> None:
        self.module.bind(self.config._team, self.trainer.playing)

    def _set_modules(self, states: Mapping[str, Any]) -> None:
        """Every state is checked before any is taken on."""
        trainer, checked = self.trainer, []
        for name, state in states.items():
            module = self.module[name]
            source = source_network(trainer.rule, module.policy.role, name, state)
            role = trainer.playing.index(module.policy)
            checked.append((role, module.row, source, policy_arrays(state)))
        for arguments in checked:
            trainer.adopt(*arguments)

    def _threads(self) -> AbstractContextManager:
        config = self.config
        cpus = (
            config.num_cpus_per_learner if config.num_learners else config.num_cpus_for_main_process
        )
        return torch_threads(1 if cpus == "auto" else max(1, int(cpus)))
