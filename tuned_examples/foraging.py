"""Cooperative Level-Based Foraging with our defaults. It needs `pip install '.[foraging]'`."""

from rllib_ina import MAPPOConfig, TeamDQNConfig
from rllib_ina.cli.example import run_example

ENV = "Foraging-15x15-4p-3f-coop-v3"
methods = {"mappo": MAPPOConfig().environment(ENV), "team-dqn": TeamDQNConfig().environment(ENV)}

if __name__ == "__main__":
    run_example(methods, sizes=[4], steps=[400_000])
