"""Sampling from a slow environment with more runners, and what growing and saving cost."""

from timing import fill_replay, header, row  # isort: skip

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pettingzoo
import ray
from pettingzoo.utils import BaseParallelWrapper

from rllib_ina import MADDPGINAConfig


def waiting(n_agents: int = 2) -> Any:
    """Box-pushing, but each step waits 5 ms, as for a simulator elsewhere."""
    import ina_envs  # noqa: F401

    class Waiting(BaseParallelWrapper):
        def step(self, actions: dict) -> tuple:
            time.sleep(0.005)
            return super().step(actions)

    return Waiting(pettingzoo.make("parallel", "ina/box_pushing-v0", n_agents=n_agents))


def wall(work: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def sampling() -> None:
    header("runners", "steps a second, learning included", "share of linear")
    for runners in (1, 2, 4, 8):
        config = MADDPGINAConfig().environment(waiting).env_runners(num_env_runners=runners)
        config.training(num_steps_sampled_before_learning_starts=0)
        algorithm = config.reporting(min_sample_timesteps_per_iteration=800 * runners).build_algo()
        algorithm.train()
        rate = 800 * runners / wall(algorithm.train)
        if runners == 1:
            alone = rate
        row(runners, f"{rate:,.0f}", f"{rate / alone / runners:.0%}")
        algorithm.stop()


def growing() -> None:
    header("agents", "replay steps", "save s", "checkpoint MB", "restore s", "add an agent s")
    for agents in (8, 64):
        config = MADDPGINAConfig().environment("ina/box_pushing-v0").team(size=agents)
        algorithm = config.training(num_steps_sampled_before_learning_starts=10**9).build_algo()
        fill_replay(algorithm)
        steps = len(algorithm.local_replay_buffer)
        with tempfile.TemporaryDirectory() as folder:
            saving = wall(algorithm.save_to_path, folder)
            size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 2**20
            restoring = wall(algorithm.restore_from_path, folder)
        adding = wall(algorithm.add_agents, 1)
        row(
            agents,
            f"{steps:,}",
            f"{saving:.2f}",
            f"{size:,.0f}",
            f"{restoring:.2f}",
            f"{adding:.2f}",
        )
        algorithm.stop()


if __name__ == "__main__":
    ray.init(num_cpus=9, include_dashboard=False, logging_level="ERROR")  # waiting needs no core
    sampling()
    print()
    growing()
