"""Team DQN (Shi et al., 2022): Q-learning with shared experience or policy, and inheritance."""

from typing import Any, ClassVar

from rllib_ina.algorithms.preset import TeamAlgorithm, TeamConfig
from rllib_ina.rules.dqn import DQNRule


class TeamDQNConfig(TeamConfig):
    RULE = DQNRule
    # The authors' settings, but for their two layers of 2,000, which a CPU cannot train in time
    PAPER: ClassVar[dict[str, Any]] = {
        "networks": "dense",
        "fcnet_hiddens": [128, 128],
        "fcnet_use_layernorm": False,
        "agent_bias": False,
        "normalize": False,
        "gamma": 1.0,
        "n_step": 1,
        "tau": 1.0,  # no target network
        "double_q": False,
        "advantage_learning": 0.0,
        "temperature": 0.0,
        "greedy_share": 0.0,
        "judging_share": 0.0,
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
