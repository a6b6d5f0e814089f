"""RLlib's own PPO on foraging or RWARE, with one policy for all agents and no remote runners.

A score is the mean of the latest training episodes. The settings follow peers/bench_sb3.py.
"""

import timing  # noqa: F401  # isort: skip

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

from peers.curves import Curve, options
from rllib_ina.env.factory import EnvFactory

BATCH, SCORE_EVERY = 1600, 16_000

if __name__ == "__main__":
    given = options(__doc__, lr=1e-3, gamma=0.97, epochs=8, entropy=0.0)
    factory = EnvFactory(given.env)
    agents = len(factory.make(None).possible_agents)
    register_env("task", lambda config: ParallelPettingZooEnv(factory.make(None)))
    algorithm = (
        PPOConfig()
        .environment("task")
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=32,
            env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True),
        )
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
        .training(
            lr=given.lr,
            gamma=given.gamma,
            lambda_=0.95,
            train_batch_size_per_learner=BATCH,
            minibatch_size=BATCH * agents // 4,
            num_epochs=given.epochs,
            entropy_coeff=given.entropy,
            clip_param=0.2,
            use_kl_loss=False,
            grad_clip=0.5,
        )
        .reporting(
            min_sample_timesteps_per_iteration=SCORE_EVERY, metrics_num_episodes_for_smoothing=200
        )
        .debugging(seed=given.seed)
        .build_algo()
    )
    curve = Curve(given)
    while True:
        result = algorithm.train()
        team_return = float(result["env_runners"]["episode_return_mean"])
        curve.add(int(result["num_env_steps_sampled_lifetime"]), team_return / agents)
