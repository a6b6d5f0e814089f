"""Team DQN (Shi et al., 2022): Q-learning with shared experience or policy, and inheritance."""

from typing import Any, ClassVar

from rllib_ina.algorithms.preset import TeamAlgorithm
from rllib_ina.data.horizon import Horizon
from rllib_ina.data.replay import AdviceReplayBuffer
from rllib_ina.rllib.config import COMMON_DEFAULTS, TeamConfig
from rllib_ina.spec.settings import defaults


class TeamDQNConfig(TeamConfig):
    RULE: ClassVar[dict[str, Any]] = {"rule": "q_learning"}
    HORIZON = Horizon(gamma=0.9, n_step=1)
    DEFAULTS: ClassVar[dict[str, Any]] = {
        **COMMON_DEFAULTS,
        **defaults("lr", "epsilon", "epsilon_unit", "double_q"),
        **defaults("advice_weight", "advice_half_life", "frozen_teachers"),
        "fcnet_hiddens": (128, 128),
        "team_values": "auto",
        "tau": 0.02,
        "policy_averaging": 0.002,
        "train_batch_size_per_learner": 64,
        "training_intensity": 6.4,
        "replay_buffer_config": {"type": AdviceReplayBuffer, "capacity": None},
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
