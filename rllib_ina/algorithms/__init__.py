"""The named algorithms: presets over the choices in `core.settings`. Tune knows them by name."""

from typing import Any

from ray.rllib.algorithms import registry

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

ALGORITHMS: dict[str, Any] = {
    "MADDPG": MADDPG,
    "MADDPG-INA": MADDPGINA,
    "DyMA-CL": DyMACL,
    "TeamDQN": TeamDQN,
}

# Tune reads RLlib's table whenever a name is new to it, so the names outlive `ray.shutdown()`.
registry.ALGORITHMS.update(
    {name: lambda a=a: (a, a.get_default_config()) for name, a in ALGORITHMS.items()}
)
