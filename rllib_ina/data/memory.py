"""The state of recurrent policies: carried from step to step, and learned from in sequences."""

from collections.abc import Callable

import numpy as np

from rllib_ina.data.rollout import Rollout
from rllib_ina.spec.team import Arrays


class Memory:
    """`states` has each role's [envs, agents, numbers], once its policy has given one."""

    def __init__(self, states: dict[int, np.ndarray] | None = None) -> None:
        self.states = dict(states or {})

    def act(self, play: Callable[[list[Arrays]], list[Arrays]], obs: list[Arrays]) -> list[Arrays]:
        """An absent agent's state stays as it is."""
        if states := self.states:
            obs = [own | {"memory": states[r]} if r in states else own for r, own in enumerate(obs)]
        acted = play(obs)
        for r, own in enumerate(acted):
            if "next_memory" in own:
                states[r] = np.where(obs[r]["alive"] > 0, own["next_memory"], states.get(r, 0))
        return acted

    def forget(self, role: int, which: np.ndarray) -> None:
        """`which` indexes envs, or is a mask [envs, agents]."""
        if role in self.states:
            self.states[role] = self.states[role].copy()
            self.states[role][which] = 0


def in_sequences(rows: list[Arrays], rollout: Rollout) -> list[Arrays]:
    """Each env's rows in order. "follows" is 1 where the row before is the agent's step before."""
    steps, envs = rollout.ended.shape
    order = np.arange(steps * envs).reshape(steps, envs).T.ravel()
    ordered = [{name: x[order] for name, x in role.items()} for role in rows]
    for role, columns in zip(ordered, rollout.columns, strict=True):
        if "memory" in columns:
            goes_on = ~(columns["terminated"] | rollout.ended[..., None, None])
            goes_on[-1] = False
            follows = np.roll(goes_on.reshape(rollout.steps, -1, 1)[order], 1, 0)
            role["follows"] = follows.astype(np.float32)
    return ordered
