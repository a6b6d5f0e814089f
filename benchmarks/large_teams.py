"""The time and memory of MAPPO's defaults on box-pushing with a large team, without compiling."""

from timing import header, row  # isort: skip

import resource
import time

from rllib_ina import MAPPOConfig
from rllib_ina.env.factory import EnvFactory
from rllib_ina.experiment.saved import score_team
from rllib_ina.spec.limits import MAX_EPISODE_STEPS

ENV = "ina/box_pushing-v0"

if __name__ == "__main__":
    header("agents", "µs for an agent's step", "peak GB so far, with scoring")
    for size in (32, 256):
        config = MAPPOConfig().environment(ENV).team(size=size).debugging(seed=0)
        algorithm = config.reporting(min_sample_timesteps_per_iteration=1).build_algo()
        algorithm.train()
        start = time.process_time()
        steps = algorithm.train()["env_runners"]["num_env_steps_sampled"]
        spent = time.process_time() - start
        score_team(algorithm.trained_team(), EnvFactory(ENV), size, 2, 0, MAX_EPISODE_STEPS)
        algorithm.stop()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        row(size, f"{1e6 * spent / steps / size:.0f}", f"{peak:.1f}")
