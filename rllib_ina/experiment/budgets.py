"""How long each task trains, and on how many episodes it is scored, unless the user says."""

from typing import NamedTuple

import numpy as np

from rllib_ina.env.baselines import random_play
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.probe import probed
from rllib_ina.env.sampler import Sampler
from rllib_ina.spec.sizes import Size


class Budget(NamedTuple):
    first_steps: int
    later_steps: int
    episodes: int = 1000
    eval_episodes: int = 200

    def steps(self, stages: int, grown: bool = False) -> list[int]:
        return [self.later_steps if grown or stage else self.first_steps for stage in range(stages)]


BUDGETS = {
    "ina/box_pushing-v0": Budget(400_000, 120_000),
    "ina/pursuit-v0": Budget(140_000, 90_000, 10_000, 2000),
    "ina/waterworld-v0": Budget(200_000, 200_000),
}
LEAST = Budget(200_000, 200_000, 100, 20)
EPISODES, MOST_STEPS = 12_000, 2_000_000


def budget(env: object) -> Budget:
    """That of one of our own tasks, or the least of any other."""
    return BUDGETS.get(str(env), LEAST)


def steps_for_episodes(factory: EnvFactory, size: Size | None) -> int:
    """The steps of `EPISODES` episodes of random play, since long episodes take longer to learn."""
    factory = probed(factory, size)
    team, random = describe(factory, size), np.random.default_rng(0)
    with Sampler(factory, size, team, num_envs=1, random=random).lent() as sampler:
        played = sampler.score(random_play(team, random), np.arange(3), MOST_STEPS // EPISODES + 1)
    return min(MOST_STEPS, EPISODES * round(played.lengths.mean()))
