"""DyMA-CL (Wang et al., 2020) as Liu et al. use it: local critics on networks that fit any size."""

from typing import Any, ClassVar

from rllib_ina.algorithms.maddpg import MADDPG, MADDPGConfig


class DyMACLConfig(MADDPGConfig):
    FIXED: ClassVar[dict[str, Any]] = MADDPGConfig.FIXED | {
        "critic": "local",
        "use_state": False,
        "teammate_actions": "current",
    }
    # DyAN sums the entities' codes, and a larger team reloads the smaller team's model.
    PAPER: ClassVar[dict[str, Any]] = MADDPGConfig.PAPER | {
        "networks": "pooled",
        "pooling": "sum",
        "newcomers": "clone",
    }

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DyMACL)


class DyMACL(MADDPG):
    @classmethod
    def get_default_config(cls) -> DyMACLConfig:
        return DyMACLConfig()
