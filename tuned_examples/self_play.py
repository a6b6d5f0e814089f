"""Self-play on `simple_tag`: each side in turn trains against a pool of the other's snapshots.

Then the predators grow. It needs `pip install '.[mpe]'`.
"""

from argparse import ArgumentParser
from pathlib import Path

from rllib_ina import MAPPOConfig

parser = ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=6)
parser.add_argument("--steps", type=int, default=20_000, help="of each side in a round")
parser.add_argument("--out", type=Path, default=Path("runs/self_play"))
options = parser.parse_args()
options.out.mkdir(parents=True)  # an earlier run's snapshots must not join the pools

config = MAPPOConfig().environment("mpe/simple_tag-v4").team(size=2).debugging(seed=0)
config.reporting(min_sample_timesteps_per_iteration=options.steps)
pools = {role: options.out / role for role in ("adversary", "agent")}

both = config.build_algo()  # the first snapshot plays either side
both.train()
for pool in pools.values():
    both.save_to_path(pool / "0")
both.stop()

sides = {
    role: config.copy(copy_frozen=False).team(fixed_roles={other: pools[other]}).build_algo()
    for role, other in (("adversary", "agent"), ("agent", "adversary"))
}
for number in range(1, options.rounds + 1):
    for role, side in sides.items():
        if number == options.rounds // 2 + 1:
            side.resize(3)
        team = side.train()["team"]
        side.save_to_path(pools[role] / str(number))
        print(f"round {number}, size {team['size']}: {role} {team['return_per_agent']:.1f}")
for side in sides.values():
    side.stop()
