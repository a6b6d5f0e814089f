"""The default, pooled update on box-pushing as the team grows, with a replay of 5,000 steps.

It needs no Ray, so it also runs on a bare GPU machine: --device cuda.
"""

from timing import cpu_seconds, header, row  # isort: skip

import time
from argparse import ArgumentParser

import numpy as np
import psutil

from rllib_ina.compat.torch import torch_threads
from rllib_ina.data.replay import AdviceReplayBuffer
from rllib_ina.env.baselines import random_play
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler
from rllib_ina.rules.maddpg import MADDPGRule, MADDPGSettings
from rllib_ina.train.trainer import Trainer

CAPACITY, UPDATES = 5000, 10


def measure(agents: int, device: str) -> None:
    factory, random = EnvFactory("ina/box_pushing-v0"), np.random.default_rng(0)
    team = describe(factory, agents)
    sampler, times = Sampler(factory, agents, team, num_envs=10, random=random), []
    settings = MADDPGSettings(
        replay_buffer_config={"type": AdviceReplayBuffer, "capacity": CAPACITY}
    )
    for backend in (None, "inductor"):
        trainer = Trainer(MADDPGRule(team, settings), device=device, backend=backend)
        while len(trainer.buffer) < CAPACITY:
            trainer.store(sampler.run(random_play(team, random), 25))

        def learn(trainer: Trainer = trainer) -> None:
            trainer.progress.owed, trainer.progress.new_steps = UPDATES, 0
            trainer.learn()
            trainer.metrics[0]["qf_mean"].sum().item()  # waits for a GPU

        start = time.perf_counter()
        learn()
        compiling = time.perf_counter() - start
        clock = time.process_time if device == "cpu" else time.perf_counter
        times.append(cpu_seconds(learn, 2, clock) / UPDATES)
    numbers = agents * team.roles[0].width * trainer.settings.train_batch_size_per_learner
    row(
        agents,
        *(f"{1e3 * spent:.2f}" for spent in times),
        f"{1e9 * times[1] / numbers:.0f}",
        f"{compiling:.0f}",
        f"{CAPACITY * trainer.buffer.row_bytes / 2**20:,.0f}",
        f"{psutil.Process().memory_info().rss / 2**20:,.0f}",
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    header(
        "agents",
        "eager ms",
        "compiled ms",
        "ns for each number read",
        "compiling s",
        "replay MB",
        "process MB",
    )
    with torch_threads(threads=1):
        for size in (2, 8, 32, 128):
            measure(size, options.device)
