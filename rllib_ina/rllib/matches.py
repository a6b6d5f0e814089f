"""Playing the guard's matches on a team's runners."""

from functools import partial
from typing import Any

import numpy as np

from rllib_ina.data.episodes import Episodes
from rllib_ina.data.trials import LONGEST_TRIAL
from rllib_ina.env.sampler import SEEDS
from rllib_ina.guard.judge import MOST, Clock
from rllib_ina.rllib.modules import Weights
from rllib_ina.rllib.runner_group import RunnerGroup
from rllib_ina.rllib.scoreboard import Scoreboard
from rllib_ina.rules.rule import Progress


def episode_limit(board: Scoreboard, config: Any) -> int:
    """Where no episode has ever ended, a match plays the first steps of each."""
    limit = config.eval_max_episode_steps
    return limit if board.episodes else min(limit, LONGEST_TRIAL)


def clock_of(board: Scoreboard, progress: Progress, config: Any) -> Clock:
    recent = board.recent.lengths
    length = recent.mean() if len(recent) else board.env_steps / max(board.episodes, 1)
    length = min(float(length), episode_limit(board, config))
    return Clock(board.env_steps, progress.stage_start, progress.stage_end, length)


def match_seeds(config: Any, env_steps: int) -> np.ndarray:
    """They are in training's range, which no score uses."""
    return np.random.default_rng([config.run_seed, env_steps]).integers(SEEDS, size=MOST)


def play_match(
    runners: RunnerGroup,
    teams: tuple[Weights, Weights],
    max_steps: int,
    learner: np.ndarray,
    seeds: np.ndarray,
    budget: int,
) -> Episodes | None:
    """Remote runners share the seeds. Returns None if `budget` steps were too few."""

    def play(part: np.ndarray, runner: Any) -> Episodes:
        return runner.play_match(teams, learner, part, max_steps, budget * len(part) // len(seeds))

    played = []
    if remote := runners.idle[: len(seeds)]:
        parts = np.array_split(seeds, len(remote))
        played = runners.map([partial(play, part) for part in parts], remote)
    if not played or len(played) < len(remote):  # one was lost on the way
        played = [play(seeds, runners.local_env_runner)]
    episodes = Episodes.join(played)
    return episodes if episodes.lengths.all() else None
