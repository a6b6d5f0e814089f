"""What every preset builds on. Importing it gives Tune the names of all the algorithms."""

from ray.rllib.algorithms import registry

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.rllib.algorithm import TeamAlgorithm
from rllib_ina.rllib.config import TeamConfig

__all__ = ["TeamAlgorithm", "TeamConfig"]

# Tune reads RLlib's table whenever a name is new to it, so the names outlive `ray.shutdown()`.
registry.ALGORITHMS.update(
    {x.tune_name: lambda x=x: (x.algorithm(), x.config()) for x in ALGORITHMS.values()}
)
