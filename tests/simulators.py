"""Stand-ins for simulators. They import little, since each copy may start a process."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

LOADED = {}


class Singleton(ParallelEnv):
    """All copies in a process drive one simulation. An agent earns 1 for matching its sign."""

    def __init__(self, n_agents=2, discrete=True):
        self.possible_agents, self.length = [f"agent_{i}" for i in range(n_agents)], 5

    def observation_space(self, agent):
        return Box(-1, 1, (2 * len(self.possible_agents),))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        LOADED.update(random=np.random.default_rng(seed), time=0)
        self.agents, self.time = list(self.possible_agents), 0
        return self.look(), {}

    def look(self):
        LOADED["signs"] = signs = {
            a: LOADED["random"].choice([-1, 1]) for a in self.possible_agents
        }
        return {agent: np.full(2 * len(signs), sign, np.float32) for agent, sign in signs.items()}

    def step(self, actions):
        print("simulators talk")
        self.time += 1
        if LOADED["time"] >= self.time:
            raise SystemExit("SUMO would wait for ever for a time that has passed")
        LOADED["time"] = self.time
        rewards = {a: (2 * x - 1) * LOADED["signs"][a] for a, x in actions.items()}
        self.agents = self.agents if LOADED["time"] < self.length else []
        late = dict.fromkeys(actions, not self.agents)
        return self.look(), rewards, dict.fromkeys(actions, False), late, {}
