"""The peak memory of pistonball, as it trains on images until replay is full, and grows."""

from timing import header, row  # isort: skip

import resource
from typing import Any

import pettingzoo
import supersuit

from rllib_ina import MADDPGINAConfig


def pistonball(n_pistons: int) -> Any:
    """Grey, 84 pixels a side and three frames, as PettingZoo's own tutorials have it."""
    env = pettingzoo.make("parallel", "butterfly/pistonball-v6", n_pistons=n_pistons)
    env = supersuit.resize_v1(supersuit.color_reduction_v0(env, mode="B"), 84, 84)
    return supersuit.frame_stack_v1(env, 3)


if __name__ == "__main__":
    config = MADDPGINAConfig().environment(pistonball).team(size=10, size_key="n_pistons")
    algorithm = config.reporting(min_sample_timesteps_per_iteration=400).build_algo()
    header("pistons", "replay steps", "updates so far", "peak MB so far")
    for more in (0, 10):
        if more:
            algorithm.add_agents(more)
        replay = algorithm.local_replay_buffer
        progress = algorithm.learner_group._learner.trainer.progress
        while len(replay) < replay.capacity or not progress.stage_updates:
            algorithm.train()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        row(algorithm.team.size, f"{len(replay):,}", progress.updates, f"{peak:,.0f}")
    algorithm.stop()
