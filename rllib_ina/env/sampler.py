"""Playing episodes in a set of worlds: a number of steps for training, or whole ones to score."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rllib_ina.data.rollout import Rollout, Step, transitions
from rllib_ina.env.baselines import Play
from rllib_ina.env.dict_envs import DictEnvs, Listener
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.vector import BatchedEnvs, VectorEnv
from rllib_ina.spec.team import Team

LONGEST_REPLAYED = 10_000  # steps; a longer episode starts afresh when a run resumes


def is_batched(env: Any, team: Team) -> bool:
    """Whether `env.batched` can be used. A wrapper would only forward it, and be left out."""
    first = team.roles[0]
    return hasattr(type(env), "batched") and all(
        isinstance(role.observation_space, Box)
        and not (role.masked or role.observations.images)
        and role.observation_space.shape == first.observation_space.shape
        and role.action_space == first.action_space
        for role in team.roles
    )


class Sampler:
    """Every episode has a seed of its own, so its seed and its actions restore it."""

    def __init__(
        self,
        source: EnvFactory,
        size: int | None,
        team: Team,
        *,
        worlds: int,
        random: np.random.Generator,
        listener: Listener | None = None,
        worker_index: int = 0,
    ) -> None:
        self.team, self.random = team, random
        self.envs = [source.make(size, worker_index=worker_index)]
        self.worlds: VectorEnv
        if listener is None and is_batched(self.envs[0], team):
            self.worlds = BatchedEnvs(team, worlds, self.envs[0])
        else:
            for index in range(1, worlds):
                self.envs.append(source.make(size, worker_index=worker_index, vector_index=index))
            self.worlds = DictEnvs(team, self.envs, listener)
        self._seeds = np.full(worlds, -1)
        self._returns = np.zeros((worlds, len(team.agents)))
        self._history: deque[list[np.ndarray]] = deque(maxlen=LONGEST_REPLAYED)

    def close(self) -> None:
        self.worlds.close()

    def run(self, play: Play, steps: int, gamma: float = 1.0, n_step: int = 1) -> Rollout:
        """Carry on for `steps` steps in each world."""
        self._restart(np.flatnonzero(self._seeds < 0))
        taken, returns, lengths = [], [self._returns[:0]], [self.worlds.ages[:0]]
        terminated: list[Any] = [np.zeros(0, bool)]
        for _ in range(steps):
            taken.append(step := self._step(play))
            if step.outcome.ended.any():
                ended = np.flatnonzero(step.outcome.ended)
                returns.append(self._returns[ended])
                lengths.append(self.worlds.ages[ended])
                terminated.append(step.outcome.terminated[ended].any(1))
                self._restart(ended)
        self._history.extend(step.actions for step in taken)
        for _ in range(len(self._history) - self.worlds.ages.max()):
            self._history.popleft()
        rows = transitions(self.team, taken, gamma, n_step)
        by_agent = np.zeros(len(self.team.agents), int)
        for places, columns in zip(self.team.places, rows, strict=True):
            by_agent[places] = columns["present"].sum((0, 2))
        total = steps * self.worlds.count
        episodes = np.concatenate(returns), np.concatenate(lengths)
        return Rollout(*episodes, total, by_agent, np.concatenate(terminated), rows)

    def score(self, play: Play, seeds: np.ndarray) -> Rollout:
        """Play one whole episode for each seed. Results are in the order of the seeds."""
        returns, lengths = np.zeros((len(seeds), len(self.team.agents))), np.zeros(len(seeds), int)
        by_agent, terminated = np.zeros(len(self.team.agents), int), np.zeros(len(seeds), bool)
        for episodes, step in self.episodes(play, seeds):
            playing = episodes < len(seeds)
            returns[episodes[playing]] += step.outcome.rewards[playing]
            lengths[episodes[playing]] += 1
            terminated[episodes[playing]] = step.outcome.terminated[playing].any(1)
            for places, seen in zip(self.team.places, step.seen, strict=True):
                by_agent[places] += seen["present"][playing].sum((0, 2), int)
        return Rollout(returns, lengths, int(lengths.sum()), by_agent, terminated)

    def episodes(self, play: Play, seeds: np.ndarray) -> Iterator[tuple[np.ndarray, Step]]:
        """Yield each step, and which of `seeds` each world plays: past the end if it is idle."""
        episodes = np.arange(self.worlds.count)
        starting, started = episodes.copy(), self.worlds.count
        self._seeds[:] = -1
        while (playing := episodes < len(seeds)).any():
            if len(starting):  # an idle world starts too, since a batch steps all its worlds
                self.worlds.reset(starting, seeds[episodes[starting] % len(seeds)])
            step = self._step(play, playing)
            yield episodes, step
            starting = np.flatnonzero(step.outcome.ended & playing)
            episodes[starting] = started + np.arange(len(starting))
            started += len(starting)

    def get_state(self) -> dict[str, Any]:
        return {
            "random": self.random.bit_generator.state,
            "seeds": self._seeds.copy(),
            "ages": self.worlds.ages.copy(),
            "history": list(self._history),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Play the episodes in progress again, up to where they were."""
        self.random.bit_generator.state = state["random"]
        history, ages = state["history"], state["ages"]
        if len(ages) != self.worlds.count:
            return
        self._history.extend(history)
        known = (state["seeds"] >= 0) & (ages <= len(history))
        self._start(np.arange(len(ages)), state["seeds"].clip(0))
        for left in range(len(history), -1, -1):
            starting = np.flatnonzero(known & (ages == left))
            self._start(starting, state["seeds"][starting])
            if left:
                playing = known & (ages >= left)
                ended = self._step(lambda _, at=-left: history[at], playing).outcome.ended  # type: ignore[misc]
                known &= ~(ended & playing)  # the environment is not deterministic
        self._seeds[~known] = -1

    def _step(self, play: Play, only: np.ndarray | None = None) -> Step:
        seen = self.worlds.seen
        actions = play(seen)
        outcome = self.worlds.step(actions, only)
        self._returns += outcome.rewards
        return Step(seen, actions, outcome)

    def _restart(self, worlds: np.ndarray) -> None:
        self._start(worlds, self.random.integers(2**31, size=len(worlds)))

    def _start(self, worlds: np.ndarray, seeds: np.ndarray) -> None:
        if len(worlds):
            self._seeds[worlds], self._returns[worlds] = seeds, 0
            self.worlds.reset(worlds, seeds)
