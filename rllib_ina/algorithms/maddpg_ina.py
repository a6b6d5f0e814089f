"""MADDPG-INA (Liu et al., 2022): MADDPG in which the old agents advise the new ones."""

from typing import Any, ClassVar

from rllib_ina.algorithms.maddpg import MADDPG, MADDPGConfig
from rllib_ina.data.replay import AdviceReplayBuffer


class MADDPGINAConfig(MADDPGConfig):
    FIXED: ClassVar[dict[str, Any]] = {"critic": "central"}
    PRESET: ClassVar[dict[str, Any]] = {"advice_weight": 4.0}
    PAPER: ClassVar[dict[str, Any]] = MADDPGConfig.PAPER | {
        "advice_weight": 20.0,
        "advice_half_life": None,
        "advise_values": True,
        "frozen_teachers": False,
        "replay_buffer_config": {"type": AdviceReplayBuffer, "capacity": 100_000},
    }

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or MADDPGINA)


class MADDPGINA(MADDPG):
    @classmethod
    def get_default_config(cls) -> MADDPGINAConfig:
        return MADDPGINAConfig()
