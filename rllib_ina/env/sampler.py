"""Playing in a vector env: a number of steps for training, or whole episodes to score."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from rllib_ina.data.episodes import Episodes
from rllib_ina.data.memory import Memory
from rllib_ina.data.rests import Rests
from rllib_ina.data.rollout import Rollout
from rllib_ina.env.adapters.parallel import FromRLlib
from rllib_ina.env.baselines import Play
from rllib_ina.env.copies import Copy, give_back, new_copy
from rllib_ina.env.dict_envs import DictEnvs, Listener
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.vector import BatchedEnvs, Outcome, VectorEnv
from rllib_ina.spec.limits import MAX_EPISODE_STEPS
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.team import Arrays, Team

LONGEST_REPLAYED = 10_000  # steps; a longer episode starts afresh when a run resumes
SEEDS = 2**30  # training's episodes have seeds below this, and scoring's the next as many


class Step(NamedTuple):
    obs: list[Arrays]
    acted: list[Arrays]
    outcome: Outcome
    ages: np.ndarray  # before the step


def is_batched(env: Any, team: Team) -> bool:
    """Whether `env.batched` can be used. A wrapper would only forward it, and be left out."""
    first, env = team.roles[0], env.env if isinstance(env, FromRLlib) else env
    alike = all(
        isinstance(role.observation_space, Box)
        and not (role.observations.images or role.actions.parts)
        and role.masked == first.masked
        and role.observation_space.shape == first.observation_space.shape
        and role.action_space == first.action_space
        for role in team.roles
    )
    if not (alike and hasattr(type(env), "batched")):
        return False
    needed = ["state"] * bool(team.state) + ["action_masks"] * first.masked
    return not needed or all(hasattr(batch, x) for batch in [env.batched(1)] for x in needed)


def episode_seeds(episodes: int, seed: int) -> np.ndarray:
    """Seeds for scoring. They fit 32 signed bits, and training never uses them."""
    return SEEDS + np.random.default_rng(seed).integers(SEEDS, size=episodes)


class Sampler:
    """Every episode has a seed of its own, so its seed and its actions restore it.

    `prepare` gets each copy as it is made. With `restarts`, one that raises is made again.
    """

    def __init__(
        self,
        factory: EnvFactory,
        size: Size | None,
        team: Team,
        *,
        num_envs: int,
        random: np.random.Generator,
        listener: Listener | None = None,
        prepare: Callable[[Copy], None] = lambda copy: None,
        restarts: bool = False,
    ) -> None:
        self.team, self.random, self.copies = team, random, [new_copy(factory, size)]
        self.envs: VectorEnv
        try:
            prepare(self.copies[0])
            if listener is None and is_batched(self.copies[0].parallel, team):
                self.envs = BatchedEnvs(team, num_envs, self.copies[0].env)
            else:
                for _ in range(1, num_envs):
                    self.copies.append(Copy(factory, size))
                    prepare(self.copies[-1])
                self.envs = DictEnvs(team, self.copies, listener, prepare if restarts else None)
        except BaseException:
            self.discard()
            raise
        self._memory, self._rests = Memory(), [Rests() for _ in team.roles]
        self._positions: list[Any] = [slice(None)] if len(team.roles) == 1 else team.positions
        self.seeds = np.full(num_envs, -1)  # -1 where no episode is under way
        self._returns, self._agent_steps, *_ = Episodes.blank(num_envs, len(team.agents))
        self._history: deque[list[np.ndarray]] = deque(maxlen=LONGEST_REPLAYED)

    def close(self) -> None:
        for copy in self.copies:
            copy.close()

    def discard(self) -> None:
        for copy in self.copies:
            copy.discard()

    @contextmanager
    def lent(self) -> Iterator[Sampler]:
        """For one use, after which another check may have its copy."""
        try:
            yield self
        except BaseException:
            self.discard()
            raise
        for copy in self.copies:
            give_back(copy)

    def batch_again(self) -> None:
        """A batch knows only what its environment was when it was made."""
        if isinstance(self.envs, BatchedEnvs):
            self.envs = BatchedEnvs(self.team, self.envs.count, self.copies[0].env)
            self.drop_episodes()

    def drop_episodes(self) -> None:
        self.seeds[:] = -1

    def run(self, play: Play, steps: int) -> Rollout:
        """Carry on for `steps` steps in each env."""
        self._restart(np.flatnonzero(self.seeds < 0))
        taken, actions, seeds, finished = [], [], [], [Episodes.blank(0, len(self.team.agents))]
        for _ in range(steps):
            step = self._step(play)
            actions.append([role["action"] for role in step.acted])
            taken.append(self._to_learn_from(step))
            if (outcome := step.outcome).ended.any():
                whole = np.flatnonzero(outcome.ended & ~_crashed(outcome))
                finished.append(self._episodes(whole, outcome))
                seeds += self.seeds[whole].tolist()
                self._restart(np.flatnonzero(outcome.ended))
        self._history.extend(actions)
        for _ in range(len(self._history) - self.envs.ages.max()):
            self._history.popleft()
        return Rollout(*self._columns(taken), Episodes.join(finished), np.array(seeds, int))

    def score(
        self,
        play: Play,
        seeds: np.ndarray,
        max_steps: int = MAX_EPISODE_STEPS,
        budget: float = math.inf,
    ) -> Episodes:
        """Play one episode for each seed, of at most `max_steps`. They come in the seeds' order.

        Those that are unfinished when `budget` steps in all are spent have length 0.
        """
        result = Episodes.blank(len(seeds), len(self.team.agents))
        episodes = np.arange(self.envs.count)  # of each env: past the last seed if it is idle
        starting, started = episodes.copy(), self.envs.count
        while (playing := episodes < len(seeds)).any() and (budget := budget - playing.sum()) >= 0:
            # An idle env starts too, since a batch steps all its envs.
            self._start(starting, seeds[episodes[starting] % len(seeds)])
            outcome = self._step(play, playing).outcome
            starting = np.flatnonzero((outcome.ended | (self.envs.ages >= max_steps)) & playing)
            if len(whole := starting[~_crashed(outcome)[starting]]):  # the others start again
                for column, values in zip(result, self._episodes(whole, outcome), strict=True):
                    column[episodes[whole]] = values
                episodes[whole] = started + np.arange(len(whole))
                started += len(whole)
        self.drop_episodes()
        return result

    def get_state(self) -> dict[str, Any]:
        return {
            "random": self.random.bit_generator.state,
            "seeds": self.seeds.copy(),
            "ages": self.envs.ages.copy(),
            "history": list(self._history),
            "memory": dict(self._memory.states),
            "rests": [Rests(own.held).held for own in self._rests],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Play the episodes in progress again, up to where they were."""
        self.random.bit_generator.state = state["random"]
        history, ages = state["history"], state["ages"]
        if len(ages) != self.envs.count:
            return
        self._history.extend(history)
        known = (state["seeds"] >= 0) & (ages <= len(history))
        self._start(np.arange(len(ages)), state["seeds"].clip(0))
        for left in range(len(history), -1, -1):
            starting = np.flatnonzero(known & (ages == left))
            self._start(starting, state["seeds"][starting])
            if left:
                playing = known & (ages >= left)
                acted = [{"action": action} for action in history[-left]]
                ended = self._step(lambda _: acted, playing).outcome.ended  # noqa: B023
                known &= ~(ended & playing)  # the environment is not deterministic
        self.seeds[~known] = -1
        self._memory = Memory(state.get("memory"))
        self._rests = list(map(Rests, state.get("rests", [None] * len(self._rests))))

    def _step(self, play: Play, only: np.ndarray | None = None) -> Step:
        obs, ages = self.envs.obs, self.envs.ages.copy()
        acted = self._memory.act(play, obs)
        outcome = self.envs.step([role["action"] for role in acted], only)
        self._returns += outcome.rewards
        for positions, role in zip(self._positions, obs, strict=False):
            self._agent_steps[:, positions] += role["alive"][..., 0]
        for r in self._memory.states:
            self._memory.forget(r, outcome.terminated[:, self._positions[r]])
        return Step(obs, acted, outcome, ages)

    def _to_learn_from(self, step: Step) -> Step:
        """With each resting agent's transition delayed, and none from a copy that crashed."""
        outcome, obs, acted = step.outcome, list(step.obs), list(step.acted)
        if outcome.resting is None and outcome.crashed is None and not self._rests[0].held:
            return step
        rewards = outcome.rewards.copy()
        resting = np.zeros_like(outcome.terminated) if outcome.resting is None else outcome.resting
        for r, positions in enumerate(self._positions):
            row = obs[r] | acted[r] | {"reward": rewards[:, positions, None]}
            row = self._rests[r].delay(row, resting[:, positions, None])
            row["alive"] *= ~_crashed(outcome)[:, None, None]
            obs[r], acted[r] = ({name: row[name] for name in own} for own in (obs[r], acted[r]))
            rewards[:, positions] = row["reward"][..., 0]
        return Step(obs, acted, outcome._replace(rewards=rewards), step.ages)

    def _episodes(self, envs: np.ndarray, last: Outcome) -> Episodes:
        ended = last.ended[envs]
        so_far = self._returns[envs], self._agent_steps[envs], self.envs.ages[envs]
        infos = np.array(self.envs.last_infos(envs), object)
        return Episodes(*so_far, ended & last.terminated[envs].any(1), ~ended, infos)

    def _columns(self, steps: list[Step]) -> tuple[list[Arrays], np.ndarray, np.ndarray]:
        """A rollout's `columns`, `ended` and `ages`."""
        obs, acted, outcomes, ages = zip(*steps, strict=True)
        next_obs, *by_agent = zip(*outcomes, strict=True)
        rewards, terminated, ended = map(np.array, by_agent[:3])
        columns = [
            _stacked(obs, index) | _stacked(next_obs, index, "next_")
            for index in range(len(self.team.observers))
        ]
        for r, (positions, role) in enumerate(zip(self._positions, columns, strict=False)):
            own = _stacked(acted, r) | {"reward": rewards[:, :, positions, None]}
            role |= {k: x if k.endswith("memory") else x * role["alive"] for k, x in own.items()}
            role["terminated"] = terminated[:, :, positions, None]
        return columns, ended, np.array(ages)

    def _restart(self, envs: np.ndarray) -> None:
        self._start(envs, self.random.integers(SEEDS, size=len(envs)))

    def _start(self, envs: np.ndarray, seeds: np.ndarray) -> None:
        if len(envs):
            self.seeds[envs], self._returns[envs], self._agent_steps[envs] = seeds, 0, 0
            self.envs.reset(envs, seeds)
            for r, rests in enumerate(self._rests):
                rests.drop(envs)
                self._memory.forget(r, envs)


def _crashed(outcome: Outcome) -> np.ndarray:
    return np.zeros_like(outcome.ended) if outcome.crashed is None else outcome.crashed


def _stacked(steps: tuple[list[Arrays], ...], observer: int, prefix: str = "") -> Arrays:
    names = steps[0][observer]
    return {prefix + name: np.array([step[observer][name] for step in steps]) for name in names}
