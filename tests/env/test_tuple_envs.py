"""Gymnasium environments with an entry for each agent: a user's own, foraging and RWARE."""

import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from pettingzoo.test import parallel_api_test

from rllib_ina import InputError, TeamDQNConfig, load_team
from rllib_ina.cli.main import main
from rllib_ina.env.check import check_sizes
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.spec.layout import show

FORAGING, RWARE = "Foraging-10x10-3p-3f-v3", "rware-tiny-4ag-v2"


class Lights(gymnasium.Env):
    """Each agent is right if it presses the button under its light. `pay` turns that into pay."""

    def __init__(self, n_agents=2, pay=np.mean, finished=lambda time: False, info=None):
        self.observation_space = Tuple([Box(0, 1, (2,))] * n_agents)
        self.action_space = Tuple([Discrete(2)] * n_agents)
        self.pay, self.finished, self.info = pay, finished, info or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), self.info

    def observe(self):
        self.lit = self.np_random.integers(2, size=len(self.action_space))
        return tuple(np.eye(2, dtype=np.float32)[self.lit])

    def step(self, action):
        assert action in self.action_space
        self.time += 1
        reward = self.pay(np.float64(np.array(action) == self.lit))
        return self.observe(), reward, self.finished(self.time), self.time == 5, self.info


gymnasium.register("Lights-v0", Lights, kwargs={"n_agents": 5})
gymnasium.register("Lights-v1", Lights, max_episode_steps=3)


def first_step(**arguments):
    """Only agent_0 is right."""
    env = EnvFactory(Lights, arguments).make(2)
    obs, _ = env.reset(seed=0)
    return env, env.step({"agent_0": obs["agent_0"].argmax(), "agent_1": obs["agent_1"].argmin()})


@pytest.mark.parametrize(
    ("pay", "rewards"),
    [
        (np.mean, [0.5, 0.5]),
        (lambda right: np.array([right.sum()]), [1, 1]),
        (list, [1, 0]),
        (np.array, [1, 0]),
    ],
)
def test_one_reward_is_every_agents_and_many_are_one_each(pay, rewards):
    assert first_step(pay=pay)[1][1] == {"agent_0": rewards[0], "agent_1": rewards[1]}


@pytest.mark.parametrize("pay", [lambda _: [1, 2, 3], lambda _: {0: 5.0, 1: 7.0}])
def test_rewards_of_another_form_are_refused(pay):
    with pytest.raises(InputError, match="2 agents, so its rewards must have an entry for each"):
        first_step(pay=pay)


def test_an_agent_may_finish_before_the_others():
    env, step = first_step(finished=lambda time: (True, time == 2))
    assert step[2] == {"agent_0": True, "agent_1": False} and env.agents == ["agent_1"]
    assert [list(part) for part in env.step({"agent_1": 0})] == [["agent_1"]] * 5
    assert env.agents == []


def test_each_agent_gets_its_own_mask():
    info = {"action_mask": np.eye(2, dtype=bool), "level": 3}
    assert describe(EnvFactory(Lights, {"info": info}), 2).roles[0].masked
    own = first_step(info=info)[1][4]["agent_1"]
    assert (own["action_mask"].tolist(), own["level"]) == ([False, True], 3)


@pytest.mark.parametrize(
    ("name", "agents", "steps"),
    [("Lights-v0", 5, 5), ("Lights", 2, 3), (f"{__name__}:Lights-v1", 2, 3)],
)
def test_a_gymnasium_id(name, agents, steps):
    env = EnvFactory(name).make(None)
    env.reset(seed=0)
    for _ in range(steps):
        assert len(env.agents) == agents
        truncations = env.step(dict.fromkeys(env.agents, 0))[3]
    assert all(truncations.values()) and not env.agents
    assert EnvFactory(name).is_registered() == (":" not in name)


def test_a_single_agent_environment_is_refused():
    with pytest.raises(InputError, match="Tuples with an entry for each agent"):
        EnvFactory("CartPole-v1").make(None)


def test_a_users_own_environment_learns_from_one_reward_and_grows(build):
    config = TeamDQNConfig().environment(Lights).team(size=2).debugging(seed=0)
    algorithm = build(config.training(num_steps_sampled_before_learning_starts=200))
    algorithm.train(), algorithm.train()
    algorithm.add_agents(1)
    assert algorithm.evaluate()["env_runners"]["return_per_agent"] == pytest.approx(5)


@pytest.mark.parametrize(
    ("name", "arguments", "sizes", "layouts"),
    [
        (FORAGING, {}, [3, 12], ["food 3×3, self 3, others 2×3", "food 3×3, self 3, others 11×3"]),
        ("lbforaging:Foraging-2s-8x8-2p-1f-coop", {}, [2], ["food 1×3, self 3, others 1×3"]),
        (
            FORAGING,
            {"max_num_food": 6, "observe_agent_levels": False},
            [3],
            ["food 6×3, self 2, others 2×2"],
        ),
        (RWARE, {}, [4, 6], ["self 8, cells 63"] * 2),
        ("rware-small-2ag-hard-v2", {"sensor_range": 2, "msg_bits": 1}, [2], ["self 8, cells 200"]),
    ],
)
def test_sizes_and_layouts_are_known(name, arguments, sizes, layouts):
    teams = check_sizes(EnvFactory(name, arguments), None, sizes[1:])
    assert [team.size for team in teams] == [len(team.agents) for team in teams] == sizes
    assert [show(role.blocks) for team in teams for role in team.roles] == layouts


def test_the_foraging_layout_names_what_is_there():
    env = EnvFactory(FORAGING).make(4)
    rows = env.reset(seed=0)[0]["agent_1"].reshape(-1, 3).tolist()
    players = [[*player.position, player.level] for player in env.unwrapped.players]
    field = env.unwrapped.field
    assert rows[:3] == [[y, x, field[y, x]] for y, x in np.argwhere(field)]
    assert rows[3:] == [players[i] for i in (1, 0, 2, 3)]


@pytest.mark.parametrize(
    ("name", "size", "sibling", "steps"),
    [
        (FORAGING, 4, "Foraging-10x10-4p-3f-v3", 50),
        ("rware-tiny-2ag-easy-v2", 3, "rware-tiny-3ag-easy-v2", 500),
    ],
)
def test_another_size_plays_as_the_packages_own_id_for_it(name, size, sibling, steps):
    env, random = EnvFactory(name).make(size), np.random.default_rng(0)
    batch, theirs = env.batched(2), gymnasium.make(sibling, disable_env_checker=True)
    batch.reset([0, 1], [5, 6])
    expected = theirs.reset(seed=6)[0]
    np.testing.assert_equal(batch.reset([1], [6])[0], expected)  # it depends on the seed alone
    np.testing.assert_equal(list(env.reset(seed=6)[0].values()), expected)
    for step in range(1, steps + 1):
        actions = random.integers(env.action_space("agent_0").n, size=(2, size))
        obs, rewards, over, *_ = theirs.step(actions[1])
        np.testing.assert_equal(
            [x[1] for x in batch.step(actions)], [np.array(obs), rewards, False, over]
        )
        one = env.step(dict(zip(env.agents, actions[1], strict=True)))
        expected = [list(obs), rewards, [False] * size, [over] * size]
        np.testing.assert_equal([list(part.values()) for part in one[:4]], expected)
        assert over == (step == steps)


def test_the_last_food_terminates_an_episode():
    env = EnvFactory(
        "Foraging-5x5-2p-1f-v3", {"max_food_level": 1, "max_episode_steps": 9999}
    ).make(2)
    env.reset(seed=0)
    random, total = np.random.default_rng(0), 0
    while env.agents:
        _, rewards, terminated, truncated, _ = env.step({a: random.integers(6) for a in env.agents})
        total += sum(rewards.values())
    assert total == pytest.approx(1) and all(terminated.values()) and not any(truncated.values())


@pytest.mark.parametrize("name", [Lights, FORAGING, RWARE])
def test_pettingzoos_own_check(name):
    parallel_api_test(EnvFactory(name).make(None), num_cycles=60)


@pytest.mark.parametrize(("name", "arguments"), [(FORAGING, {}), (RWARE, {"max_steps": 20})])
def test_they_train_and_grow(name, arguments, build, tmp_path, capsys):
    config = TeamDQNConfig().environment(name, env_config=arguments).team(size=2)
    config.training(num_steps_sampled_before_learning_starts=64)
    algorithm = build(config.reporting(min_sample_timesteps_per_iteration=128))
    algorithm.train()
    obs = EnvFactory(name).make(2).reset(seed=0)[0]
    assert list(algorithm.trained_team().act(obs)) == ["agent_0", "agent_1"]
    algorithm.add_agents(1)
    assert algorithm.train()["team"]["num_agents"] == 3
    assert len(load_team(algorithm.save_to_path(tmp_path)).agent_ids) == 3
    capsys.readouterr()
    assert main(["eval", str(tmp_path), "--team", "5", "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] == 2


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        (FORAGING, "lbforaging", "foraging"),
        (RWARE, "rware", "rware"),
        ("vmas/balance", "vmas", "vmas"),
        ("mpe/simple_spread", "mpe2", "mpe"),
    ],
)
def test_a_missing_package_is_named(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert EnvFactory(name).is_registered()
    with pytest.raises(InputError, match=rf"needs the package {module}.*install '\.\[{extra}\]'"):
        EnvFactory(name).make(None)


def test_mistakes_get_a_hint():
    with pytest.raises(InputError, match="Did you mean 'rware-tiny-4ag-v2'"):
        EnvFactory("rware-tiny-4ag-v1").make(None)
    with pytest.raises(InputError, match=r"no argument 'player'\. Did you mean 'players'"):
        EnvFactory(FORAGING, {"player": 2}).make(None)
