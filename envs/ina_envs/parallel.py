"""A task's PettingZoo interface, over a batch of one environment."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from ina_envs.batch import ActionSpace, Batch, Floats
from ina_envs.canvas import AGENT, NEWCOMER
from ina_envs.checks import check_choice, check_integer

Infos = dict[str, dict[str, Any]]


class TaskEnv(ParallelEnv[str, Floats, Any]):  # type: ignore[misc, unused-ignore]
    """One environment. Agents whose ids are in `newcomers` are drawn in their own colour."""

    def __init__(
        self, name: str, make_batch: Callable[[int], Batch], render_mode: str | None, fps: int = 10
    ) -> None:
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        self.metadata = {"name": name, "render_modes": ["rgb_array"], "render_fps": fps}
        self.render_mode = render_mode
        self.newcomers: Collection[str] = set()
        self._make_batch = make_batch
        self._batch = batch = make_batch(1)
        self._generator = np.random.default_rng()
        self._has_reset = False
        self.max_cycles = batch.max_cycles
        self.agents: list[str] = []
        self.possible_agents = ids = [f"agent_{index}" for index in range(batch.n_agents)]
        self.observation_spaces = dict.fromkeys(ids, batch.observation_space)
        self.action_spaces = {agent: deepcopy(batch.action_space) for agent in ids}

    def batched(self, num_worlds: int) -> Batch:
        """Return a new batch of environments with this one's settings."""
        return self._make_batch(num_worlds)

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Floats], Infos]:
        """Start an episode. `options={"state": {...}}` overwrites parts of the random start."""
        if seed is None:
            seed = int(self._generator.integers(2**63))
        else:
            self._generator = np.random.default_rng(check_integer("seed", seed, 0, 2**63 - 1))
        self.agents = []  # a refused state leaves no episode to step
        observations = self._batch.reset([0], [seed])[0]
        if options and "state" in options:
            observations = self._batch.restore(0, options["state"])
        self.agents = list(self.possible_agents)
        self._has_reset = True
        return dict(zip(self.agents, observations, strict=True)), {id_: {} for id_ in self.agents}

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        agents = self.agents
        if not agents:
            raise RuntimeError("no episode is running: call reset() before step()")
        observations, rewards, terminated, truncated = self._batch.step([self._stack(actions)])
        if terminated[0] or truncated[0]:
            self.agents = []
        return (
            dict(zip(agents, observations[0], strict=True)),
            dict(zip(agents, rewards[0].tolist(), strict=True)),
            dict.fromkeys(agents, bool(terminated[0])),
            dict.fromkeys(agents, bool(truncated[0])),
            {agent: {} for agent in agents},
        )

    def render(self) -> NDArray[np.uint8] | None:
        """Return a picture of the environment, or None without a `render_mode`."""
        if self.render_mode is None:
            return None
        if not self._has_reset:
            raise RuntimeError("there is nothing to draw: call reset() before render()")
        colours = [NEWCOMER if id_ in self.newcomers else AGENT for id_ in self.possible_agents]
        return self._batch.draw(0, colours).to_array()

    def _stack(self, actions: Mapping[str, Any]) -> list[NDArray[Any]]:
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions must map agent ids to actions, not {type(actions).__name__}")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"there is no action for {missing}")
        if unknown := [agent for agent in actions if agent not in self.action_spaces]:
            raise ValueError(f"there are actions for {unknown}, which are not in the team")
        return [_checked(id_, actions[id_], self._batch.action_space) for id_ in self.agents]


def _checked(agent: str, given: Any, space: ActionSpace) -> NDArray[Any]:
    action = np.asarray(given)
    if isinstance(space, Discrete):
        if action.shape or action.dtype.kind not in "iu" or not 0 <= action < space.n:
            raise ValueError(
                f"{agent}'s action must be an integer from 0 to {int(space.n) - 1}, not {given!r}"
            )
    elif action.shape != space.shape or action.dtype.kind not in "fiu" or np.isnan(action).any():
        raise ValueError(
            f"{agent}'s action must be numbers of shape {space.shape} without NaN, not {given!r}"
        )
    return action
