"""MADDPG-INA (Liu et al., 2022): MADDPG in which the old agents advise the new ones."""

from typing import Any, ClassVar

from rllib_ina.algorithms.maddpg import MADDPG, MADDPGConfig
from rllib_ina.data.replay import AdviceReplayBuffer
from rllib_ina.spec.settings import defaults


class MADDPGINAConfig(MADDPGConfig):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        **MADDPGConfig.DEFAULTS,
        **defaults("advice_half_life", "advise_values", "frozen_teachers"),
        "advice_weight": 4.0,
        "replay_buffer_config": {"type": AdviceReplayBuffer, "capacity": None},
    }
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
