"""Many copies of an environment, stepped together, with their outputs checked and packed."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from rllib_ina.errors import InputError
from rllib_ina.spec.team import AgentId, Arrays, Team
from rllib_ina.waiting import waiting


class Outcome(NamedTuple):
    seen: list[Arrays]  # the true next observations, before any reset
    rewards: np.ndarray  # [worlds, agents]
    terminated: np.ndarray  # [worlds, agents]
    ended: np.ndarray  # [worlds]: the episode is over
    cut: np.ndarray  # [worlds]: it is over, or some agent has left


class VectorEnv(ABC):
    """`seen` is what the agents act on next. Arrays that were handed out are never changed."""

    def __init__(self, team: Team, count: int) -> None:
        self.team, self.count = team, count
        self.seen = [role.blank(count) for role in team.roles]
        self.ages = np.zeros(count, int)  # steps into each episode

    def reset(self, worlds: np.ndarray, seeds: np.ndarray) -> None:
        self.seen = [{name: x.copy() for name, x in role.items()} for role in self.seen]
        self.ages[worlds] = 0
        with waiting("the environment's reset(), which may have hung"):
            self._reset(worlds, seeds)
        self._check_numbers(self.seen)

    def step(self, actions: list[np.ndarray], only: np.ndarray | None = None) -> Outcome:
        """Step the worlds. Those outside `only` must be reset before they are used again."""
        self.ages += 1
        in_env_units = [r.actions.to_env(a) for r, a in zip(self.team.roles, actions, strict=True)]
        with waiting("the environment's step(), which may have hung"):
            outcome = self._step(in_env_units, only)
        self._check_numbers(outcome.seen)
        if not np.isfinite(outcome.rewards).all():
            world, place = np.argwhere(~np.isfinite(outcome.rewards))[0]
            reason = f"its reward is {outcome.rewards[world, place]}"
            raise self.fault(world, self.team.agents[place], reason)
        return outcome

    def fault(self, world: int, agent: AgentId, reason: object) -> InputError:
        return InputError(
            f"The environment failed agent {agent!r} at step {self.ages[world]} of an episode: "
            f"{reason}."
        )

    def _check_numbers(self, seen: list[Arrays]) -> None:
        for role, columns in zip(self.team.roles, seen, strict=True):
            for x in (columns["obs"], columns.get("pixels")):
                if x is not None and x.dtype != np.uint8 and not np.isfinite(x).all():
                    world, seat, at = np.argwhere(~np.isfinite(x))[0]
                    reason = f"its observation holds {x[world, seat, at]} at index {at}"
                    raise self.fault(world, role.agents[seat], reason)

    @abstractmethod
    def _reset(self, worlds: np.ndarray, seeds: np.ndarray) -> None: ...

    @abstractmethod
    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome: ...

    @abstractmethod
    def close(self) -> None: ...


class BatchedEnvs(VectorEnv):
    """An environment that steps all its worlds in one call: `env.batched(count)`."""

    def __init__(self, team: Team, count: int, env: Any) -> None:
        super().__init__(team, count)
        self.env, self.batch = env, env.batched(count)
        first = team.roles[0]
        self._shape = (len(team.agents), *(first.observation_space.shape or ()))
        self._places: list[Any] = [slice(None)] if len(team.roles) == 1 else team.places
        self._present = [np.ones_like(seen["present"]) for seen in self.seen]

    def close(self) -> None:
        self.env.close()

    def _reset(self, worlds: np.ndarray, seeds: np.ndarray) -> None:
        observations = self._read(self.batch.reset(worlds, seeds), len(worlds))
        for seen, places in zip(self.seen, self._places, strict=True):
            seen["obs"][worlds], seen["present"][worlds] = observations[:, places], 1

    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome:
        joint = actions[0]
        if len(actions) > 1:
            joint = np.concatenate(actions, 1)[:, np.argsort(np.concatenate(self.team.places))]
        observations, rewards, terminated, truncated = self.batch.step(joint)
        observations = self._read(observations, self.count)
        self.seen = [
            {"obs": observations[:, places], "present": present}
            for places, present in zip(self._places, self._present, strict=True)
        ]
        rewards = np.array(rewards, np.float32)
        if rewards.shape != joint.shape[:2]:
            raise InputError(
                f"The batch's rewards have shape {rewards.shape}, not {joint.shape[:2]}."
            )
        ended = np.logical_or(terminated, truncated)
        if only is not None and len(idle := np.flatnonzero(ended & ~only)):
            self.batch.reset(idle, idle)
        everyone = np.repeat(np.asarray(terminated, bool)[:, None], rewards.shape[1], 1)
        return Outcome(self.seen, rewards, everyone, ended, ended)

    def _read(self, observations: Any, worlds: int) -> np.ndarray:
        observations = np.array(observations, np.float32)
        if observations.shape != (expected := (worlds, *self._shape)):
            raise InputError(
                f"The batch's observations have shape {observations.shape}, not {expected}."
            )
        return observations.reshape(worlds, len(self.team.agents), -1)
