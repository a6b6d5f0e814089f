"""JaxMARL's SMAX, a battle against scripted enemies, stepped as a batch."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from rllib_ina.env.adapters.one_of_batch import OneOfBatch
from rllib_ina.errors import InputError, nearest
from rllib_ina.spec.observations import MASK_KEY

with redirect_stdout(io.StringIO()):  # it prints as it loads
    from jaxmarl.environments.smax import HeuristicEnemySMAX

NAME = "jaxmarl/HeuristicEnemySMAX"


def battle(name: str) -> Callable[..., Smax]:
    if name != NAME:
        raise InputError(f"Unknown environment {name!r}.{nearest(name, [NAME])}")
    return Smax


class Rules:
    """One battle's compiled functions. Each episode carries its own random key."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.env = HeuristicEnemySMAX(**arguments)
        if (self.env.observation_type, self.env.action_type) != ("unit_list", "discrete"):
            raise ValueError("only unit_list observations and discrete actions are supported")
        self.reset, self.step = jax.jit(self._reset), jax.jit(jax.vmap(self._step))

    def _reset(self, seed: Any) -> tuple[Any, dict[str, Any]]:
        key, first = jax.random.split(jax.random.PRNGKey(seed))
        observations, state = self.env.reset(first)
        return (key, state), self._view(observations, state)

    def _step(self, episode: Any, actions: Any) -> tuple[Any, dict[str, Any]]:
        env, (key, now) = self.env, jax.random.split(episode[0])
        by_agent = dict(zip(env.agents, actions, strict=True))
        observations, state, rewards, dones, _ = env.step_env(now, episode[1], by_agent)
        alive = state.state.unit_alive
        allies, enemies = alive[: env.num_allies].any(), alive[env.num_allies :].any()
        decided = ~(allies & enemies)
        outcome = {
            "rewards": self._stack(rewards),
            "terminated": decided,
            "truncated": dones["__all__"] & ~decided,
            "won": allies & ~enemies,
        }
        return (key, state), self._view(observations, state) | outcome

    def _view(self, observations: Any, state: Any) -> dict[str, Any]:
        masks = self.env.get_avail_actions(state)
        return {"obs": self._stack(observations), "masks": self._stack(masks)}

    def _stack(self, by_agent: dict[str, Any]) -> Any:
        return jax.numpy.stack([by_agent[agent] for agent in self.env.agents])


@cache
def _compiled(arguments: tuple[tuple[str, Any], ...]) -> Rules:
    return Rules(dict(arguments))


class SmaxBatch:
    """A fallen unit stays until the end, since SMAX pays it for the team's win."""

    def __init__(self, rules: Rules, count: int) -> None:
        self.rules, self.count = rules, count
        self._episodes: Any = None  # each leaf is [count, ...]
        self._view: dict[str, np.ndarray] = {}

    def reset(self, indices: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        for index, seed in zip(indices, seeds, strict=True):
            fresh = self.rules.reset(np.uint32(seed))
            if self._episodes is None:
                self._episodes, self._view = jax.tree.map(self._for_each_copy, fresh)
            held = self._episodes, {name: self._view[name] for name in fresh[1]}
            for rows, row in zip(jax.tree.leaves(held), jax.tree.leaves(fresh), strict=True):
                rows[index] = row
        return self._view["obs"][indices]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        stepped = self.rules.step(self._episodes, actions.astype(np.int32))
        self._episodes, self._view = jax.tree.map(np.array, stepped)
        return tuple(self._view[name] for name in ("obs", "rewards", "terminated", "truncated"))

    def action_masks(self) -> np.ndarray:
        return self._view["masks"]

    def infos(self) -> dict[str, np.ndarray]:
        return {"is_success": self._view["won"]}

    def _for_each_copy(self, x: Any) -> np.ndarray:
        return np.repeat(np.array(x)[None], self.count, 0)


class Smax(OneOfBatch):
    """One battle. The arguments are those of `HeuristicEnemySMAX`."""

    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        if render_mode:
            raise InputError("SMAX cannot be filmed here: use JaxMARL's own visualiser.")
        if "scenario" in arguments:
            raise InputError("A scenario fixes SMAX's size. Give num_allies and num_enemies.")
        self.metadata, self.render_mode = {"name": NAME}, None
        is_plain = all(isinstance(x, int | float | str) for x in arguments.values())
        self._rules = _compiled(tuple(sorted(arguments.items()))) if is_plain else Rules(arguments)
        self._one = self.batched(1)
        env = self._rules.env
        self.possible_agents = list(env.agents)
        self._spaces: tuple[spaces.Space, spaces.Space] = (
            spaces.Box(-np.inf, np.inf, (env.obs_size,)),
            spaces.Discrete(env.num_ally_actions),
        )

    def batched(self, count: int) -> SmaxBatch:
        return SmaxBatch(self._rules, count)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._spaces[0]

    def action_space(self, agent: str) -> spaces.Space:
        return self._spaces[1]

    def observation_layout(self, allies: int, enemies: int) -> dict[str, Any]:
        env = self._rules.env
        unit = len(env.unit_features)
        targets = {"count": enemies, "features": unit, "first_option": env.num_movement_actions}
        return {"allies": (allies - 1, unit), "enemies": targets, "self": len(env.own_features)}

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        seed = self._begin(seed)
        [observations] = self._one.reset(np.array([0]), np.array([seed]))
        return self._by_agent(observations), self._infos()

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        step = self._one.step(np.array([[actions[agent] for agent in self.agents]]))
        observations, rewards = (self._by_agent(x[0]) for x in step[:2])
        terminated, truncated = (dict.fromkeys(self.agents, bool(x[0])) for x in step[2:])
        if step[2][0] or step[3][0]:
            self.agents = []
        infos = self._infos(is_success=bool(self._one.infos()["is_success"][0]))
        return observations, rewards, terminated, truncated, infos

    def _infos(self, **shared: Any) -> dict[str, Any]:
        masks = self._one.action_masks()[0].copy()
        return self._by_agent([{MASK_KEY: mask, **shared} for mask in masks])
