"""Agents that wait, rest or spawn under new ids."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_ina import InputError, growable, load_team
from rllib_ina.env.baselines import random_play
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler
from toys import RULES, Signal, assert_same, quick, score_of, train, weights_of


class Timetable(MultiAgentEnv):
    """An agent observes the time when it is due to act, and earns the time at every step."""

    def __init__(self, config):
        super().__init__()
        self.due, self.length = config["due"], config["length"]
        self.possible_agents = list(self.due)
        self.observation_space, self.action_space = Box(0, 99, (1,)), Discrete(2)

    def look(self):
        return {a: np.float32([self.time]) for a, due in self.due.items() if self.time in due}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.look(), {}

    def step(self, actions):
        assert actions.keys() == self.look().keys()
        self.time += 1
        rewards = {a: self.time for a, due in self.due.items() if self.time > min(due)}
        return self.look(), rewards, {"__all__": self.time == self.length}, {"__all__": False}, {}


@pytest.mark.parametrize("fragment", [1, 3, 9])
def test_rewards_during_a_rest_are_the_last_actions(fragment):
    due = {"slow": (0, 4, 5), "late": (7,)}  # nobody acts at steps 1 to 3, 6 and 8
    factory, random = EnvFactory(Timetable, {"due": due, "length": 9}), np.random.default_rng(0)
    team = describe(factory, None)
    sampler = Sampler(factory, None, team, num_envs=1, random=random)
    rollouts = [sampler.run(random_play(team, random), fragment) for _ in range(9 // fragment)]
    found = [
        [
            tuple(rows[name][step].item() for name in ("obs", "reward", "next_obs", "terminated"))
            for rows in (rollout.rows()[role] for rollout in rollouts)
            for step in np.flatnonzero(rows["alive"])
        ]
        for role in range(2)
    ]
    assert found == [[(0, 10, 4, False), (4, 5, 5, False), (5, 30, 0, True)], [(7, 17, 0, True)]]
    assert rollouts[-1].episodes.lengths == [9]
    assert rollouts[-1].episodes.returns.tolist() == [[45, 17]]


class OwnPace(Signal):
    """agent_0 acts at every third step, and is paid as its rest ends."""

    def step(self, actions):
        idle = {"agent_0": self.action_space("agent_0").sample()}
        self.agents = list(self.possible_agents)
        observations, rewards, *flags, infos = super().step(idle | actions)
        if "agent_0" in actions:
            self.owed = rewards["agent_0"]
        rewards["agent_0"] = 0 if self.time % 3 else self.owed
        if self.time % 3:
            self.agents.remove("agent_0")
            del observations["agent_0"]
        return observations, rewards, *flags, infos


@pytest.mark.parametrize("rule", RULES)
def test_an_agent_with_its_own_pace_learns_and_resumes_exactly(build, rule, tmp_path):
    config = quick(OwnPace, rule, env_config={"length": 9}, sharing="none")
    algorithm, resumed = (build(config.env_runners(rollout_fragment_length=7)) for _ in range(2))
    algorithm.train()
    resumed.restore_from_path(algorithm.save_to_path(tmp_path))
    algorithm.train(), resumed.train()
    assert_same(weights_of(algorithm), weights_of(resumed))
    train(algorithm, 8)
    np.testing.assert_allclose(score_of(algorithm), [3, 9], rtol=0.15)


class Traffic(MultiAgentEnv):
    """Each step brings cars with new ids. One earns 1 for following its sign, and leaves at 2."""

    def __init__(self, config):
        super().__init__()
        self.lanes, self.rush = config.get("n_agents", 1), config.get("rush", False)
        self.observation_space, self.action_space = Box(-1, 1, (1,)), Discrete(2)

    def spawn(self):
        count = self.lanes * (self.time < 5) * (20 if self.rush and self.busy else 1)
        self.born |= {f"{self.random.integers(2**60):x}": self.time for _ in range(count)}
        self.signs = {car: self.random.choice([-1, 1]) for car in self.born}
        self.agents = list(self.born)
        return {car: np.float32([sign]) for car, sign in self.signs.items()}

    def reset(self, *, seed=None, options=None):
        self.random, self.time, self.born, self.busy = np.random.default_rng(seed), 0, {}, seed
        return self.spawn(), {}

    def step(self, actions):
        self.time += 1
        rewards = {car: float((2 * x - 1) == self.signs[car]) for car, x in actions.items()}
        observations = self.spawn()
        gone = {car: self.time - born == 2 for car, born in self.born.items()}
        self.born = {car: born for car, born in self.born.items() if not gone[car]}
        return observations, rewards, gone | {"__all__": not self.born}, {"__all__": False}, {}


@pytest.mark.parametrize("rule", RULES)
def test_a_shared_policy_plays_agents_with_fresh_ids(build, rule, tmp_path):
    algorithm = build(quick(Traffic, rule, size=1, layout=None))
    train(algorithm, 5)
    algorithm.add_agents(1)
    algorithm.train()
    assert algorithm.evaluate()["env_runners"]["episode_return_mean"] == 20
    team = load_team(algorithm.save_to_path(tmp_path))
    assert team.act({"x9": np.float32([1]), 7: np.float32([-1])}) == {"x9": 1, 7: 0}


@pytest.mark.parametrize("env", [Traffic, OwnPace])
def test_episode_callbacks_hear_every_reward_of_such_agents(build, env):
    heard = []
    config = quick(
        env, "dqn", env_config={"length": 9}, **{"layout": None} if env is Traffic else {}
    )
    config.callbacks(on_episode_end=lambda episode, **_: heard.append(episode.get_return()))
    result = build(config).train()["env_runners"]
    assert np.mean(heard) == pytest.approx(result["episode_return_mean"])


def test_more_agents_than_slots_is_an_error_with_a_remedy(build):
    with pytest.raises(InputError, match="max_num_agents"):
        build(quick(Traffic, "dqn", 1, {"rush": True}, layout=None)).train()

    class Bounded(Traffic):
        max_num_agents = 60

    result = build(quick(Bounded, "dqn", 1, {"rush": True}, layout=None)).train()
    assert result["env_runners"]["episode_len_mean"] == 6


@pytest.mark.slow
@pytest.mark.parametrize(("env", "best"), [(Traffic, 20), (OwnPace, 21)])
def test_stock_algorithms_take_such_agents_too(build, env, best):
    config = PPOConfig().environment(env, env_config={"discrete": True, "length": 9})
    config.training(train_batch_size_per_learner=180, num_epochs=8, lr=1e-2, gamma=0.1)
    config.env_runners(num_env_runners=0).rl_module(model_config={"fcnet_hiddens": [16]})
    config.reporting(metrics_num_episodes_for_smoothing=20).debugging(seed=0)
    layout = None if env is Traffic else lambda n: {"self": 2, "others": (n - 1, 2)}
    algorithm = build(growable(config, size=1 if env is Traffic else 2, layout=layout))
    train(algorithm, 4)
    algorithm.add_agents(1)
    assert algorithm.train()["env_runners"]["episode_return_mean"] > 0.7 * best
