"""What the rules that learn from replay share: n-step targets and target networks."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rllib_ina.data.replay import AdviceReplayBuffer, TeamReplayBuffer
from rllib_ina.data.returns import Horizon, n_step_transitions
from rllib_ina.data.rollout import Rollout
from rllib_ina.errors import InputError, nearest
from rllib_ina.nn.model import Model, Models
from rllib_ina.rules.rule import Batch, Draw, Estimate, Progress, Rule
from rllib_ina.spec.ranges import POSITIVE, SHARE, Range, count, number, optional
from rllib_ina.spec.settings import SEQUENCE, Scheduled, Settings, setting
from rllib_ina.spec.sizes import whole
from rllib_ina.spec.team import Arrays

STEPS_A_SEQUENCE = 8  # the unrelated steps that one sequence stands for in a batch


@dataclass(frozen=True)
class ReplaySettings(Settings):
    n_step: int | None = setting(
        None, optional(count(1)), "Steps of reward in a target. None follows the discount."
    )
    tau: float = setting(0.04, SHARE, "How far a soft update moves the target networks.")
    target_network_update_freq: int = setting(
        0, number(0), "Sampled steps between soft updates. 0 means at every update."
    )
    training_intensity: float = setting(9.6, POSITIVE, "Replayed steps for each sampled one.")
    num_steps_sampled_before_learning_starts: int = setting(
        2000, number(0), "Steps before the first update at each size."
    )
    replay_buffer_config: Mapping[str, Any] = setting(
        {"type": AdviceReplayBuffer, "capacity": None},
        Range(lambda x: isinstance(x, Mapping), 'a dict such as {"capacity": 50_000}'),
        "Replay's class, and its arguments. A capacity of None is 100,000 steps, or 1 GB.",
    )

    def rollout_length(self, runners: int, learners: int) -> int:
        return max(self.rollout_fragment_length, self.n_step or 1)  # a return ends with its rollout

    def check(self) -> None:
        super().check()
        replay = self.replay_buffer_config
        base = AdviceReplayBuffer if self.advice_weight else TeamReplayBuffer
        if not (isinstance(kind := replay.get("type"), type) and issubclass(kind, base)):
            raise InputError(
                f'replay_buffer_config["type"] must be {base.__name__} or a subclass of it.'
            )
        parameters = inspect.signature(kind).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for name in () if takes_any else replay.keys() - {"type", *parameters}:
            raise InputError(f"{kind.__name__} has no setting {name!r}.{nearest(name, parameters)}")
        if replay.get("capacity") is not None:
            whole(replay["capacity"], 'replay_buffer_config["capacity"]')

    def check_advice(self, value_rate: Scheduled, gamma: float) -> None:
        rate = max(x for _, x in value_rate) if isinstance(value_rate, list | tuple) else value_rate
        bound = 2 / rate + gamma - 1 if rate else math.inf  # type: ignore[operator]
        if self.advice_weight >= bound:
            raise InputError(
                f"advice_weight is {self.advice_weight!r}, outside Theorem 1's bound "
                f"0 ≤ β < 2/α + γ − 1 = {bound:g}, where α = {rate:g} is the values' learning "
                "rate. Choose a β inside it, or lower α."
            )


class OffPolicyRule(Rule):
    VALUE_RATE = 0.002
    HAS_TARGETS = True

    @property
    def updates_per_step(self) -> float:
        return self.settings.training_intensity / self.settings.train_batch_size_per_learner

    @property
    def batch_size(self) -> int:
        size = self.settings.train_batch_size_per_learner
        return SEQUENCE * math.ceil(size / STEPS_A_SEQUENCE) if self.settings.memory else size

    def horizon(self, steps: float = 0) -> Horizon:
        own = super().horizon(steps)
        return own._replace(n_step=self.settings.n_step or own.n_step)

    def buffer(self, device: str) -> TeamReplayBuffer:
        arguments = dict(self.settings.replay_buffer_config)
        if arguments.get("capacity"):
            arguments["capacity"] = int(arguments["capacity"])
        buffer = arguments.pop("type")(self.team, device=device, **arguments)
        if self.settings.memory:
            buffer.hold_memory("memory", "next_memory")
        return buffer

    def transitions(self, rollout: Rollout, horizon: Horizon, estimate: Estimate) -> list[Arrays]:
        return n_step_transitions(rollout, *horizon)

    def updates_earned(self, buffer: TeamReplayBuffer, progress: Progress) -> float:
        wait = self.fitted("num_steps_sampled_before_learning_starts", progress, per_step=1)
        ready = progress.stage_steps - wait
        return min(progress.new_steps, max(ready, 0)) * self.updates_per_step

    def draws(
        self, buffer: TeamReplayBuffer, updates: range, generator: torch.Generator
    ) -> Iterator[Draw]:
        period = self.settings.target_network_update_freq * self.updates_per_step
        taus = torch.tensor([0.0, self.settings.tau], device=buffer.device).unbind()
        for update in updates:
            rows = buffer.sample(self.batch_size, generator)
            scalars = {"tau": taus[(update + 1) // period > update // period]} if period else {}
            yield Draw(rows, self.noise(generator), scalars)

    def noise(self, generator: torch.Generator) -> list[dict[str, Tensor]]:
        """Random columns [agents, batch, numbers] for each role's batch."""
        return []

    def after_update(self, models: Models, scalars: dict[str, Tensor]) -> None:
        for role in models:
            for model in role.values():
                model.soft_update(scalars.get("tau", self.settings.tau))

    def metrics(self, report: dict[str, Tensor], to_returns: Callable) -> dict[str, Tensor]:
        q = to_returns(report["q"])
        error = q - to_returns(report["target"])
        loss = error.square()
        return {"qf_mean": q, "td_error_mean": error.abs(), "qf_loss": loss, "total_loss": loss}


def n_step_target(model: Model, batch: Batch, next_output: Tensor) -> Tensor:
    """r + γⁿ·(the next value), in the model's own units."""
    next_value = model.to_returns(next_output)
    return model.from_returns(torch.addcmul(batch["reward"], batch["discount"], next_value))
