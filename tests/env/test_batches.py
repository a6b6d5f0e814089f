"""A batch gives the rollouts that its copies would give one by one."""

from importlib.util import find_spec
from typing import ClassVar

import numpy as np
import pytest
import tree
from gymnasium import spaces
from pettingzoo import ParallelEnv

from rllib_ina.env.baselines import random_play
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler
from rllib_ina.env.vector import BatchedEnvs


class Candles:
    """Each agent burns for a time of its own, and may take only options up to what is left."""

    def __init__(self, count):
        self.left, self.time = np.zeros((count, 3), int), np.zeros(count, int)

    def reset(self, indices, seeds):
        self.left[indices] = [np.random.default_rng(seed).integers(1, 7, 3) for seed in seeds]
        self.time[indices] = 0
        return self.left[indices, :, None]

    def step(self, actions):
        self.left -= 1
        self.time += 1
        return self.left[..., None], actions + 1.0, self.left <= 0, self.time >= 5

    def action_masks(self):
        return np.arange(4) <= self.left[..., None].clip(0)

    def infos(self):
        return {"lit": (self.left > 0).any(1)}


class OneByOne(ParallelEnv):
    metadata: ClassVar = {"name": "candles"}
    possible_agents = (0, 1, 2)

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.one, self.agents = Candles(1), [0, 1, 2]
        return dict(enumerate(self.one.reset([0], [seed])[0].astype(np.float32))), self.infos()

    def step(self, actions):
        *parts, late = self.one.step(np.array([[actions.get(a, 0) for a in range(3)]]))
        obs, rewards, out = ({a: x[0, a] for a in self.agents} for x in parts)
        infos = self.infos() | {"lit": self.one.infos()["lit"][0]}
        self.agents = [a for a in self.agents if not (out[a] or late[0])]
        return obs, rewards, out, dict.fromkeys(out, late[0]), infos

    def infos(self):
        return {a: {"action_mask": self.one.action_masks()[0, a]} for a in self.agents}


class Batched(OneByOne):
    def batched(self, count):
        return Candles(count)


class Deaf:
    """With a listener, a sampler steps copies one by one."""

    started = stepped = staticmethod(lambda *arguments: None)


def rollout(factory, size, steps, listener):
    team, random = describe(factory, size), np.random.default_rng(0)
    sampler = Sampler(factory, size, team, num_envs=2, random=random, listener=listener)
    assert isinstance(sampler.envs, BatchedEnvs) == (listener is None)
    return sampler.run(random_play(team, random), steps)


def assert_batch_agrees(factory, size, steps):
    batch, copies = (rollout(factory, size, steps, listener) for listener in (None, Deaf))
    for own in (batch, copies):  # nothing is read after a termination
        for name in ("next_obs", "next_alive", "next_action_mask"):
            own.columns[0][name] *= ~own.columns[0]["terminated"]
    tree.map_structure(np.testing.assert_array_equal, batch, copies)
    return batch


def test_a_batch_has_masks_infos_and_agents_that_die():
    played = assert_batch_agrees(EnvFactory(Batched), None, 40)
    assert not played.columns[0]["alive"].all() and not played.columns[0]["action_mask"].all()
    assert 0 < played.episodes.mean_info()["lit"] < 1


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("jaxmarl"), reason="needs the smax extra")
def test_smax_is_a_batch_whose_attacks_are_its_enemies():
    factory = EnvFactory("jaxmarl/HeuristicEnemySMAX")
    role = describe(factory, (2, 3)).roles[0]
    assert (role.option_set.name, role.option_set.count, role.actions.width) == ("enemies", 3, 8)
    played = rollout(factory, (2, 3), 60, None)
    enemies = played.columns[0]["obs"][..., 13:52].reshape(-1, 3, 13)
    in_range = played.columns[0]["action_mask"][..., 5:].reshape(-1, 3) > 0
    distances = 9 * np.linalg.norm(enemies[..., 1:3], axis=-1)
    assert in_range.any() and (in_range == ((distances < 5) & (enemies[..., 0] > 0))).all()
    assert played.episodes.mean_info() == {"is_success": 0}
