"""The independent choices that the named algorithms are presets over."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

Scheduled = float | Sequence[Sequence[float]]
"""A constant, or RLlib's [[lifetime steps, value], ...], which is interpolated."""


def value_at(setting: Scheduled, steps: float) -> float:
    if np.ndim(setting) == 0:
        return float(setting)  # type: ignore[arg-type]
    return float(np.interp(steps, *np.transpose(setting)))


@dataclass(frozen=True)
class Architecture:
    """What fixes the shape and meaning of a team's weights."""

    rule: Literal["actor_critic", "q_learning"] = "actor_critic"
    critic: Literal["central", "local"] = "central"
    sharing: Literal["none", "experience", "policy"] = "policy"
    networks: Literal["dense", "pooled"] = "pooled"
    pooling: Literal["attention", "sum"] = "attention"
    fcnet_hiddens: tuple[int, ...] = (64, 64)
    fcnet_use_layernorm: bool = True
    normalize: bool = True
    team_values: Literal["own", "sum", "auto"] = "own"


@dataclass(frozen=True)
class Settings(Architecture):
    """Everything that learning depends on. `docs/` describes each setting."""

    gamma: float | None = None
    n_step: int | None = None
    tau: float = 0.04
    target_network_update_freq: int = 0
    train_batch_size_per_learner: int = 96
    training_intensity: float = 9.6
    num_steps_sampled_before_learning_starts: int = 2000
    adam_betas: tuple[float, float] = (0.9, 0.999)
    grad_clip: float | None = None
    policy_averaging: float = 0.001

    # Actor-critic
    actor_lr: Scheduled = ((0, 1.5e-3), (300_000, 1.5e-3), (500_000, 2e-4))
    critic_lr: Scheduled = 3e-3
    exploration_noise: Scheduled = ((0, 0.5), (500_000, 0.2))
    action_penalty: float = 0.003
    teammate_actions: Literal["replayed", "current"] = "current"
    critic_warmup: int = 800

    # Q-learning
    lr: Scheduled = 2e-3
    epsilon: Scheduled = ((0, 1.0), (30_000, 0.05))
    epsilon_unit: Literal["env_steps", "episodes"] = "env_steps"
    double_q: bool = True

    # Growth
    newcomers: Literal["random", "clone"] = "clone"
    advice_weight: float = 0.0
    advice_half_life: float | None = 1000
    advise_values: bool = False
    frozen_teachers: bool = True

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{f.name: getattr(self, f.name) for f in fields(Architecture)})

    @property
    def updates_per_step(self) -> float:
        return self.training_intensity / self.train_batch_size_per_learner


def defaults(*names: str) -> dict[str, Any]:
    """The named settings, with the values above."""
    return {name: getattr(Settings, name) for name in names}
