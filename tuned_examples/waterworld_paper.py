"""Waterworld as Liu et al. (2022) ran it: 15,000 episodes with 3 agents, and as many with 4."""

from rllib_ina import DyMACLConfig, MADDPGConfig, MADDPGINAConfig
from rllib_ina.cli.example import run_example

methods = {
    "maddpg-ina+paper": MADDPGINAConfig().paper().growth(advice_weight=1.0),
    "maddpg+paper": MADDPGConfig().paper(),
    "dyma-cl+paper": DyMACLConfig().paper(),
}
for config in methods.values():  # where Table 1 differs from box-pushing
    config.environment("ina/waterworld-v0").training(exploration_noise=0.2)
    config.rl_module(model_config={"fcnet_hiddens": [100, 50, 25]})
    config.env_runners(rollout_fragment_length=50)

if __name__ == "__main__":
    run_example(methods, sizes=[3, 4], steps=[15_000 * 50])
