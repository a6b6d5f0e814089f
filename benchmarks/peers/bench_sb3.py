"""Stable-Baselines3's PPO on foraging or RWARE, with one policy for all agents.

A score is the mean of the latest training episodes, since drawn actions do better than greedy ones.
"""

from collections import deque

import gymnasium
import lbforaging  # noqa: F401
import numpy as np
import rware  # noqa: F401
from curves import Curve, options
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

COPIES, STEPS, SCORE_EVERY = 32, 50, 16_000


class Agents(VecEnv):
    """Each agent of each copy is one of Stable-Baselines3's environments."""

    def __init__(self, name: str, seed: int) -> None:
        self.envs = [gymnasium.make(name, disable_env_checker=True) for _ in range(COPIES)]
        self.first_seed, first = seed * COPIES, self.envs[0]
        self.returns, self.recent = np.zeros(COPIES), deque(maxlen=200)
        agents = COPIES * len(first.action_space)
        super().__init__(agents, first.observation_space[0], first.action_space[0])

    def reset(self) -> np.ndarray:
        starts = [env.reset(seed=self.first_seed + i)[0] for i, env in enumerate(self.envs)]
        return np.concatenate(starts)

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions.reshape(COPIES, -1).tolist()

    def step_wait(self) -> tuple:
        steps, infos = [], []
        for i, (env, actions) in enumerate(zip(self.envs, self.actions, strict=True)):
            obs, rewards, terminated, truncated, _ = env.step(actions)
            self.returns[i] += np.mean(rewards)
            if done := terminated or truncated:
                self.recent.append(self.returns[i])
                self.returns[i], obs = 0, env.reset()[0]
            steps.append((obs, rewards, [done] * len(actions)))
            infos += [{} for _ in actions]
        return *map(np.concatenate, zip(*steps, strict=True)), infos

    def get_attr(self, name: str, indices: object = None) -> list[None]:
        return [None] * self.num_envs

    close = env_is_wrapped = env_method = set_attr = None


if __name__ == "__main__":
    given = options(__doc__, lr=1e-3, gamma=0.97, epochs=8, entropy=0.0)
    agents = Agents(given.env, given.seed)
    model = PPO(
        "MlpPolicy",
        VecNormalize(agents, gamma=given.gamma),
        learning_rate=given.lr,
        n_steps=STEPS,
        batch_size=agents.num_envs * STEPS // 4,
        n_epochs=given.epochs,
        gamma=given.gamma,
        ent_coef=given.entropy,
        seed=given.seed,
    )
    curve, team = Curve(given), agents.num_envs // COPIES
    while True:
        model.learn(SCORE_EVERY * team, reset_num_timesteps=False)
        curve.add(model.num_timesteps // team, float(np.mean(agents.recent)))
