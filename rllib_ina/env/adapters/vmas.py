"""VMAS's scenarios, which step all their copies in one call."""

import random
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import vmas
from gymnasium import Space, spaces
from vmas.simulator.environment.environment import local_seed

from rllib_ina.env.adapters.one_of_batch import OneOfBatch
from rllib_ina.errors import InputError, nearest

MAX_STEPS = 100  # VMAS has no time limit of its own
SCENARIOS = [f"vmas/{name}" for name in vmas.scenarios + vmas.mpe_scenarios + vmas.debug_scenarios]


def scenario(name: str) -> Callable[..., VmasEnv]:
    if name not in SCENARIOS:
        raise InputError(f"Unknown environment {name!r}.{nearest(name, SCENARIOS)}")
    return partial(VmasEnv, name.removeprefix("vmas/"))


class VmasBatch:
    """`count` copies of a scenario. The other arguments are those of `vmas.make_env`."""

    def __init__(self, name: str, count: int, arguments: dict[str, Any]) -> None:
        arguments = {"max_steps": MAX_STEPS, "seed": 0, **arguments}
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Scenario kwargs")  # else a typo would be ignored
            try:
                self.env = vmas.make_env(name, count, terminated_truncated=True, **arguments)
            except (AssertionError, UserWarning) as error:
                raise ValueError(str(error).split(" This will")[0] or repr(error)) from error

    @torch.inference_mode()
    def reset(self, indices: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return _stack(self.reset_agents(indices, seeds))[indices]

    @torch.inference_mode()
    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        observations, rewards, terminated, truncated, self._infos = self.step_agents(
            actions.swapaxes(0, 1)
        )
        return _stack(observations), _stack(rewards), _array(terminated), _array(truncated)

    def infos(self) -> dict[str, np.ndarray]:
        """Each number that agents report, as [copies, agents that report it]."""
        found: dict[str, list[torch.Tensor]] = {}
        for info in self._infos:
            for key, x in info.items():
                if torch.is_tensor(x) and x.numel() == self.env.num_envs:
                    found.setdefault(key, []).append(x.flatten().float())
        return {key: _stack(by_agent) for key, by_agent in found.items()}

    def reset_agents(self, indices: Any, seeds: Any) -> list[Any]:
        """Each agent's observations in every copy. An episode depends on its seed alone."""
        # VMAS's own seed() and reset_at() would each save and restore the process's generators.
        on_cpu = self.env.device.type == "cpu"
        seed_torch = torch.default_generator.manual_seed if on_cpu else torch.manual_seed
        with local_seed(self.env.vmas_random_state):
            for index, seed in zip(map(int, indices), map(int, seeds), strict=True):
                for set_seed in (seed_torch, np.random.seed, random.seed):
                    set_seed(seed)
                self.env.scenario.env_reset_world_at(index)
                self.env.steps[index] = 0
        return self.env.get_from_scenario(True, False, False, False)[0]

    def step_agents(self, actions: Any) -> list[Any]:
        """One array of actions for each agent."""
        step = self.env.step([torch.tensor(x, device=self.env.device) for x in actions])
        step[1] = [reward.reshape(self.env.num_envs) for reward in step[1]]  # some give a column
        return step


class VmasEnv(OneOfBatch):
    """One copy of a scenario. Training steps a batch of them if all agents have the same spaces."""

    def __init__(self, name: str, /, render_mode: str | None = None, **arguments: Any) -> None:
        self.metadata, self.render_mode = {"name": name, "render_fps": 30}, render_mode
        self._batch_of = partial(VmasBatch, name, arguments=arguments)
        self._one = self._batch_of(1)
        self.env = self._one.env
        self.possible_agents = [agent.name for agent in self.env.agents]
        self.observation_spaces = self._by_agent(map(_space, self.env.observation_space))
        self.action_spaces = self._by_agent(map(_space, self.env.action_space))

    def batched(self, count: int) -> VmasBatch:
        return self._batch_of(count)

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        seed = self._begin(seed)
        observations = self._one.reset_agents([0], [seed])
        return self._by_agent(map(_first, observations)), {agent: {} for agent in self.agents}

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        step = self._one.step_agents([np.asarray(actions[agent])[None] for agent in self.agents])
        observations, rewards, infos = (self._by_agent(map(_first, step[i])) for i in (0, 1, 4))
        terminated, truncated = (dict.fromkeys(self.agents, bool(x)) for x in step[2:4])
        if step[2] or step[3]:
            self.agents = []
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        try:
            return self.env.render(self.render_mode or "human")
        except Exception as error:
            raise InputError(f"VMAS needs OpenGL and a display: {error}") from error


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True)


def _stack(by_agent: list[torch.Tensor]) -> np.ndarray:
    return _array(torch.stack(by_agent, 1))


def _first(value: Any) -> Any:
    """The first copy's part of a tensor, or of a dict of them."""
    if isinstance(value, dict):
        return {key: _first(part) for key, part in value.items()}
    return _array(value.float())[0]


def _space(old: Any) -> Space:
    """VMAS uses the spaces of Gym, Gymnasium's predecessor."""
    match type(old).__name__:
        case "Box":
            return spaces.Box(old.low, old.high, dtype=old.dtype)
        case "Discrete":
            return spaces.Discrete(old.n)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(old.nvec)
    return spaces.Dict([(key, _space(part)) for key, part in old.spaces.items()])
