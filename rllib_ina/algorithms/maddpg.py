"""MADDPG (Lowe et al., 2017): an actor for each agent, and a critic that sees the whole team."""

from typing import Any, ClassVar

from rllib_ina.algorithms.preset import TeamAlgorithm, TeamConfig
from rllib_ina.data.replay import TeamReplayBuffer
from rllib_ina.rules.maddpg import MADDPGRule


class MADDPGConfig(TeamConfig):
    """At a growth the old agents keep their weights, and newcomers get no advice."""

    RULE = MADDPGRule
    FIXED: ClassVar[dict[str, Any]] = {
        "critic": "central",
        "advice_weight": 0.0,
        "advice_half_life": 1000,
        "advise_values": False,
        "frozen_teachers": True,
    }
    PRESET: ClassVar[dict[str, Any]] = {
        "replay_buffer_config": {"type": TeamReplayBuffer, "capacity": None}
    }
    # Table 1 of Liu et al. (2022), for box-pushing
    PAPER: ClassVar[dict[str, Any]] = {
        "sharing": "none",
        "networks": "dense",
        "fcnet_hiddens": [64, 64],
        "fcnet_use_layernorm": False,
        "normalize": False,
        "padding_code": False,
        "use_state": False,
        "gamma": 0.99,
        "n_step": 1,
        "tau": 0.001,
        "actor_lr": 0.001,
        "critic_lr": 0.001,
        "policy_averaging": 1.0,
        "action_penalty": 0.0,
        "teammate_actions": "replayed",
        "compare_options": False,
        "greedy_share": 0.0,
        "exploration_noise": 0.5,
        "newcomers": "random",
        "judging_share": 0.0,
        "critic_warmup": 0,
        "train_batch_size_per_learner": 64,
        "training_intensity": 64,
        "num_steps_sampled_before_learning_starts": 64,
        "replay_buffer_config": {"type": TeamReplayBuffer, "capacity": 100_000},
        "num_envs_per_env_runner": 1,
        "rollout_fragment_length": 80,
    }

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or MADDPG)


class MADDPG(TeamAlgorithm):
    @classmethod
    def get_default_config(cls) -> MADDPGConfig:
        return MADDPGConfig()
