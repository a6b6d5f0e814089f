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
    from rllib_ina.data.replay import AdviceReplayBuffer, TeamReplayBuffer
    from rllib_ina.inference.trained import TrainedTeam, load_team
    from rllib_ina.rllib.growable import growable
    from rllib_ina.rllib.growth import GrowthCallback
    from rllib_ina.spec.stages import Stage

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
    "AdviceReplayBuffer": "data.replay",
    "TeamReplayBuffer": "data.replay",
    "Stage": "spec.stages",
    "TrainedTeam": "inference.trained",
    "load_team": "inference.trained",
    "GrowthCallback": "rllib.growth",
    "growable": "rllib.growable",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'algorithms')}"), name)


def __dir__() -> list[str]:
    return __all__
