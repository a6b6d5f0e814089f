"""Checking a module's weights, and fitting those from another size to the team."""

from typing import Any

import numpy as np

from rllib_ina.env.describe import describe
from rllib_ina.errors import InputError, nearest
from rllib_ina.rllib.growable.widening import Widening, role_of
from rllib_ina.rllib.growth import State, factory_of
from rllib_ina.spec.team import Role


def check_numbers(module: str, weights: State) -> None:
    for name, tensor in weights.items():
        if np.asarray(tensor).dtype.kind == "f" and np.isnan(tensor).any():
            raise InputError(f"The weights for {module!r} hold NaN, in the tensor {name!r}.")


def fit_weights(config: Any, module: str, given: State, own: State) -> State:
    """`given` in the shapes of `own`. It may be a part, such as the weights that a runner has."""
    for name in given:
        if name not in own:
            raise InputError(f"The module {module!r} has no tensor {name!r}.{nearest(name, own)}")
    check_numbers(module, given)
    misfits = [name for name, x in given.items() if np.shape(x) != np.shape(own[name])]
    if not misfits:
        return given
    was, shape = np.shape(given[misfits[0]]), np.shape(own[misfits[0]])
    role = role_of(config._team, next(a for a, m in config.module_of.items() if m == module))
    is_wider_or_narrower = len(was) == len(shape) == 2 and was[0] == shape[0]
    if not (is_wider_or_narrower and (old := _role_wider_by(config, role, was[1] - shape[1]))):
        raise InputError(
            f"The tensor {misfits[0]!r} has the shape {was}, and {module!r} needs {shape}. "
            "The weights come from another model, or from no size of this team."
        )
    arrays = {name: np.asarray(x) for name, x in given.items()}
    return Widening.between(old, role).weights(arrays, {name: own[name] for name in given})


def _role_wider_by(config: Any, role: Role, columns: int) -> Role | None:
    """The role at the size at which it observes that many more numbers."""
    if isinstance(config._team.size, tuple):  # several sizes may have one width
        return None
    gain = sum(sum(block.per_size) * block.features for block in role.blocks)
    if not gain or columns % gain or (size := config._team.size + columns // gain) < 1:
        return None
    return describe(factory_of(config), size).role_named(role.name)
