"""Box-pushing as Liu et al. (2022) ran it: 6,000 episodes with each of 2, 4, 6 and 8 agents."""

from rllib_ina import DyMACLConfig, MADDPGConfig, MADDPGINAConfig
from rllib_ina.cli.example import run_example

KINDS = {"maddpg-ina": MADDPGINAConfig, "maddpg": MADDPGConfig, "dyma-cl": DyMACLConfig}
methods = {
    f"{name}+paper": kind().paper().environment("ina/box_pushing-v0")
    for name, kind in KINDS.items()
}

if __name__ == "__main__":
    run_example(methods, sizes=[2, 4, 6, 8], steps=[6000 * 80])
