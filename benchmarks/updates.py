"""Updates a CPU second through `algo.train()`, beside the peers and the matrix products alone.

The workload is simple_spread with [64, 64] networks and a full replay of 100,000 steps. The peers
are TorchRL and AgileRL, run from --peers; without it their columns are left empty.
"""

from timing import cpu_seconds, fill_replay, header, row, seconds_per_update  # isort: skip

import json
import subprocess
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from mpe2 import simple_spread_v4

from rllib_ina import MADDPGINAConfig, TeamDQNConfig


class Case(NamedTuple):
    algo: str
    agents: int
    compiled: bool
    batch: int = 64
    shared: bool = False


CASES = [
    *(Case("maddpg", agents, compiled) for compiled in (True, False) for agents in (3, 8)),
    Case("maddpg", 3, True, batch=1024),
    *(
        Case("dqn", n, compiled, shared=s)
        for compiled in (True, False)
        for n in (4, 16)
        for s in (False, True)
    ),
]
ROUNDS = 5
# The products that an update needs, for the first layer and for each later one
PRODUCTS = {"actor": (3, 4), "critic": (4, 6), "q": (4, 5)}


def config_for(case: Case) -> Any:
    if case.algo == "maddpg":
        config = MADDPGINAConfig().paper()
    else:
        config = TeamDQNConfig().paper().team(sharing="policy" if case.shared else "none")
        config.training(double_q=True, lr=1e-3, adam_betas=(0.9, 0.999), epsilon=0.1)
    return (
        config.environment(
            "mpe/simple_spread-v4", env_config={"continuous_actions": case.algo == "maddpg"}
        )
        .team(size=case.agents)
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .training(
            gamma=0.99,
            tau=0.01,
            train_batch_size_per_learner=case.batch,
            training_intensity=case.batch,
        )
        .training(replay_buffer_config={"capacity": 100_000})
        .framework(torch_compile_learner=case.compiled)
        .debugging(seed=0)
    )


def ours(config: Any, beside: Callable[[], float]) -> tuple[float, float]:
    """Our time for an update, and its ratio to `beside`. They take turns, as machines drift."""
    algorithm = config.build_algo()
    fill_replay(algorithm)
    rounds = [(seconds_per_update(algorithm), beside()) for _ in range(ROUNDS)]
    algorithm.stop()
    return median(own for own, _ in rounds), median(own / other for own, other in rounds)


def update_alone(case: Case) -> Any:
    """So many updates for each step that the environment's share is lost in the noise."""
    return (
        config_for(case)
        .training(training_intensity=64 * 400, num_steps_sampled_before_learning_starts=500)
        .env_runners(rollout_fragment_length=1)
        .reporting(min_sample_timesteps_per_iteration=1)
    )


def whole_step(case: Case) -> None:
    """Training at one update a step, against the update alone plus the environment alone."""
    alone = update_alone(case).build_algo()
    fill_replay(alone)
    config = config_for(case).reporting(min_sample_timesteps_per_iteration=800)
    spent, ratio = ours(config, lambda: seconds_per_update(alone) + environment_step(case.agents))
    row(f"maddpg, {case.agents} agents", f"{1e6 * spent:,.0f}", f"{ratio:.2f}")
    alone.stop()


def floor(case: Case) -> float:
    seen, actions = 6 * case.agents, 5
    networks = {"q": [seen, 64, 64, actions]}
    if case.algo == "maddpg":
        networks = {"actor": networks["q"], "critic": [(seen + actions) * case.agents, 64, 64, 1]}
    total = 0.0
    for name, widths in networks.items():
        for depth, (inputs, outputs) in enumerate(pairwise(widths)):
            x, y = (
                torch.rand(case.agents, case.batch, inputs),
                torch.rand(case.agents, inputs, outputs),
            )
            twenty = cpu_seconds(lambda x=x, y=y: [torch.bmm(x, y) is x for _ in range(20)], 0.02)
            total += PRODUCTS[name][min(depth, 1)] * twenty / 20
    return total


def fastest_peer(case: Case, peers: Path, seconds: float) -> tuple[float, str]:
    flags = f"--algo {case.algo} --agents {case.agents} --batch {case.batch}".split()
    flags += ["--seconds", str(seconds)]
    flags += ["--shared"] * case.shared + ["--compile"] * case.compiled
    rates = []
    for peer in ["torchrl"] + ["agilerl"] * (not case.compiled):
        output = subprocess.run(
            [peers / "run", peer, *flags], capture_output=True, check=True
        ).stdout
        rates.append((json.loads(output.splitlines()[-1])["per_cpu_second"], peer))
    return max(rates)


def environment_step(agents: int) -> float:
    env = simple_spread_v4.parallel_env(N=agents, continuous_actions=True)

    def episode() -> None:
        env.reset(seed=0)
        while env.agents:
            env.step(actions)

    actions = {agent: env.action_space(agent).sample() for agent in env.possible_agents}
    return cpu_seconds(episode, 0.1) / 25


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--algo", choices=["maddpg", "dqn"], help="default: both")
    parser.add_argument("--seconds", type=float, default=2, help="for each peer")
    parser.add_argument("--peers", type=Path, help="the folder benchmarks/peers")
    options = parser.parse_args()

    header(
        "update",
        "agents",
        "batch",
        "mode",
        "ours /s",
        "fastest peer /s",
        "ours / peer",
        "time / floor",
    )
    for case in (case for case in CASES if options.algo in (None, case.algo)):
        spent, over_floor = ours(update_alone(case), partial(floor, case))
        peer = ["", ""]
        if options.peers:
            rate, name = fastest_peer(case, options.peers, options.seconds)
            peer = [f"{rate:,.0f} ({name})", f"{1 / spent / rate:.1f}"]
        name, mode = case.algo + ", shared" * case.shared, "compiled" if case.compiled else "eager"
        row(name, case.agents, case.batch, mode, f"{1 / spent:,.0f}", *peer, f"{over_floor:.2f}")

    if options.algo != "dqn":
        print()
        header("one update a step", "µs a step", "time / (update + environment)")
        for case in CASES[:2]:
            whole_step(case)


if __name__ == "__main__":
    main()
