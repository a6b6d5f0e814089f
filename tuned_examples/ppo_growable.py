"""An ordinary PPO script. The three lines marked `growth` take it from 3 agents to 6."""

import argparse

from ray.rllib.algorithms.ppo import PPOConfig

from rllib_ina import Stage, growable  # growth

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=40_000, help="environment steps in all")
parser.add_argument("--grow-at", type=int, default=36_000, help="the step at which to grow")
parser.add_argument("--size", type=int, default=3, help="agents at the start; 6 never grows")
args = parser.parse_args()

config = (
    PPOConfig()
    .environment("mpe/simple_spread-v4")
    .env_runners(num_env_runners=0, num_envs_per_env_runner=20)
    .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
    .training(
        lr=2e-3,
        gamma=0.9,
        lambda_=0.8,
        train_batch_size_per_learner=1000,
        minibatch_size=500,
        num_epochs=5,
        vf_clip_param=float("inf"),
    )
    .reporting(metrics_num_episodes_for_smoothing=40)
    .debugging(seed=args.seed)
)
schedule = [Stage(size=6, at_env_steps=args.grow_at)] if args.size != 6 else []  # growth
config = growable(config, size=args.size, schedule=schedule)  # growth

algo, steps = config.build_algo(), 0
while steps < args.steps:
    result = algo.train()
    steps, team = int(result["num_env_steps_sampled_lifetime"]), result["team"]
    print(f"{steps:7} steps, {team['size']} agents: {team['return_per_agent']:.1f} per agent")
algo.stop()
