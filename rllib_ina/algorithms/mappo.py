"""MAPPO (Yu et al., 2022), and with `critic="local"` independent PPO."""

from typing import Any, ClassVar

from rllib_ina.algorithms.preset import TeamAlgorithm, TeamConfig
from rllib_ina.rules.ppo import PPORule


class MAPPOConfig(TeamConfig):
    RULE = PPORule
    # The authors' settings for the particle tasks, with their feed-forward networks
    PAPER: ClassVar[dict[str, Any]] = {
        "networks": "dense",
        "gamma": 0.99,
        "lambda_": 0.95,
        "lr": 7e-4,
        "final_lr_share": 1.0,
        "grad_clip": 10.0,
        "entropy_coeff": 0.01,
        "num_epochs": 10,
        "minibatch_size": None,
        "train_batch_size_per_learner": 3200,
        "num_envs_per_env_runner": 128,
        "policy_averaging": 1.0,
        "greedy_share": 0.0,
        "critic_warmup": 0,
        "judging_share": 0.0,
    }

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or MAPPO)


class MAPPO(TeamAlgorithm):
    @classmethod
    def get_default_config(cls) -> MAPPOConfig:
        return MAPPOConfig()
