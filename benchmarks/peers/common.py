"""What every peer shares: flags, workload, environment loop, timing and the JSON line."""

import argparse
import gc
import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import NamedTuple, Protocol

import numpy as np
import torch
from mpe2 import simple_spread_v4
from pettingzoo import ParallelEnv

HIDDEN = [64, 64]
LR = 1e-3
GAMMA = 0.99
TAU = 0.01
CAPACITY = 100_000
NOISE = 0.1
EPSILON = 0.1
N_ACTIONS = 5
PREFILL_STEPS = 500
WARMUP_CALLS = 50


@dataclass(frozen=True)
class Flags:
    algo: str
    work: str
    agents: int
    batch: int
    shared: bool
    compile: bool
    seconds: float


class Steps(NamedTuple):
    """Environment steps, each field shaped [steps, agents, features]."""

    obs: torch.Tensor
    action: torch.Tensor  # maddpg: five floats in [-1, 1]; dqn: one index
    reward: torch.Tensor
    next_obs: torch.Tensor
    terminated: torch.Tensor


class Learner(Protocol):
    def act(self, obs: torch.Tensor) -> torch.Tensor:
        """Map [agents, features] to actions in [-1, 1] (maddpg) or Q-values (dqn)."""

    def store(self, steps: Steps) -> None:
        """Add steps to the replay buffer."""

    def update(self) -> None:
        """Sample one batch and update every agent's networks and targets."""

    def weights(self) -> list[torch.Tensor]:
        """Return every online and target weight matrix, each agent's apart."""


def parse_flags(peer: str) -> Flags:
    parser = argparse.ArgumentParser(prog=f"run {peer}")
    parser.add_argument("--algo", choices=["maddpg", "dqn"], default="maddpg")
    parser.add_argument("--work", choices=["update", "train"], default="update")
    parser.add_argument("--agents", type=int, default=3)
    parser.add_argument("--batch", type=int, default=64, help="environment steps per update")
    parser.add_argument("--shared", action="store_true", help="one network for all agents")
    parser.add_argument("--compile", action="store_true", help="torch.compile the update")
    parser.add_argument("--seconds", type=float, default=10.0, help="measured after warm-up")
    flags = Flags(**vars(parser.parse_args()))
    if flags.agents < 1:
        parser.error("--agents must be at least 1")
    if not 1 <= flags.batch <= CAPACITY:
        parser.error(f"--batch must be from 1 to {CAPACITY}")
    if not 0 < flags.seconds < math.inf:
        parser.error("--seconds must be positive and finite")
    return flags


def make_env(flags: Flags) -> ParallelEnv:
    return simple_spread_v4.parallel_env(
        N=flags.agents, max_cycles=25, continuous_actions=flags.algo == "maddpg"
    )


def rollout(flags: Flags, act: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[Steps]:
    """Step one environment for ever, exploring around `act`, and yield each step."""
    env = make_env(flags)
    rng = np.random.default_rng(0)
    names = env.possible_agents

    def stack(values: dict, dtype: type) -> torch.Tensor:
        array = np.array([values[name] for name in names], dtype)
        return torch.from_numpy(array.reshape(1, len(names), -1))

    obs = stack(env.reset(seed=0)[0], np.float32)
    while True:
        with torch.no_grad():
            out = act(obs[0]).numpy()
        if flags.algo == "maddpg":
            action = (out + rng.normal(0, NOISE, out.shape)).clip(-1, 1).astype(np.float32)
            env_action = (action + 1) / 2
        else:
            explore = rng.random(len(names)) < EPSILON
            action = np.where(explore, rng.integers(N_ACTIONS, size=len(names)), out.argmax(-1))
            env_action = action
        observations, reward, terminated, _, _ = env.step(dict(zip(names, env_action, strict=True)))
        next_obs = stack(observations, np.float32)
        yield Steps(
            obs,
            torch.from_numpy(action.reshape(1, len(names), -1)),
            stack(reward, np.float32),
            next_obs,
            stack(terminated, bool),
        )
        obs = next_obs if env.agents else stack(env.reset()[0], np.float32)


def random_steps(flags: Flags) -> Steps:
    steps = rollout(flags, lambda obs: torch.rand(len(obs), N_ACTIONS) * 2 - 1)
    rows = [next(steps) for _ in range(PREFILL_STEPS)]
    return Steps(*(torch.cat(column) for column in zip(*rows, strict=True)))


def measure(work: Callable[[], None], seconds: float) -> dict[str, float]:
    count = 0
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    while True:
        work()
        count += 1
        if (wall := time.perf_counter() - wall_start) >= seconds:
            break
    cpu = time.process_time() - cpu_start
    return {
        "count": count,
        "per_cpu_second": round(count / cpu, 2),
        "per_wall_second": round(count / wall, 2),
    }


def benchmark(peer: str, flags: Flags, make_learner: Callable[[Flags, int], Learner]) -> None:
    """Time the learner built by `make_learner(flags, obs_size)` and print the JSON line."""
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    torch.manual_seed(0)
    prefill = random_steps(flags)
    learner = make_learner(flags, prefill.obs.shape[-1])
    for _ in range(CAPACITY // PREFILL_STEPS):
        learner.store(prefill)
    steps = rollout(flags, learner.act)

    def train() -> None:
        learner.store(next(steps))
        learner.update()

    work = train if flags.work == "train" else learner.update
    start = time.perf_counter()
    for _ in range(WARMUP_CALLS):
        work()
    warmup_seconds = round(time.perf_counter() - start, 2)

    before = [weight.detach().clone() for weight in learner.weights()]
    # Keeps the collector from rescanning what imports and compilation left behind.
    gc.collect()
    gc.freeze()
    with torch.compiler.set_stance("fail_on_recompile"):
        result = measure(work, flags.seconds)

    networks = (1 if flags.shared else flags.agents) * (4 if flags.algo == "maddpg" else 2)
    assert len(before) == networks * (len(HIDDEN) + 1), "unexpected number of layers"
    for old, new in zip(before, learner.weights(), strict=True):
        assert new.isfinite().all(), "training diverged"
        assert not torch.equal(old, new), "a layer did not train"

    versions = {"version": version(peer), "torch": version("torch"), "mpe2": version("mpe2")}
    line = {"peer": peer, **versions, **asdict(flags), **result, "warmup_seconds": warmup_seconds}
    print(json.dumps(line))
