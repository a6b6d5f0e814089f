"""Tiny environments whose right answers are known, and quick configs to train on them."""

import time
from dataclasses import fields
from typing import ClassVar

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from rllib_ina.data.episodes import Episodes
from rllib_ina.data.rollout import Rollout
from rllib_ina.env.baselines import random_play
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.sampler import Sampler
from rllib_ina.nn.distributions import Exploration
from rllib_ina.nn.policy import act_together
from rllib_ina.rules.dqn import DQNRule
from rllib_ina.rules.maddpg import MADDPGRule
from rllib_ina.rules.ppo import PPORule
from rllib_ina.train.trainer import Trainer

RULES = {rule.NAME: rule for rule in (MADDPGRule, DQNRule, PPORule)}
OFF_POLICY = ["maddpg", "dqn"]


class Signal(ParallelEnv):
    """Each agent sees a sign, then its teammates' signs, and earns 1 for matching its own."""

    metadata: ClassVar = {"name": "signal"}
    render_mode = None

    def __init__(self, n_agents=2, discrete=False, length=5, wait=0.0):
        self.possible_agents = self.name_agents(n_agents)
        self.discrete, self.length, self.wait = discrete, length, wait
        self.random = np.random.default_rng(0)

    def name_agents(self, count):
        return [f"agent_{i}" for i in range(count)]

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (2 * len(self.possible_agents),))

    def action_space(self, agent):
        return Discrete(2) if self.discrete else Box(-1, 1, (1,))

    def observe(self, agent):
        others = [[self.signs[a], 1] for a in self.possible_agents if a != agent]
        return np.array([[self.signs[agent], self.time], *others], np.float32).ravel()

    def lean(self, action):
        """An action as a number from -1 to 1."""
        return 2 * action - 1 if self.discrete else float(action[0])

    def reward(self, agent, actions):
        return self.lean(actions[agent]) * self.signs[agent]

    def info(self, agent):
        return {}

    def dies(self, agent):
        return False

    def joining(self):
        return [] if self.time else self.possible_agents

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.time = 0
        self.agents = list(self.joining())
        return self.look(self.agents)

    def look(self, agents):
        self.signs = {agent: self.random.choice([-1, 1]) for agent in self.possible_agents}
        return {a: self.observe(a) for a in agents}, {a: self.info(a) for a in agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(x) for agent, x in actions.items())
        time.sleep(self.wait) if self.wait else None
        rewards = {agent: self.reward(agent, actions) for agent in self.agents}
        self.time += 1
        agents = self.agents + self.joining()
        dead = {agent: self.dies(agent) for agent in agents}
        late = {agent: self.time >= self.length and not dead[agent] for agent in agents}
        observations, infos = self.look(agents)
        self.agents = [agent for agent in agents if not (dead[agent] or late[agent])]
        return observations, rewards, dead, late, infos


def layout(size):
    return {"self": 2, "others": (size - 1, 2)}


class Everything(Signal):
    """Uneven bounds or a changing mask, with sets, a ring, categories and an image to look at."""

    def __init__(self, n_agents=2, discrete=False, reach=5):
        super().__init__(n_agents, discrete)
        self.reach = reach

    def observation_space(self, agent):
        parts = {
            "others": Box(-self.reach, self.reach, (len(self.possible_agents), 2)),
            "crowd": Box(-self.reach, self.reach, (8 * len(self.possible_agents), 2)),
            "lidar": Box(0, 1, (8,)),
            "mood": spaces.MultiDiscrete([2, 3], start=[1, -1]),
            "camera": Box(0, 255, (20, 25, 3), np.uint8),
        }
        return spaces.Dict(
            parts | ({"action_mask": spaces.MultiBinary(5)} if self.discrete else {})
        )

    def action_space(self, agent):
        if self.discrete:
            return spaces.MultiDiscrete([2, 3], start=[4, 0])
        return Box(np.float32([-3, 10]), np.float32([0.5, 200]))

    def observe(self, agent):
        space = self.observation_space(agent)
        space.seed(int(self.random.integers(2**31)))
        observation = space.sample()
        if self.discrete:
            observation["action_mask"][[self.time % 2, 2 + self.time % 3]] = 1
        return observation

    def lean(self, action):
        return float(action[0])


def everything_layout(n):
    return {"crowd": (8 * n, 2), "lidar": {"rays": 4, "readings": 2}, "mood": 5, "others": (n, 2)}


QUICK_REPLAY = {
    "tau": 0.1,
    "train_batch_size_per_learner": 32,
    "training_intensity": 16,
    "num_steps_sampled_before_learning_starts": 48,
}
QUICK = {
    "maddpg": QUICK_REPLAY
    | {"actor_lr": 3e-3, "critic_lr": 5e-3, "critic_warmup": 10, "exploration_noise": 0.5},
    "dqn": QUICK_REPLAY | {"lr": 5e-3, "epsilon": 0.5},
    "ppo": {
        "train_batch_size_per_learner": 48,
        "minibatch_size": 24,
        "lr": 1e-2,
        "critic_warmup": 4,
    },
}


def quick(env=Signal, rule="maddpg", size=2, env_config=None, config=None, **settings):
    """A config that learns these tasks in a second or two. "ppo-discrete" is a rule too."""
    from rllib_ina import MADDPGINAConfig, MAPPOConfig, TeamDQNConfig

    name = rule.removesuffix("-discrete")
    config = config or {"maddpg": MADDPGINAConfig, "dqn": TeamDQNConfig, "ppo": MAPPOConfig}[name]()
    config.environment(env, env_config={"discrete": is_discrete(rule), **(env_config or {})})
    small = {
        "fcnet_hiddens": [32, 32],
        "gamma": 0.5,
        "num_envs_per_env_runner": 4,
        "rollout_fragment_length": 6,
        "min_sample_timesteps_per_iteration": 96,
        "layout": layout,
    }
    return config.team(size=size).debugging(seed=0).update_from_dict(small | QUICK[name] | settings)


def is_discrete(rule):
    return rule in ("dqn", "ppo-discrete")


def train(algorithm, iterations):
    return [algorithm.train() for _ in range(iterations)][-1]


def score_of(algorithm, episodes=20):
    """Each agent's mean return with no exploration."""
    from rllib_ina.env.score import score, team_and_play
    from rllib_ina.rllib.growth import factory_of

    factory, size = factory_of(algorithm.config), algorithm.config.team_size
    team, play = team_and_play(algorithm.trained_team(), factory, size)
    return score(factory, size, team, play, episodes).returns.mean(0)


def trainer_of(algorithm):
    return algorithm.learner_group._learner.trainer


def tensors_of(trainer):
    state = trainer.get_state()
    return state["models"], state["normalizers"], state["transfer"]["teachers"]


def weights_of(algorithm):
    return tensors_of(trainer_of(algorithm))


def assert_same(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0, equal_nan=True)


def random_rollout(factory, size, steps=16, seed=0):
    team, random = describe(factory, size), np.random.default_rng(seed)
    sampler = Sampler(factory, size, team, num_envs=4, random=random)
    return sampler.run(random_play(team, random), steps)


def own_rollout(trainer, factory, steps=16, seed=0):
    """A rollout in which the trainer's own policies explore."""
    team, random = trainer.team, np.random.default_rng(seed)
    sampler = Sampler(factory, team.size, team, num_envs=4, random=random)
    how = Exploration(0.5, random)
    return sampler.run(lambda obs: act_together(trainer.policies, obs, how), steps)


PLAIN = {
    "sharing": "none",
    "networks": "dense",
    "fcnet_hiddens": (8, 8),
    "fcnet_use_layernorm": False,
    "normalize": False,
    "gamma": 0.9,
    "n_step": 1,
    "teammate_actions": "replayed",
    "action_penalty": 0.0,
    "policy_averaging": 1.0,
    "grad_clip": None,
    "newcomers": "random",
    "critic_warmup": 0,
    "team_values": "own",
    "advantage_learning": 0.0,
    "train_batch_size_per_learner": 16,
    "training_intensity": 1,
    "num_steps_sampled_before_learning_starts": 0,
}


def signal_factory(discrete=False):
    return EnvFactory(Signal, {"discrete": discrete}, layout=layout)


def rule_for(team, rule="maddpg", **settings):
    """A rule with plain, small networks. It takes those of the settings that it has."""
    kind = RULES[rule.removesuffix("-discrete")]
    known = {field.name for field in fields(kind.SETTINGS)}
    return kind(team, kind.SETTINGS(**{k: x for k, x in (PLAIN | settings).items() if k in known}))


def trainer_for(factory, size, backend=None, **settings):
    return Trainer(rule_for(describe(factory, size), **settings), backend=backend)


def features_in(trainer, rows):
    """What the networks read of rows [rows, agents, numbers], and the actions in them."""
    tensors = [{name: torch.tensor(x) for name, x in role.items()} for role in rows]
    actions = [role["action"].transpose(0, 1) for role in tensors if "action" in role]
    return trainer.features(tensors), actions


def made_up_rollout(team, random):
    """One step of 20 envs, with random numbers."""
    columns = []
    for role in team.roles:
        obs, shape = role.blank(20), (20, len(role.agents))
        obs["obs"][:], obs["alive"][:] = random.normal(3, 2, obs["obs"].shape), 1
        own = {
            "action": random.random((*shape, role.actions.width), np.float32),
            "reward": random.random((*shape, 1), np.float32),
            "terminated": np.zeros((*shape, 1), bool),
        }
        rows = obs | {f"next_{name}": x for name, x in obs.items()} | own
        columns.append({name: x[None] for name, x in rows.items()})
    ages, none = np.zeros((1, 20), int), Episodes.blank(0, len(team.agents))
    return Rollout(columns, ages > 0, ages, none, np.zeros(0, int))
