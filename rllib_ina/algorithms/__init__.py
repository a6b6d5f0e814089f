"""The named algorithms: presets over the choices in `core.settings`. Tune knows them by name."""

from ray.tune import register_trainable

from rllib_ina.algorithms.dyma_cl import DyMACL, DyMACLConfig
from rllib_ina.algorithms.maddpg import MADDPG, MADDPGConfig
from rllib_ina.algorithms.maddpg_ina import MADDPGINA, MADDPGINAConfig
from rllib_ina.algorithms.team_dqn import TeamDQN, TeamDQNConfig

__all__ = [
    "ALGORITHMS",
    "MADDPG",
    "MADDPGINA",
    "DyMACL",
    "DyMACLConfig",
    "MADDPGConfig",
    "MADDPGINAConfig",
    "TeamDQN",
    "TeamDQNConfig",
]

ALGORITHMS = {"MADDPG": MADDPG, "MADDPG-INA": MADDPGINA, "DyMA-CL": DyMACL, "TeamDQN": TeamDQN}

for _name, _algorithm in ALGORITHMS.items():
    register_trainable(_name, _algorithm)
