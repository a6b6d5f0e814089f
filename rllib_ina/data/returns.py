"""From rewards to returns: n-step transitions, and generalised advantage estimates."""

from typing import NamedTuple

import numpy as np

from rllib_ina.data.rollout import Rollout
from rllib_ina.spec.team import Arrays

LONGEST = 100  # steps, which is γ = 0.99


class Horizon(NamedTuple):
    gamma: float
    n_step: int = 1

    def stretched(self, steps: float) -> Horizon:
        """Far enough to see so many steps ahead."""
        stretch = max(1.0, min(steps, LONGEST) * (1 - self.gamma))
        return Horizon(1 - (1 - self.gamma) / stretch, round(self.n_step * stretch**0.5))


def finite_rows(rollout: Rollout, gamma: float) -> list[Arrays]:
    """The rollout's rows. With γ = 1 a time limit terminates too, or values would be unbounded."""
    rows = rollout.rows()
    for role in rows if gamma == 1 else ():
        if "terminated" in role:
            role["terminated"] = role["terminated"] | rollout.ended.reshape(-1, 1, 1)
    return rows


def n_step_transitions(rollout: Rollout, gamma: float, n_step: int) -> list[Arrays]:
    """The rollout's rows, with "reward" summed over n steps and "next_…" from after them.

    "discount" is that of the next value, and 0 after termination. A sum stops early when any agent
    leaves, since a central critic needs the whole team at one moment.
    """
    rows, envs = finite_rows(rollout, gamma), rollout.ended.shape[1]
    roles = [role for role in rows if "reward" in role]
    discount = np.full((rollout.steps, 1, 1), gamma, np.float32)
    if n_step > 1:
        goes_on = ~rollout.ended.ravel()
        goes_on[-envs:] = False
        for role in roles:
            goes_on[:-envs] &= (role["alive"][:-envs] <= role["alive"][envs:]).all((1, 2))
        end, sums = np.arange(rollout.steps), [role["reward"].copy() for role in roles]
        for _ in range(min(n_step, len(rollout.ended)) - 1):
            further = goes_on[end]
            end = end + envs * further
            for total, role in zip(sums, roles, strict=True):
                total += further[:, None, None] * discount * role["reward"][end]
            discount[further] *= gamma
        for total, role in zip(sums, roles, strict=True):
            role["reward"], role["terminated"] = total * role["alive"], role["terminated"][end]
        for columns in rows:
            columns |= {name: x[end] for name, x in columns.items() if name.startswith("next_")}
    for role in roles:
        role["discount"] = discount * ~role.pop("terminated")
    return rows


def advantages(
    errors: np.ndarray, continues: np.ndarray, gamma: float, lambda_: float
) -> np.ndarray:
    """GAE (Schulman et al., 2016, equation 16) from one-step TD errors, with time first."""
    result, decay = errors.copy(), continues * np.float32(gamma * lambda_)
    for step in reversed(range(len(errors) - 1)):
        result[step] += decay[step] * result[step + 1]
    return result
