"""Many copies of an environment, stepped together, with their outputs checked and packed."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from rllib_ina.data.episodes import mean_numbers
from rllib_ina.errors import InputError
from rllib_ina.spec.team import AgentId, Arrays, Team
from rllib_ina.waiting import waiting


class Outcome(NamedTuple):
    obs: list[Arrays]  # the true next observations, before any reset
    rewards: np.ndarray  # [envs, agents]
    terminated: np.ndarray  # [envs, agents]
    ended: np.ndarray  # [envs]: the episode is over
    resting: np.ndarray | None = None  # [envs, agents]: it has acted, and acts again later
    crashed: np.ndarray | None = None  # [envs]: the step is void, and the episode is lost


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
    def last_infos(self, indices: np.ndarray) -> list[dict[str, float]]:
        """The numbers in each env's latest info, as means over its agents."""

    @abstractmethod
    def _reset(self, indices: np.ndarray, seeds: np.ndarray) -> None: ...

    @abstractmethod
    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome: ...


class BatchedEnvs(VectorEnv):
    """An environment that steps all its envs in one call: `env.batched(count)`."""

    def __init__(self, team: Team, count: int, env: Any) -> None:
        super().__init__(team, count)
        self.batch = env.batched(count)
        first = team.roles[0]
        self._shape = (len(team.agents), *(first.observation_space.shape or ()))
        self._positions: list[Any] = [slice(None)] if len(team.roles) == 1 else team.positions
        self._alive = np.ones((count, len(team.agents), 1), np.float32)

    def last_infos(self, indices: np.ndarray) -> list[dict[str, float]]:
        infos = self.batch.infos() if hasattr(self.batch, "infos") else {}
        means = {k: np.reshape(x, (self.count, -1)).mean(1) for k, x in infos.items()}
        return [mean_numbers([{k: x[index] for k, x in means.items()}]) for index in indices]

    def _reset(self, indices: np.ndarray, seeds: np.ndarray) -> None:
        observations = self._read(self.batch.reset(indices, seeds), len(indices))
        self._alive = self._alive.copy()
        self._alive[indices] = 1
        for obs, positions in zip(self.obs, self._positions, strict=False):
            obs["obs"][indices], obs["alive"][indices] = observations[:, positions], 1
        self._add_masks()
        if self.team.state:
            self.obs[-1] = self._state()

    def _step(self, actions: list[np.ndarray], only: np.ndarray | None) -> Outcome:
        joint = actions[0]
        if len(actions) > 1:
            joint = np.concatenate(actions, 1)[:, np.argsort(np.concatenate(self.team.positions))]
        observations, rewards, terminated, truncated = self.batch.step(joint)
        observations = self._read(observations, self.count)
        rewards, terminated = np.array(rewards, np.float32), np.array(terminated, bool)
        if rewards.shape != joint.shape[:2]:
            raise InputError(
                f"The batch's rewards have shape {rewards.shape}, not {joint.shape[:2]}."
            )
        if terminated.ndim == 1:
            ended = np.logical_or(terminated, truncated)
            terminated = np.repeat(terminated[:, None], rewards.shape[1], 1)
        else:  # each agent has its own end, after which nothing of it is read
            acted = self._alive[..., 0] > 0
            rewards, terminated = np.where(acted, rewards, 0), terminated & acted
            self._alive = self._alive * ~terminated[..., None]
            observations = np.where(self._alive > 0, observations, 0)
            ended = np.logical_or(~self._alive.any((1, 2)), truncated)
        self.obs = [
            {"obs": observations[:, positions], "alive": self._alive[:, positions]}
            for positions in self._positions
        ]
        self._add_masks()
        if self.team.state:
            self.obs.append(self._state())
        if only is not None and len(idle := np.flatnonzero(ended & ~only)):
            self.batch.reset(idle, idle)
        return Outcome(self.obs, rewards, terminated, ended)

    def _add_masks(self) -> None:
        if not (first := self.team.roles[0]).masked:
            return
        masks = np.asarray(self.batch.action_masks()) != 0
        if masks.shape != (expected := (*self._alive.shape[:2], first.actions.width)):
            raise InputError(f"The batch's action masks have shape {masks.shape}, not {expected}.")
        masks = (masks | (self._alive == 0)).astype(np.float32)
        for obs, positions in zip(self.obs, self._positions, strict=False):
            obs["action_mask"] = masks[:, positions]

    def _state(self) -> Arrays:
        state = np.array(self.batch.state(), np.float32).reshape(self.count, 1, -1)
        return {"obs": state, "alive": np.ones((self.count, 1, 1), np.float32)}

    def _read(self, observations: Any, envs: int) -> np.ndarray:
        observations = np.array(observations, np.float32)
        if observations.shape != (expected := (envs, *self._shape)):
            raise InputError(
                f"The batch's observations have shape {observations.shape}, not {expected}."
            )
        return observations.reshape(envs, len(self.team.agents), -1)
