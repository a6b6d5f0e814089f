"""Level-Based Foraging as a user would wrap it, so that no layout is known."""

import gymnasium


class Forwarded(gymnasium.Env):
    def __init__(self) -> None:
        self.inner = gymnasium.make("lbforaging:Foraging-10x10-3p-3f-v3", disable_env_checker=True)
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        return self.inner.reset(seed=seed)

    def step(self, action: tuple) -> tuple:
        return self.inner.step(action)


def make() -> Forwarded:
    return Forwarded()
