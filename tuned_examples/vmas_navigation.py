"""VMAS navigation with 3 agents and then 6. It needs `pip install '.[vmas]'`."""

from rllib_ina import MADDPGINAConfig, MAPPOConfig
from rllib_ina.cli.example import run_example

ENV = "vmas/navigation"
methods = {
    "maddpg-ina": MADDPGINAConfig().environment(ENV),
    "mappo": MAPPOConfig().environment(ENV),
}

if __name__ == "__main__":
    run_example(methods, sizes=[3, 6], steps=[200_000, 100_000])
