"""Scoring a trained team on fresh episodes, without Ray."""

from contextlib import closing

import numpy as np

from rllib_ina.core.team import Team
from rllib_ina.core.trained import TrainedTeam
from rllib_ina.worlds.baselines import Play
from rllib_ina.worlds.check import check_resize
from rllib_ina.worlds.describe import describe
from rllib_ina.worlds.fragment import Fragment
from rllib_ina.worlds.sampler import Sampler, is_batched
from rllib_ina.worlds.source import Source

FIRST_SEED = 2**31  # training draws its episodes' seeds from below this


def episode_seeds(episodes: int, seed: int) -> np.ndarray:
    return FIRST_SEED + np.random.default_rng(seed).integers(2**31, size=episodes)


def cast(trained: TrainedTeam, source: Source, size: int | None) -> tuple[Team, Play]:
    """The environment's team at `size`, and the trained team's way to play it."""
    team = describe(source, size)
    if team.size != trained.team.size:
        check_resize(source, trained.team, team)
    policies = trained.policies_for(team)
    return team, lambda seen: [p.act(own) for p, own in zip(policies, seen, strict=True)]


def score(
    source: Source, size: int | None, team: Team, play: Play, episodes: int, seed: int = 0
) -> Fragment:
    with closing(source.make(size)) as env:
        worlds = min(episodes, 256 if is_batched(env, team) else 8)
    random = np.random.default_rng(seed)
    with closing(Sampler(source, size, team, worlds=worlds, random=random)) as sampler:
        return sampler.score(play, episode_seeds(episodes, seed))
