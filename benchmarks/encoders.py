"""MAPPO's update with the built-in image encoder, and with a user's module of the same shape."""

from timing import cpu_seconds, header, row  # isort: skip

from functools import partial
from statistics import median

import numpy as np
from gymnasium import spaces
from torch import nn

from rllib_ina.compat.torch import torch_threads
from rllib_ina.data.buffer import Buffer
from rllib_ina.rules.ppo import PPORule, PPOSettings
from rllib_ina.spec.team import Role, Team
from rllib_ina.train.trainer import Trainer

STEPS, AGENTS, ROUNDS = 256, (0, 1, 2), 7
ROLE = Role("agent", AGENTS, spaces.Box(0, 255, (48, 48, 3), np.uint8), spaces.Discrete(5), ())


def same_shape(shape: tuple[int, ...]) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(shape[0], 16, 4, 4, 2), nn.ReLU(), nn.Conv2d(16, 16, 3, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.LazyLinear(64), nn.ReLU()),
    )


def filled(encoders: dict | None, backend: str | None) -> Trainer:
    settings = PPOSettings(encoders=encoders, train_batch_size_per_learner=STEPS)
    trainer = Trainer(PPORule(Team(3, AGENTS, (ROLE,)), settings), backend=backend)
    buffer: Buffer = trainer.buffer
    buffer.storage = {name: x.random_(2) for name, x in buffer._allocate(STEPS).items()}
    return trainer


def learn(trainer: Trainer) -> None:
    trainer.buffer.added = STEPS
    trainer.learn()


if __name__ == "__main__":
    header("mode", "built-in ms", "own module ms", "ratio")
    with torch_threads(1):
        for mode, backend in {"eager": None, "compiled": "inductor"}.items():
            pair = filled(None, backend), filled({"observation": same_shape}, backend)
            assert len({x.policies[0].tensors["online"].shape for x in pair}) == 1
            rounds = [[cpu_seconds(partial(learn, x), 0.1) for x in pair] for _ in range(ROUNDS)]
            times = 1e3 * np.median(rounds, 0) / PPOSettings().num_epochs
            row(mode, *(f"{x:.1f}" for x in times), f"{median(b / a for a, b in rounds):.2f}")
