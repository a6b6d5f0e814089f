"""One module's weights as users get and set them. They may come from a team of another size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rllib_ina.errors import InputError
from rllib_ina.inference.resizing import with_blocks
from rllib_ina.nn.networks import Network
from rllib_ina.nn.policy import Policy
from rllib_ina.nn.stack import row_width
from rllib_ina.rules.rule import Rule
from rllib_ina.spec.team import Arrays, Role

OBS_UNITS = "standard"  # the public name of a policy's `obs_units`


def module_state(policy: Policy, row: int) -> Arrays:
    """One copy's tensors. "shape" has the role's number of agents, and each block's width."""
    state = {name: x[row : row + 1].cpu().numpy().copy() for name, x in policy.tensors.items()}
    state[OBS_UNITS] = state.pop("obs_units")[0]
    return state | {"shape": _shape(policy.role)}


def policy_arrays(state: Mapping[str, Any]) -> Arrays:
    """The reverse: one row of each of a policy's tensors."""
    arrays = {name: np.asarray(x, np.float32) for name, x in state.items() if name != "shape"}
    arrays["obs_units"] = arrays.pop(OBS_UNITS)[None]
    return arrays


def source_network(rule: Rule, role: Role, module: str, state: Any) -> Network:
    """The network that `state` was taken from. Raises `InputError` unless `role` can take it on."""
    if not isinstance(state, Mapping) or not {"online", "average", OBS_UNITS} <= state.keys():
        raise InputError(f"The weights for {module!r} are not as get_weights gives them.")
    arrays = policy_arrays(state)
    if broken := [name for name, x in arrays.items() if not np.isfinite(x).all()]:
        raise InputError(f"The weights for {module!r} hold NaN or infinity, in {broken[0]!r}.")
    count, *widths = np.rint(state.get("shape", _shape(role))).astype(int).tolist()
    blocks = tuple(
        replace(b, features=width) if b.count is None else replace(b, count=width // b.features)
        for b, width in zip(role.blocks, widths, strict=False)
    )
    agents = (*role.agents, *(("unseen", n) for n in range(count)))[:count]
    network = rule.policy_network(with_blocks(replace(role, agents=agents), blocks))
    expected = dict.fromkeys(("online", "average"), (1, row_width(network.layers)))
    expected["obs_units"] = (1, 2, network.role.width)  # type: ignore[assignment]
    if len(widths) != len(role.blocks) or any(arrays[k].shape != x for k, x in expected.items()):
        raise InputError(
            f"The weights for {module!r} are those of another network. They must come from the "
            "same algorithm, layers and layout, at any team size."
        )
    return network


def _shape(role: Role) -> np.ndarray:
    return np.array([len(role.agents), *(block.width for block in role.blocks)], np.float32)
