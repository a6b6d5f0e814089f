"""Box-pushing with 2, 4, 6 and 8 agents, with our defaults."""

from rllib_ina import MADDPGConfig, MADDPGINAConfig
from rllib_ina.cli.example import run_example

ENV = "ina/box_pushing-v0"
methods = {
    "maddpg-ina": MADDPGINAConfig().environment(ENV),
    "maddpg": MADDPGConfig().environment(ENV),  # the same without advice
}

if __name__ == "__main__":
    run_example(methods, sizes=[2, 4, 6, 8], steps=[400_000, 120_000])
