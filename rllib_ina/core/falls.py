"""Tasks in which a long episode can end in a large penalty, as when a walker falls.

The penalty drowns every other reward, and a team learns only to keep still. See `docs/maddpg.md`.
"""

from dataclasses import replace

import numpy as np

from rllib_ina.core.settings import Scheduled, Settings
from rllib_ina.core.team import Columns

LONG = 50  # steps that an episode lasts before its end can be a fall
SEVERE = 3  # how many times a fall outweighs a lifetime of ordinary rewards
SOFTEST = 0.1  # the share of a fall's penalty that counts at first
HARDENING_STEPS = 400_000  # after which all of it counts
FINER = 4  # updates in place of each one
LARGER = 4  # times the batch
ROOMIER = 2  # times the default replay, since a team that forgets its falls repeats them
PERSISTENCE = 0.85  # the correlation of exploration noise from one step to the next
TARGET_NOISE = 0.3  # on the actions that the targets value


def _lifetime(role: Columns) -> float:
    """The return of rewards that are as large as the ordinary ones here, and never stop."""
    ordinary = (role["discount"] > 0) & (role["present"] > 0)
    if not ordinary.any():
        return 0.0
    rewards, horizon = role["reward"][ordinary], 1 / max(1 - role["discount"][ordinary].min(), 0.01)
    return float((rewards.std() + abs(rewards.mean())) * horizon)


def has_fall(role: Columns) -> bool:
    last_rewards = role["reward"][role["discount"] == 0]
    return 0 < SEVERE * _lifetime(role) < -last_rewards.min(initial=0)


def softened(role: Columns, steps: int) -> Columns:
    """The transitions with falls that cost less, though never so little that ending early pays."""
    share = SOFTEST ** max(0, 1 - steps / HARDENING_STEPS)
    reward = role["reward"]
    floor = np.minimum(share * reward, -_lifetime(role))
    return role | {"reward": np.where(role["discount"] == 0, np.maximum(reward, floor), reward)}


def finer(settings: Settings) -> Settings:
    """More, smaller and surer steps, so that all clocks run as before in environment steps."""

    def slower(rate: Scheduled) -> Scheduled:
        return (np.asarray(rate) / ((1, FINER) if np.ndim(rate) else FINER)).tolist()

    averaging = settings.policy_averaging
    return replace(
        settings,
        training_intensity=settings.training_intensity * FINER * LARGER,
        train_batch_size_per_learner=settings.train_batch_size_per_learner * LARGER,
        actor_lr=slower(settings.actor_lr),
        critic_lr=slower(settings.critic_lr),
        tau=settings.tau / (1 if settings.target_network_update_freq else FINER),
        policy_averaging=averaging / (FINER if averaging < 1 else 1),
        critic_warmup=settings.critic_warmup * FINER,
        advice_half_life=settings.advice_half_life and settings.advice_half_life * FINER,
    )
