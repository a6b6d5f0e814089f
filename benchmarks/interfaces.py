"""Wall time of every command and Python entry point, on a small and a large team.

Both are mpe2's simple_tag, to which nothing was tuned: 3 predators, and 24.
"""

from timing import cpu_seconds, header, row  # isort: skip

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pettingzoo

from rllib_ina import MADDPGINA, MADDPGINAConfig, load_team

ENV = "mpe/simple_tag-v4"


def timings(size: int, folder: Path) -> dict[str, float]:
    spent = {}

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        spent[name] = time.perf_counter() - start
        return result

    env = f"{ENV} --env-arg continuous_actions=true --team {size},{size + 1}"
    for command in (
        "--help",
        f"check {env}",
        f"train {env} --steps 400 --episodes 2 --evals 1 --eval-episodes 2 --out run",
        "eval run --episodes 10",
        "render run --episodes 1 --out team.gif",
        "export run --out plain",
        "export run --onnx --out onnx",
        "compare run --out report",
    ):
        words = [sys.executable, "-m", "rllib_ina.cli.main", *command.split()]
        name = f"rllib-ina {words[3]}" + " --onnx" * ("--onnx" in words)
        timed(
            name,
            lambda words=words: subprocess.run(words, cwd=folder, check=True, capture_output=True),
        )

    config = (
        MADDPGINAConfig().environment(ENV, env_config={"continuous_actions": True}).team(size=size)
    )
    config.training(num_steps_sampled_before_learning_starts=0).reporting(
        min_sample_timesteps_per_iteration=400
    )
    algorithm = timed("build_algo", config.build_algo)
    timed("train, 400 steps", algorithm.train)
    timed("evaluate, 10 episodes", algorithm.evaluate)
    timed("add_agents", algorithm.add_agents)
    path = timed("save_to_path", lambda: algorithm.save_to_path(folder / "saved"))
    timed("from_checkpoint", lambda: MADDPGINA.from_checkpoint(path)).stop()
    team = timed("load_team", lambda: load_team(path))
    observations = pettingzoo.make("parallel", ENV, num_adversaries=size + 1).reset(seed=0)[0]
    spent["act"] = cpu_seconds(lambda: team.act(observations), 0.5)
    algorithm.stop()
    return spent


def act_for_eight() -> float:
    algorithm = MADDPGINAConfig().environment("ina/box_pushing-v0").team(size=8).build_algo()
    team = algorithm.trained_team()
    observations = pettingzoo.make("parallel", "ina/box_pushing-v0", n_agents=8).reset(seed=0)[0]
    return cpu_seconds(lambda: team.act(observations), 1)


if __name__ == "__main__":
    columns = []
    for predators in (3, 24):
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(timings(predators, Path(scratch)))
    header("", "3 predators, ms", "24 predators, ms")
    for entry in columns[0]:
        row(f"`{entry}`", *(f"{1e3 * column[entry]:,.1f}" for column in columns))
    print(f"\nOne `act` call for 8 agents on box-pushing: {1e6 * act_for_eight():.0f} µs")
