"""An RLlib plugin for multi-agent teams that grow.

Names load on first use, so that importing the package loads neither Ray nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rllib_ina.algorithms.dyma_cl import DyMACL, DyMACLConfig
    from rllib_ina.algorithms.maddpg import MADDPG, MADDPGConfig
    from rllib_ina.algorithms.maddpg_ina import MADDPGINA, MADDPGINAConfig
    from rllib_ina.algorithms.team_dqn import TeamDQN, TeamDQNConfig
    from rllib_ina.core.replay import AdviceReplayBuffer, TeamReplayBuffer
    from rllib_ina.core.schedule import Stage
    from rllib_ina.core.trained import TrainedTeam, load_team
    from rllib_ina.rllib.growth import GrowthCallback
    from rllib_ina.rllib.stock import growable

__all__ = [
    "MADDPG",
    "MADDPGINA",
    "AdviceReplayBuffer",
    "DyMACL",
    "DyMACLConfig",
    "GrowthCallback",
    "MADDPGConfig",
    "MADDPGINAConfig",
    "Stage",
    "TeamDQN",
    "TeamDQNConfig",
    "TeamReplayBuffer",
    "TrainedTeam",
    "growable",
    "load_team",
]

_HOMES = {
    "AdviceReplayBuffer": "core.replay",
    "TeamReplayBuffer": "core.replay",
    "Stage": "core.schedule",
    "TrainedTeam": "core.trained",
    "load_team": "core.trained",
    "GrowthCallback": "rllib.growth",
    "growable": "rllib.stock",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'algorithms')}"), name)


def __dir__() -> list[str]:
    return __all__
