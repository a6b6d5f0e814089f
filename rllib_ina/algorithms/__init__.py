"""The registry of algorithms. The package's names, the command line and Tune all read it.

An algorithm loads on first use, so that importing this loads neither Ray nor torch.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Entry(NamedTuple):
    tune_name: str
    path: str  # "module:Algorithm"; its config is "module:AlgorithmConfig"
    first_budget: float = 1.0  # its default steps from scratch, as a multiple of the task's

    def algorithm(self) -> Any:
        return resolve_name(self.path)

    def config(self) -> Any:
        return self.algorithm().get_default_config()


ALGORITHMS = {  # by the name that --algo takes
    "maddpg-ina": Entry("MADDPG-INA", "rllib_ina.algorithms.maddpg_ina:MADDPGINA"),
    "maddpg": Entry("MADDPG", "rllib_ina.algorithms.maddpg:MADDPG"),
    "dyma-cl": Entry("DyMA-CL", "rllib_ina.algorithms.dyma_cl:DyMACL"),
    "team-dqn": Entry("TeamDQN", "rllib_ina.algorithms.team_dqn:TeamDQN"),
    "mappo": Entry("MAPPO", "rllib_ina.algorithms.mappo:MAPPO", first_budget=1.5),
}
