"""Many copies of an environment, stepped together, with their outputs checked and packed."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from rllib_ina.errors import InputError
from rllib_ina.spec.team import AgentId, Arrays, Team
from rllib_ina.waiting import waiting


class Outcome(NamedTuple):
    obs: list[Arrays]  # the true next observations, before any reset
    rewards: np.ndarray  # [envs, agents]
    terminated: np.ndarray  # [envs, agents]
    ended: np.ndarray  # [envs]: the episode is over


class VectorEnv(ABC):
    """`obs` is what each of the team's observers has now. Arrays handed out are never changed."""

    def __init__(self, team: Team, count: int) -> None:
        self.team, self.count = team, count
        self.obs = [role.blank(count) for role in team.observers]
        self.ages = np.zeros(count, int)  # steps into each episode

    def reset(self, indices: np.ndarray, seeds: np.ndarray) -> None:
        self.obs = [{name: x.copy() for name, x in role.items()} for role in self.obs]
        self.ages[indices] = 0
        with waiting("the environment's reset(), which may have hung"):
            self._reset(indices, seeds)
        self._check_numbers(self.obs)

    def step(self, actions: list[np.ndarray], only: np.ndarray | None = None) -> Outcome:
        """Step the envs. Those outside `only` must be reset before they are used again."""
        self.ages += 1
        in_env_units = [r.actions.to_env(a) for r, a in zip(self.team.roles, actions, strict=True)]
        with waiting("the environment's step(), which may have hung"):
            outcome = self._step(in_env_units, only)
        self._check_numbers(outcome.obs)
        if not np.isfinite(outcome.rewards).all():
            env_index, position = np.argwhere(~np.isfinite(outcome.rewards))[0]
            reason = f"its reward is {outcome.rewards[env_index, position]}"
            raise self.fault(env_index, self.team.agents[position], reason)
        return outcome

    def fault(self, env_index: int, agent: AgentId, reason: object) -> InputError:
        return InputError(
            f"The environment failed agent {agent!r} at step {self.ages[env_index]} of an episode: "
            f"{reason}."
        )

    def _check_numbers(self, obs: list[Arrays]) -> None:
        for role, columns in zip(self.team.observers, obs, strict=True):
            for x in (columns["obs"], columns.get("pixels")):
                if x is not None and x.dtype != np.uint8 and not np.isfinite(x).all():
                    env_index, index, at = np.argwhere(~np.isfinite(x))[0]
                    reason = f"its observation holds {x[env_index, index, at]} at index {at}"
                    raise self.fault(env_index, role.agents[index], reason)

    @abstractmethod
    def _reset(self, indices: np.ndarray, seeds: np.ndarray) -> None: ...

    @abstractmethod
    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome: ...

    @abstractmethod
    def close(self) -> None: ...


class BatchedEnvs(VectorEnv):
    """An environment that steps all its envs in one call: `env.batched(count)`."""

    def __init__(self, team: Team, count: int, env: Any) -> None:
        super().__init__(team, count)
        self.env, self.batch = env, env.batched(count)
        first = team.roles[0]
        self._shape = (len(team.agents), *(first.observation_space.shape or ()))
        self._positions: list[Any] = [slice(None)] if len(team.roles) == 1 else team.positions
        self._alive = [np.ones_like(obs["alive"]) for obs in self.obs]

    def close(self) -> None:
        self.env.close()

    def _reset(self, indices: np.ndarray, seeds: np.ndarray) -> None:
        observations = self._read(self.batch.reset(indices, seeds), len(indices))
        for obs, positions in zip(self.obs, self._positions, strict=False):
            obs["obs"][indices], obs["alive"][indices] = observations[:, positions], 1
        if self.team.state:
            self.obs[-1] = self._state()

    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome:
        joint = actions[0]
        if len(actions) > 1:
            joint = np.concatenate(actions, 1)[:, np.argsort(np.concatenate(self.team.positions))]
        observations, rewards, terminated, truncated = self.batch.step(joint)
        observations = self._read(observations, self.count)
        self.obs = [
            {"obs": observations[:, positions], "alive": alive}
            for positions, alive in zip(self._positions, self._alive, strict=False)
        ]
        if self.team.state:
            self.obs.append(self._state())
        rewards = np.array(rewards, np.float32)
        if rewards.shape != joint.shape[:2]:
            raise InputError(
                f"The batch's rewards have shape {rewards.shape}, not {joint.shape[:2]}."
            )
        ended = np.logical_or(terminated, truncated)
        if only is not None and len(idle := np.flatnonzero(ended & ~only)):
            self.batch.reset(idle, idle)
        everyone = np.repeat(np.asarray(terminated, bool)[:, None], rewards.shape[1], 1)
        return Outcome(self.obs, rewards, everyone, ended)

    def _state(self) -> Arrays:
        state = np.array(self.batch.state(), np.float32).reshape(self.count, 1, -1)
        return {"obs": state, "alive": self._alive[-1]}

    def _read(self, observations: Any, envs: int) -> np.ndarray:
        observations = np.array(observations, np.float32)
        if observations.shape != (expected := (envs, *self._shape)):
            raise InputError(
                f"The batch's observations have shape {observations.shape}, not {expected}."
            )
        return observations.reshape(envs, len(self.team.agents), -1)
