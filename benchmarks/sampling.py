"""Our own work for each sampled step (packing, acting, storing), with 8 environments."""

from timing import header, row  # isort: skip

import time
from collections.abc import Callable
from statistics import median
from typing import Any

from rllib_ina import MADDPGINAConfig, TeamDQNConfig
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory

ITERATIONS = 3
ENVIRONMENTS = [
    "mpe/simple_tag-v4",
    "mpe/simple_speaker_listener-v4",
    "mpe/simple_adversary-v3",
    "mpe/simple_formation-v2",
    "sisl/multiwalker-v10",
    "sisl/pursuit-v6",
    "butterfly/knights_archers_zombies-v11",
]


def measure(name: str, compiled: bool) -> tuple[float, float]:
    """The microseconds of a step that are the environment's, and those that are ours."""
    inside = 0.0

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal inside
            start = time.thread_time()
            result = method(*args, **kwargs)
            inside += time.thread_time() - start
            return result

        return call

    discrete = describe(EnvFactory(name), None).roles[0].actions.choices
    config = (TeamDQNConfig() if discrete else MADDPGINAConfig()).environment(name)
    config.env_runners(num_envs_per_env_runner=8).training(
        num_steps_sampled_before_learning_starts=10**9
    )
    algorithm = config.framework(torch_compile_worker=compiled).build_algo()
    algorithm.train()  # makes the environments
    for env in algorithm.env_runner._samplers["training"].envs.envs:
        env.step, env.reset = timed(env.step), timed(env.reset)
    times = []
    for _ in range(ITERATIONS):
        inside, start = 0.0, time.thread_time()
        steps = algorithm.train()["env_runners"]["num_env_steps_sampled"]
        times.append((1e6 * inside / steps, 1e6 * (time.thread_time() - start - inside) / steps))
    algorithm.stop()
    its, own = zip(*times, strict=True)
    return median(its), median(own)


if __name__ == "__main__":
    header("environment", "its step µs", "ours, eager µs", "ours, compiled µs", "compiled / its")
    for environment in ENVIRONMENTS:
        _, eager = measure(environment, compiled=False)
        its, own = measure(environment, compiled=True)
        row(environment, f"{its:,.0f}", f"{eager:.0f}", f"{own:.0f}", f"{own / its:.0%}")
