"""An RLlib plugin for multi-agent teams that grow.

Names load on first use, so that importing the package loads neither Ray nor torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.errors import InputError

if TYPE_CHECKING:
    from rllib_ina.algorithms.dyma_cl import DyMACL, DyMACLConfig
    from rllib_ina.algorithms.maddpg import MADDPG, MADDPGConfig
    from rllib_ina.algorithms.maddpg_ina import MADDPGINA, MADDPGINAConfig
    from rllib_ina.algorithms.mappo import MAPPO, MAPPOConfig
    from rllib_ina.algorithms.team_dqn import TeamDQN, TeamDQNConfig
    from rllib_ina.data.replay import AdviceReplayBuffer, TeamReplayBuffer
    from rllib_ina.inference.trained import TrainedTeam, load_team
    from rllib_ina.rllib.growable import growable
    from rllib_ina.rllib.growth import GrowthCallback
    from rllib_ina.spec.stages import Stage

__all__ = [
    "MADDPG",
    "MADDPGINA",
    "MAPPO",
    "AdviceReplayBuffer",
    "DyMACL",
    "DyMACLConfig",
    "GrowthCallback",
    "InputError",
    "MADDPGConfig",
    "MADDPGINAConfig",
    "MAPPOConfig",
    "Stage",
    "TeamDQN",
    "TeamDQNConfig",
    "TeamReplayBuffer",
    "TrainedTeam",
    "growable",
    "load_team",
]

_HOMES = {
    "AdviceReplayBuffer": "rllib_ina.data.replay",
    "TeamReplayBuffer": "rllib_ina.data.replay",
    "Stage": "rllib_ina.spec.stages",
    "TrainedTeam": "rllib_ina.inference.trained",
    "load_team": "rllib_ina.inference.trained",
    "GrowthCallback": "rllib_ina.rllib.growth",
    "growable": "rllib_ina.rllib.growable",
    # Checkpoints know these by name too.
    "TeamEnvRunner": "rllib_ina.rllib.runner",
    **{
        f"Growable{name}{end}": "rllib_ina.rllib.growable.variants"
        for name in ("PPO", "DQN", "SAC")
        for end in ("", "Config")
    },
}


def __getattr__(name: str) -> Any:
    entries = (entry.path.split(":") for entry in ALGORITHMS.values())
    homes = _HOMES | {kind + end: home for home, kind in entries for end in ("", "Config")}
    if name not in homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{homes[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
