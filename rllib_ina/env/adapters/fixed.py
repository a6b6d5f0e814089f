"""Roles that do not learn. A script or a saved team plays them, as a part of the environment."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rllib_ina.env.adapters.parallel import ALL, Wrapper, agents_of, live_agents
from rllib_ina.errors import InputError, nearest
from rllib_ina.inference.files import DESCRIPTION
from rllib_ina.spec.team import AgentId

Player = Callable[[dict, dict], dict]
"""From some agents' observations and infos to their actions, for one episode."""


class FixedRoles(Wrapper):
    """The environment without the agents of these roles. Its info has "ROLE_return" for each."""

    def __init__(self, env: Any, fixed: Mapping[str, Any], role_of: Callable[[AgentId], str]):
        super().__init__(env)
        self.fixed, self.role_of = fixed, role_of
        self._random = np.random.default_rng()
        if listed := getattr(env, "possible_agents", None):
            roles = set(map(role_of, listed))
            for name in fixed.keys() - roles:
                hint = nearest(name, roles) or f" It has {sorted(roles)}."
                raise InputError(f"The environment has no role {name!r} to fix.{hint}")
            if roles <= fixed.keys():
                raise InputError("Every role is fixed, so nobody is left to train.")

    @property
    def possible_agents(self) -> list[AgentId]:
        listed = getattr(self.env, "possible_agents", None) and agents_of(self.env)
        return [agent for agent in listed or () if self._learns(agent)]

    @property
    def max_num_agents(self) -> int:
        hidden = len(getattr(self.env, "possible_agents", ())) - len(self.possible_agents)
        return getattr(self.env, "max_num_agents", 0) - hidden

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._random = self._random if seed is None else np.random.default_rng([seed, 1])
        self._players = {role: _player(x, self._random) for role, x in self.fixed.items()}
        self._returns: dict[str, dict[AgentId, float]] = {role: {} for role in self.fixed}
        observations, infos = self.env.reset(seed=seed, **{"options": options} if options else {})
        self._note(list(self.env.agents), observations, infos)
        return self._visible(observations), self._visible(infos)

    def step(self, actions: dict) -> tuple:
        for role, play in self._players.items():
            if due := {a: x for a, x in self._observations.items() if self.role_of(a) == role}:
                actions = actions | play(due, self._infos)
        step = observations, rewards, terminations, truncations, infos = self.env.step(actions)
        paid = rewards if isinstance(rewards, Mapping) else dict.fromkeys(actions, rewards)
        for agent, reward in paid.items():
            if (own := self._returns.get(self.role_of(agent))) is not None:
                own[agent] = own.get(agent, 0.0) + np.asarray(reward).item()
        self._note(live := live_agents(self.env, terminations, truncations), observations, infos)
        observations, rewards, terminations, truncations, infos = map(self._visible, step)
        means = {f"{k}_return": np.mean([*x.values()]) for k, x in self._returns.items() if x}
        terminations = {ALL: False} | terminations if live else terminations
        return observations, rewards, terminations, truncations, (infos or {}) | means

    def _note(self, live: list[AgentId], observations: dict, infos: dict | None) -> None:
        self.agents, self._infos = list(filter(self._learns, live)), infos or {}
        self._observations = {a: observations[a] for a in live if not self._learns(a)}

    def _learns(self, agent: AgentId) -> bool:
        return self.role_of(agent) not in self.fixed

    def _visible(self, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {agent: x for agent, x in values.items() if agent == ALL or self._learns(agent)}


def _player(given: Any, random: np.random.Generator) -> Player:
    """A list, or a folder of saved teams, is a pool from which each episode draws one."""
    if isinstance(given, list | tuple) and given:
        return _player(given[random.integers(len(given))], random)
    if isinstance(given, str | PathLike):
        folder = Path(given).expanduser()
        pool = sorted(file.parent for file in folder.glob(f"[!.]*/{DESCRIPTION}"))
        if pool and not (folder / DESCRIPTION).exists():
            return _player(pool, random)
        given = _loaded(folder, (folder / DESCRIPTION).exists() and _stamp(folder))
    if hasattr(given, "stand_in"):
        return given.stand_in(random).act
    if not callable(given):
        raise InputError(
            f"A fixed role takes a function, a saved team or its path, or a list, not {given!r}."
        )
    return lambda observations, infos: {agent: given(x) for agent, x in observations.items()}


def _stamp(folder: Path) -> int:
    return (folder / DESCRIPTION).stat().st_mtime_ns


@lru_cache(maxsize=64)
def _loaded(folder: Path, stamp: int) -> Any:
    from rllib_ina.inference.trained import load_team  # which loads torch

    return load_team(folder)
