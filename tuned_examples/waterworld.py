"""Waterworld with our defaults: 4,000 episodes with 3 agents, and 4,000 with 6."""

from rllib_ina import MADDPGINAConfig
from rllib_ina.cli.example import run_example

methods = {"maddpg-ina": MADDPGINAConfig().environment("ina/waterworld-v0")}

if __name__ == "__main__":
    run_example(methods, sizes=[3, 6], steps=[4000 * 50])
