"""The independent choices that the named algorithms are presets over."""

from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

Scheduled = float | list[list[float]]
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
    pooling: Literal["mean_max", "sum"] = "mean_max"
    fcnet_hiddens: tuple[int, ...] = (64, 64)
    fcnet_use_layernorm: bool = True
    normalize: bool = True
    team_values: Literal["own", "sum", "learned"] = "own"


@dataclass(frozen=True)
class Settings(Architecture):
    """Everything that learning depends on. `docs/` describes each setting."""

    gamma: float = 0.97
    n_step: int = 3
    tau: float = 0.01
    target_network_update_freq: int = 0
    train_batch_size_per_learner: int = 128
    training_intensity: float = 12.8
    num_steps_sampled_before_learning_starts: int = 2000
    adam_betas: tuple[float, float] = (0.9, 0.999)
    grad_clip: float | None = None
    policy_averaging: float = 0.002

    # Actor-critic
    actor_lr: Scheduled = 1e-3
    critic_lr: Scheduled = 1e-3
    exploration_noise: Scheduled = 0.4
    action_penalty: float = 0.01
    teammate_actions: Literal["replayed", "current"] = "current"
    critic_warmup: int = 800

    # Q-learning
    lr: Scheduled = 1e-3
    epsilon: Scheduled = 0.1
    epsilon_unit: Literal["env_steps", "episodes"] = "env_steps"
    double_q: bool = True

    # Growth
    newcomers: Literal["random", "clone"] = "clone"
    advice_weight: float = 0.0
    advice_half_life: float | None = None
    advise_values: bool = False
    frozen_teachers: bool = True

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{f.name: getattr(self, f.name) for f in fields(Architecture)})

    @property
    def updates_per_step(self) -> float:
        return self.training_intensity / self.train_batch_size_per_learner
