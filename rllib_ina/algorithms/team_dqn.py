"""Team DQN (Shi et al., 2022): Q-learning with shared experience or policy, and inheritance."""

from typing import Any, ClassVar

from rllib_ina.core.replay import AdviceReplayBuffer
from rllib_ina.rllib.algorithm import TeamAlgorithm
from rllib_ina.rllib.config import TeamConfig


class TeamDQNConfig(TeamConfig):
    RULE: ClassVar[dict[str, Any]] = {"rule": "q_learning"}
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "sharing": "policy",
        "networks": "pooled",
        "pooling": "mean_max",
        "fcnet_hiddens": [128, 128],
        "fcnet_use_layernorm": True,
        "normalize": True,
        "gamma": 0.9,
        "n_step": 1,
        "tau": 0.01,
        "target_network_update_freq": 0,
        "double_q": True,
        "team_values": "learned",
        "lr": 1e-3,
        "adam_betas": (0.9, 0.999),
        "grad_clip": None,
        "policy_averaging": 0.002,
        "epsilon": [[0, 1.0], [50_000, 0.05]],
        "epsilon_unit": "env_steps",
        "newcomers": "clone",
        "advice_weight": 0.0,
        "advice_half_life": 2000,
        "frozen_teachers": True,
        "train_batch_size_per_learner": 128,
        "training_intensity": 12.8,
        "num_steps_sampled_before_learning_starts": 2000,
        "replay_buffer_config": {"type": AdviceReplayBuffer, "capacity": None},
        "num_envs_per_env_runner": 16,
        "rollout_fragment_length": 25,
        "min_sample_timesteps_per_iteration": 2000,
    }
    # The authors' settings, but for their two layers of 2,000, which a CPU cannot train in time
    PAPER: ClassVar[dict[str, Any]] = {
        "networks": "dense",
        "fcnet_hiddens": [128, 128],
        "fcnet_use_layernorm": False,
        "normalize": False,
        "gamma": 1.0,
        "n_step": 1,
        "tau": 1.0,  # no target network
        "double_q": False,
        "team_values": "own",
        "lr": 2.5e-4,
        "adam_betas": (0.0, 0.99),  # RMSProp
        "policy_averaging": 1.0,
        "epsilon": [[0, 1.0], [15_000, 0.0]],
        "epsilon_unit": "episodes",
        "train_batch_size_per_learner": 32,
        "training_intensity": 32,
        "num_steps_sampled_before_learning_starts": 32,
        "num_envs_per_env_runner": 1,
        "rollout_fragment_length": 50,
    }

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or TeamDQN)


class TeamDQN(TeamAlgorithm):
    @classmethod
    def get_default_config(cls) -> TeamDQNConfig:
        return TeamDQNConfig()
