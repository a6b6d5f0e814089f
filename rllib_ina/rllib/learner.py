"""RLlib's Learner around the core's `Trainer`."""

from collections.abc import Collection
from typing import Any

import torch
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor
from torch.distributed._functional_collectives import all_reduce

from rllib_ina.data.replay import TeamReplayBuffer
from rllib_ina.data.rollout import Rollout
from rllib_ina.rllib.modules import Weights, module_ids
from rllib_ina.spec.team import AgentId, Team
from rllib_ina.train.threads import tuned_torch
from rllib_ina.train.trainer import Trainer
from rllib_ina.transfer.inheritance import inherit


class TeamLearner(TorchLearner):
    """Every learner holds all transitions and draws its own batches. Gradients are averaged."""

    def build(self) -> None:
        config = self.config
        backend = config.torch_compile_learner_dynamo_backend
        compiles, config.torch_compile_learner = config.torch_compile_learner, False
        self._torch_compile_forward_train = self._torch_compile_complete_update = False
        super().build()
        replay = dict(config.replay_buffer_config)
        self.trainer = Trainer(
            config._team,
            config.settings(),
            replay.pop("type")(config._team, device=str(self.device), **replay),
            seed=config.seed if config.seed is not None else config._entropy,
            frozen=config.frozen_agents(),
            backend=backend if compiles else None,
            reduce=self._mean_over_learners if config.num_learners > 1 else None,
            rank=self._learner_index,
        )
        self.module.bind(config._team, self.trainer.policies)
        self._reports: list[dict[str, Tensor]] = []

    def configure_optimizers(self) -> None:
        """Adam is part of the core's update."""

    def compute_loss_for_module(self, **kwargs: Any) -> Tensor:
        raise TypeError("A team's losses are computed for all its modules at once, in update().")

    def _make_modules_ddp_if_necessary(self) -> None:
        """The core reduces its own gradients."""

    def _log_trainable_parameters(self) -> None:
        """The modules are only views."""

    def update(self, fragments: list[Rollout]) -> Weights:
        """Store the transitions, make the updates that they pay for, and return weights."""
        cpus = self.config.num_cpus_per_learner
        if not self.config.num_learners:
            cpus = self.config.num_cpus_for_main_process
        with tuned_torch(1 if cpus == "auto" else max(1, int(cpus))):
            for fragment in fragments:
                self.trainer.store(fragment.transitions, fragment.returns.mean(1).tolist())
            self._reports = self.trainer.learn() or self._reports
        self._weights_seq_no += 1
        return self.module.get_weights()

    def trained_steps(self) -> int:
        """The steps that all the learners have replayed."""
        batch = self.config.train_batch_size_per_learner * max(1, self.config.num_learners)
        return self.trainer.progress.updates * batch

    def results(self) -> dict[str, dict[str, float]]:
        """The last update's figures for each module, in the environment's units."""
        trainer = self.trainer
        results: dict[str, dict[str, float]] = {
            "__all_modules__": {
                "num_env_steps_trained_lifetime": self.trained_steps(),
                "num_updates_lifetime": trainer.progress.updates,
                "replay_size": len(trainer.replay),
                "advice_weight": trainer.advice_weight if any(trainer.students) else 0.0,
            }
        }
        ids = module_ids(trainer.team, trainer.settings.sharing == "policy")
        for policy, report in zip(trainer.policies, self._reports, strict=False):
            error = report["q"] - report["target"]
            terms = {
                "qf_mean": report["q"],
                "td_error_mean": error.abs(),
                "qf_loss": error.square(),
            }
            terms["total_loss"] = terms["qf_loss"]
            if "policy_q" in report:
                terms["policy_loss"] = -report["policy_q"]
                terms["total_loss"] = terms["qf_loss"] + terms["policy_loss"]
            copies, present = policy.network.copies, report["present"]
            sums = (
                (torch.stack(list(terms.values())) * present).reshape(len(terms), copies, -1).sum(2)
            )
            means = sums / present.reshape(copies, -1).sum(1).clamp(min=1)
            for agent, row in zip(policy.role.agents, means.T.tolist(), strict=False):
                results[ids[agent]] = dict(zip(terms, row, strict=True))
        return results

    def get_state(
        self, components: Collection[str] | str | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, **kwargs)
        del state["should_module_be_updated"]  # the config decides that
        excluded = kwargs.get("not_components")
        if self._check_component("trainer", components, excluded):
            state["trainer"] = self.trainer.get_state()
        if self._check_component("replay", components, excluded):
            state["replay"] = self.trainer.replay.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if "trainer" in state:
            self.trainer.set_state(state["trainer"])
            self._reports = []
        if "replay" in state:
            self.trainer.replay.set_state(state["replay"])
        self.module.set_state(state.get("rl_module", {}))
        self._weights_seq_no += 1

    def inherit(self, state: dict[str, Any], old: Team, returns: dict[AgentId, float]) -> None:
        before = Trainer(old, self.trainer.settings, TeamReplayBuffer(old, 1, self.trainer.device))
        before.set_state(state)
        inherit(self.trainer, before, returns)

    def _mean_over_learners(self, x: Tensor) -> Tensor:
        total = all_reduce(x, "sum", list(range(self.config.num_learners)))
        return torch.ops._c10d_functional.wait_tensor(total + 0) / self.config.num_learners
