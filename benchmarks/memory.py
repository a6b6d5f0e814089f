"""The training process's memory: the paper's MADDPG, compiled, 8 agents, a full replay."""

from timing import fill_replay, header, row  # isort: skip

import resource

import psutil

from updates import Case, config_for

if __name__ == "__main__":
    algorithm = config_for(Case("maddpg", 8, compiled=True)).build_algo()
    fill_replay(algorithm)
    header("steps", "resident MB", "peak MB")
    for _ in range(5):
        steps = algorithm.train()["num_env_steps_sampled_lifetime"]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        row(f"{steps:,}", f"{psutil.Process().memory_info().rss / 2**20:,.0f}", f"{peak:,.0f}")
