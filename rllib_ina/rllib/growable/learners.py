"""Reading and writing all that a stock Learner knows, module by module.

RLlib's own state leaves out PPO's KL coefficient and SAC's temperature, and holds Adam's moments
by position, where widening needs their names.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from ray.rllib.core.rl_module.apis import TargetNetworkAPI

from rllib_ina.rllib.growth import State

COEFFICIENTS = ("curr_kl_coeffs_per_module", "curr_log_alpha")


def read_learner(learner: Any) -> State:
    return {
        "modules": {module: _read_module(learner, module) for module in learner.module.keys()},  # noqa: SIM118 (a module is no dict)
        "connectors": deepcopy(learner._learner_connector.get_state()),
    }


def write_learner(learner: Any, state: State, env_steps: int) -> None:
    """Take on `state`. Rates stay the learner's own, with their schedules set to `env_steps`."""
    learner._learner_connector.set_state(deepcopy(state["connectors"]))
    for module, known in state["modules"].items():
        _write_module(learner, module, known)
        if hasattr(learner, "entropy_coeff_schedulers_per_module"):
            learner.entropy_coeff_schedulers_per_module[module].update(env_steps)
    for optimizer, schedule in learner._optimizer_lr_schedules.items():
        learner._set_optimizer_lr(optimizer, schedule.update(env_steps))


def write_weights(learner: Any, weights: dict[str, State]) -> None:
    """Set modules' weights. Those that come without target networks become the targets too."""
    for name, given in weights.items():
        module = learner.module[name].unwrapped()
        module.set_state(given)
        if isinstance(module, TargetNetworkAPI) and given.keys() < module.get_state().keys():
            for network, target in module.get_target_network_pairs():
                target.load_state_dict(network.state_dict())


def _read_module(learner: Any, module: str) -> State:
    moments = {
        (name, key): {kind: _array(x) for kind, x in optimizer.state[parameter].items()}
        for name, optimizer in learner.get_optimizers_for_module(module)
        for key, parameter in _parameters(learner, module, optimizer).items()
        if parameter in optimizer.state
    }
    return {
        "weights": deepcopy(learner.module[module].get_state()),
        "moments": moments,
        "coefficients": {
            name: _array(getattr(learner, name)[module])
            for name in COEFFICIENTS
            if hasattr(learner, name)
        },
        "target_updated_at": getattr(learner, "last_update_ts_by_mid", {}).get(module),
    }


def _write_module(learner: Any, module: str, state: State) -> None:
    learner.module[module].set_state(state["weights"])
    for name, optimizer in learner.get_optimizers_for_module(module):
        moments = {
            index: {kind: torch.tensor(x) for kind, x in state["moments"][name, key].items()}
            for index, key in enumerate(_parameters(learner, module, optimizer))
            if (name, key) in state["moments"]
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    for name, value in state["coefficients"].items():
        getattr(learner, name)[module].data.copy_(torch.tensor(value))
    if hasattr(learner, "last_update_ts_by_mid"):
        learner.last_update_ts_by_mid[module] = state["target_updated_at"] or 0


def _parameters(learner: Any, module: str, optimizer: Any) -> dict[str | int, torch.Tensor]:
    """An optimiser's parameters, by their names in the module, or by position if they have none."""
    own = learner.module[module].unwrapped()
    named = own.named_parameters() if isinstance(own, torch.nn.Module) else ()
    names = {parameter: name for name, parameter in named}
    parameters = (p for group in optimizer.param_groups for p in group["params"])
    return {names.get(p, index): p for index, p in enumerate(parameters)}


def _array(value: Any) -> np.ndarray:
    return torch.as_tensor(value).detach().cpu().numpy().copy()
