"""Level-Based Foraging and RWARE.

Both report their time limit as a termination, although no agent sees the time. Here it is a
truncation, so that values bootstrap through it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rllib_ina.env.adapters.ids import gymnasium_spec
from rllib_ina.env.adapters.tuples import TupleEnv
from rllib_ina.errors import InputError


def foraging(name: str) -> Callable[..., TupleEnv]:
    return partial(Foraging, gymnasium_spec(name))


def warehouse(name: str) -> Callable[..., TupleEnv]:
    return partial(Warehouse, gymnasium_spec(name))


class Grid(TupleEnv):
    """The package's own class, without Gymnasium's wrappers. All agents stay to the end."""

    def __init__(self, spec: EnvSpec, /, **arguments: Any) -> None:
        super().__init__(load_env_creator(str(spec.entry_point))(**spec.kwargs | arguments))
        self._another = partial(type(self), spec, **arguments)

    def batched(self, count: int) -> GridBatch:
        return GridBatch([self._another() for _ in range(count)])

    def render(self) -> Any:
        try:
            return self.env.render(self.render_mode or "human")
        except Exception as error:
            raise InputError(f"This environment needs OpenGL and a display: {error}") from error


class Foraging(Grid):
    def reset_tuple(self, seed: int | None, options: dict | None = None) -> tuple[Any, Any]:
        for player in self.env.players:  # or it would avoid where they stood in the last episode
            player.position = None
        return super().reset_tuple(seed, options)

    def step_tuple(self, actions: Any) -> tuple[Any, Any, bool, bool, Any]:
        observations, rewards, over, _, info = self.env.step(actions)
        is_late = bool(over and self.env.field.any())
        return observations, rewards, bool(over) and not is_late, is_late, info


class Warehouse(Grid):
    def __init__(self, spec: EnvSpec, /, **arguments: Any) -> None:
        """Requests grow with the team as they do from one of the package's ids to the next."""
        each = 2 if "-easy" in spec.id else 0.5 if "-hard" in spec.id else 1
        if "n_agents" in arguments:
            arguments.setdefault("request_queue_size", int(each * arguments["n_agents"]))
        super().__init__(spec, **arguments)

    def step_tuple(self, actions: Any) -> tuple[Any, Any, bool, bool, Any]:
        observations, rewards, over, _, info = self.env.step(actions)
        return observations, rewards, False, over, info


class GridBatch:
    """Copies stepped in a loop, which spares the dicts and the checks for each agent."""

    def __init__(self, envs: list[Grid]) -> None:
        self.envs = envs

    def reset(self, indices: np.ndarray, seeds: np.ndarray) -> list[Any]:
        return [self.envs[i].reset_tuple(int(s))[0] for i, s in zip(indices, seeds, strict=True)]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        steps = [env.step_tuple(a)[:4] for env, a in zip(self.envs, actions.tolist(), strict=True)]
        return tuple(map(np.array, zip(*steps, strict=True)))
