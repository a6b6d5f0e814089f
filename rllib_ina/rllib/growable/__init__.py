"""Growth for RLlib's own PPO, DQN and SAC."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.utils.from_config import NotProvided

from rllib_ina.errors import InputError
from rllib_ina.rllib.growable.config import GrowableConfig
from rllib_ina.rllib.growable.variants import GROWABLE
from rllib_ina.spec.layout import Layout
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.stages import Stage
from rllib_ina.spec.team import AgentId

__all__ = ["growable"]


def growable(
    config: AlgorithmConfig,
    *,
    size: Size | None = NotProvided,
    size_key: str | Callable[[int], Mapping[str, Any]] | None = NotProvided,
    layout: Layout | Mapping[str, Layout] | None = NotProvided,
    roles: Callable[[AgentId], Any] | None = NotProvided,
    fixed_roles: Mapping[str, Any] | None = NotProvided,
    schedule: Sequence[Stage] | None = NotProvided,
) -> AlgorithmConfig:
    """A copy of a `PPOConfig`, `DQNConfig` or `SACConfig` whose algorithm has a team that can grow.

    The arguments mean what they do in `.team()` and `.growth()`.
    """
    result: Any
    if isinstance(config, GrowableConfig):
        result = config.copy(copy_frozen=False)
    elif type(config) in GROWABLE and config.algo_class is type(config)().algo_class:
        result = GROWABLE[type(config)]()
        vars(result).update(vars(config.copy(copy_frozen=False)), algo_class=result.algo_class)
    else:
        raise InputError(
            "growable() takes a PPOConfig, DQNConfig or SACConfig, with RLlib's own algorithm "
            f"class. It cannot grow this {type(config).__name__}."
        )
    settings = {
        "team_size": size,
        "size_key": size_key,
        "layout": layout,
        "roles": roles,
        "fixed_roles": fixed_roles,
        "growth_schedule": schedule,
    }
    vars(result).update({name: x for name, x in settings.items() if x is not NotProvided})
    result.check_api_stack()
    return result
