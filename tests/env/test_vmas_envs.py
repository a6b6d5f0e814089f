"""VMAS's scenarios, stepped as a batch."""

import numpy as np
import pytest
import torch
import vmas
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from pettingzoo.test import parallel_api_test

from rllib_ina import InputError, MADDPGINAConfig, load_team
from rllib_ina.env.adapters.vmas import VmasBatch
from rllib_ina.env.check import check_sizes
from rllib_ina.env.factory import EnvFactory
from rllib_ina.spec.layout import show


@pytest.mark.parametrize("name", ["navigation", "balance", "transport", "wheel"])
def test_each_copy_plays_as_vmas_does_from_its_seed(name):
    env = EnvFactory(f"vmas/{name}", {"max_steps": 4}).make(3)
    batch, theirs = env.batched(3), vmas.make_env(name, 1, n_agents=3)
    actions = np.random.default_rng(0).uniform(-1, 1, (4, 3, 3, 2)).astype(np.float32)
    batch.reset(np.arange(3), np.array([1, 2, 3]))
    batch.step(actions[0])
    theirs.seed(7)
    expected = torch.cat(theirs.reset_at(0))
    np.testing.assert_allclose(batch.reset(np.array([1]), np.array([7]))[0], expected, atol=1e-5)
    np.testing.assert_allclose(list(env.reset(seed=7)[0].values()), expected, atol=1e-5)
    for step, joint in enumerate(actions, 1):
        expected = [torch.cat(x) for x in theirs.step(list(torch.tensor(joint[1, :, None])))[:2]]
        obs, rewards, terminated, truncated = batch.step(joint)
        one = env.step(dict(zip(env.agents, joint[1], strict=True)))
        for got in ([obs[1], rewards[1]], [list(part.values()) for part in one[:2]]):
            np.testing.assert_allclose(got[0], expected[0], atol=1e-4)
            np.testing.assert_allclose(got[1], expected[1].ravel(), atol=1e-3)
        assert not terminated.any() and truncated.tolist() == [step >= 3, step == 4, step >= 3]
    assert env.agents == []


def test_a_reset_leaves_the_processs_generators_alone():
    env, before = EnvFactory("vmas/navigation").make(2), torch.get_rng_state()
    env.reset(seed=3)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "arguments", "layout"),
    [
        ("navigation", {}, "self 4, goals 2, lidar 12"),
        (
            "navigation",
            {"observe_all_goals": True, "collisions": False},
            "self 4, goals 10, lidar 0",
        ),
        ("balance", {}, "observation 16"),
        ("transport", {}, "self 4, packages 7"),
        ("transport", {"n_packages": 2}, "self 4, packages 2×7"),
        ("dispersion", {}, "self 4, food 5×3"),
        ("simple_spread", {}, "self 4, landmarks 5×2, others 4×2"),
    ],
)
def test_they_grow_from_their_own_size(name, arguments, layout):
    first, grown = check_sizes(EnvFactory(f"vmas/{name}", arguments), None, [5])
    assert first.size == len(first.agents) and len(grown.agents) == 5
    assert show(grown.roles[0].blocks) == layout


@pytest.mark.parametrize(
    ("arguments", "space"),
    [
        ({}, Box(-1, 1, (2,))),
        ({"continuous_actions": False}, Discrete(9)),
        ({"continuous_actions": False, "multidiscrete_actions": True}, MultiDiscrete([3, 3])),
    ],
)
def test_action_spaces(arguments, space):
    factory = EnvFactory("vmas/balance", {"max_steps": 3} | arguments)
    assert check_sizes(factory, None, [])[0].roles[0].action_space == space
    parallel_api_test(factory.make(None), num_cycles=5)


def test_roles_with_different_spaces_are_stepped_one_copy_at_a_time():
    [team] = check_sizes(EnvFactory("vmas/simple_speaker_listener"), None, [])
    assert [(role.name, role.width) for role in team.roles] == [("speaker", 3), ("listener", 11)]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("vmas/navigatoin", {}, "Did you mean 'vmas/navigation'"),
        ("vmas/../make_env", {}, "Unknown environment"),
        ("vmas/balance", {"n_agent": 3}, "'n_agent': 3} passed but not used"),
        ("vmas/balance", {"n_agents": 1}, "cannot be made with {'n_agents': 1}"),
    ],
)
def test_mistakes_are_refused(name, arguments, message):
    with pytest.raises(InputError, match=message):
        EnvFactory(name, arguments).make(None)


def test_training_steps_one_batch_and_grows(build, tmp_path, monkeypatch):
    config = MADDPGINAConfig().environment("vmas/navigation", env_config={"max_steps": 4})
    config.team(size=2).env_runners(num_envs_per_env_runner=8, rollout_fragment_length=4)
    config.training(num_steps_sampled_before_learning_starts=32)
    algorithm = build(config.reporting(min_sample_timesteps_per_iteration=64))
    algorithm.train()
    algorithm.add_agents(1)
    shapes, step = set(), VmasBatch.step
    monkeypatch.setattr(VmasBatch, "step", lambda b, a: shapes.add(a.shape) or step(b, a))
    assert algorithm.train()["env_runners"]["episode_len_mean"] == 4
    assert shapes == {(8, 3, 2)}
    obs = EnvFactory("vmas/navigation").make(6).reset(seed=0)[0]
    assert list(load_team(algorithm.save_to_path(tmp_path)).act(obs)) == list(obs)
