"""What an update rule is given, and what it must provide."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from rllib_ina.data.buffer import Buffer, Packed
from rllib_ina.data.returns import Horizon
from rllib_ina.data.rollout import Rollout
from rllib_ina.nn.distributions import Distribution
from rllib_ina.nn.features import Features
from rllib_ina.nn.model import Model, Models
from rllib_ina.nn.networks import Network, PolicyNetwork
from rllib_ina.spec.settings import Scheduled, Settings, value_at
from rllib_ina.spec.team import Arrays, Role, Team

WAIT_SHARE = 0.125  # of a stage, which each default warm-up takes at most
USUAL_STAGE = 500_000  # steps, where no end is planned


@dataclass
class Progress:
    env_steps: int = 0
    updates: int = 0
    stage_steps: int = 0  # since the team last changed size
    stage_updates: int = 0
    stage_length: int = 0  # its planned steps, or else those of the stage before; 0 if unknown
    stage_end: int = 0  # the lifetime steps at which it is planned to end; 0 if unknown
    new_steps: int = 0  # stored since the last call of `learn`
    owed: float = 0.0  # the fraction of an update that earlier steps have paid for
    has_inherited: bool = False  # so the policies know more than the critics
    has_absences: bool = False
    full_sets: tuple[str, ...] = ()  # in which the buffer has never held padding
    is_one_stage: bool = False  # format 1's schedules span a lifetime, and hold until a growth

    @property
    def for_schedules(self) -> Progress:
        return Progress(self.env_steps, stage_steps=self.env_steps) if self.is_one_stage else self

    @property
    def stage_start(self) -> int:
        planned = self.stage_end - self.stage_length
        return planned if self.stage_end else self.env_steps - self.stage_steps

    @property
    def stage_share(self) -> float:
        """How much of the stage has passed. It goes above 1 if training carries on."""
        length = self.stage_length if self.stage_end else USUAL_STAGE
        return (self.env_steps - self.stage_start) / length

    def value_of(self, setting: Any, auto: Scheduled) -> float:
        """A user's schedule counts lifetime steps, and an automatic one the share of the stage."""
        if setting == "auto":
            return value_at(auto, self.stage_share)
        return value_at(setting, self.env_steps)


class Draw(NamedTuple):
    """What changes from one update to the next."""

    rows: Packed
    noise: list[dict[str, Tensor]]  # more columns for each role
    scalars: dict[str, Tensor]


class Advice(NamedTuple):
    action: Tensor  # an action, or a distribution over actions
    value: Tensor
    weight: Tensor  # β for students; 0 for teachers, and in rows that have no advice


@dataclass
class Batch:
    """One observer's part of a draw. Tensors are [agents, batch, numbers].

    Beside the buffer's columns it has the rule's noise and coefficients, "gamma", and
    "shares_rewards": 1 if the role's rewards move together, else 0.
    """

    obs: Features
    next_obs: Any  # Features, if the buffer keeps them
    columns: dict[str, Tensor]
    advice: Advice | None

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]


class Loss(NamedTuple):
    """One network's loss: the sum of its terms, each [agents, batch, 1]."""

    role: int
    network: str
    terms: dict[str, Tensor]
    report: dict[str, Tensor]  # for `metrics`; each role reports a "target" in its value units


Estimate = Callable[[Callable[[Models, list[Features]], list[Tensor]], list[Arrays]], list[Any]]
"""Runs a function of the models on rows of observations, and gives each role's result as numpy."""


class Rule(ABC):
    """A method of learning. It holds no state, so that the whole update can be traced."""

    NAME: ClassVar[str]  # in checkpoints
    SETTINGS: ClassVar[type[Settings]]
    HORIZON: ClassVar[Horizon]  # the shortest
    VALUE_NETWORKS: ClassVar[tuple[str, ...]]  # those that estimate returns, all in the same units
    VALUE_RATE: ClassVar[float]  # at which those units follow the targets, for each update
    HAS_TARGETS: ClassVar[bool] = False
    NEEDS_EXPLORATION: ClassVar[bool] = False
    MAX_BLOCK_VARIANCE: ClassVar[float] = math.inf  # see `Normalizer`

    def __init__(self, team: Team, settings: Any, learners: int = 1, rank: int = 0) -> None:
        self.team, self.settings, self.learners, self.rank = team, settings, learners, rank

    # Acting

    @abstractmethod
    def distribution(self, role: Role) -> Distribution: ...

    def exploration(self, progress: Progress, episodes: int) -> float:
        """The amount that the distribution explores by, at this point in training."""
        return 0.0

    @property
    def last_exploration(self) -> float:
        return self.exploration(Progress(env_steps=2**62, stage_steps=2**62), 2**62)

    def policy_network(self, role: Role) -> PolicyNetwork:
        return PolicyNetwork(role, self.settings, self.distribution(role).layers)

    def networks(self, role: int) -> dict[str, Network]:
        return {"policy": self.policy_network(self.team.roles[role])}

    # From rollouts to batches

    def horizon(self, steps: float = 0) -> Horizon:
        """For a task in which agents must see so many `steps` ahead."""
        if self.settings.gamma is None:
            return self.HORIZON.stretched(steps)
        return self.HORIZON._replace(gamma=self.settings.gamma)

    @abstractmethod
    def buffer(self, device: str) -> Buffer: ...

    @abstractmethod
    def transitions(self, rollout: Rollout, horizon: Horizon, estimate: Estimate) -> list[Arrays]:
        """The buffer's rows for a rollout."""

    @abstractmethod
    def updates_earned(self, buffer: Any, progress: Progress) -> float:
        """The updates that `progress.new_steps` pay for."""

    @abstractmethod
    def draws(self, buffer: Any, updates: range, generator: torch.Generator) -> Iterator[Draw]:
        """One draw for each of these updates, which are numbered over the team's lifetime."""

    @property
    def batch_size(self) -> int:
        """The team steps in one draw."""
        return self.settings.train_batch_size_per_learner

    @property
    @abstractmethod
    def updates_per_step(self) -> float: ...

    # Learning

    @abstractmethod
    def learning_rates(self, progress: Progress, updates: Tensor) -> dict[str, Any]:
        """Each network's rate: a number, or one for each of the numbered `updates`."""

    def coefficients(self, env_steps: int) -> dict[str, float]:
        """Scheduled numbers that the losses need. Each batch holds them beside its columns."""
        return {}

    @abstractmethod
    def losses(self, models: Models, batches: list[Batch]) -> Iterator[Loss]:
        """The optimiser steps on each loss before the next is computed."""

    def after_update(self, models: Models, scalars: dict[str, Tensor]) -> None:  # noqa: B027
        """The last part of the traced update."""

    @abstractmethod
    def metrics(self, report: dict[str, Tensor], to_returns: Callable) -> dict[str, Tensor]:
        """The figures of an update, whose means become results."""

    # Growth

    def warmup(self, progress: Progress) -> float:
        """The updates for which policies wait after a growth."""
        has_critic = hasattr(self.settings, "critic_warmup")
        return self.fitted("critic_warmup", progress) if has_critic else 0

    def fitted(self, name: str, progress: Progress, per_step: float | None = None) -> Any:
        """A setting that is a wait, in updates or `per_step`. Its default fits a short stage."""
        value = getattr(self.settings, name)
        is_default = value == getattr(self._defaults, name)
        if not (value and progress.stage_length and is_default):
            return value
        per_step = per_step or self.updates_per_step
        return min(value, WAIT_SHARE * progress.stage_length * per_step)

    def after_growth(self, models: dict[str, Model]) -> None:  # noqa: B027
        """Change a role's inherited models, in ways that leave its play as it is."""

    @abstractmethod
    def propose(
        self, models: Models, role: int, teacher: slice, obs: list[Features], actions: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """What one teacher would do for each agent of its role, and the return that it expects."""

    def check_team(self) -> None:  # noqa: B027
        """Raise `InputError` if this rule cannot train the team."""

    @cached_property
    def _defaults(self) -> Settings:
        return self.SETTINGS()
