"""How long each task trains, and on how many episodes it is scored, unless the user says."""

from typing import NamedTuple


class Budget(NamedTuple):
    first_steps: int
    later_steps: int
    episodes: int = 1000
    eval_episodes: int = 200

    def steps(self, stages: int, grown: bool = False) -> list[int]:
        return [self.later_steps if grown or stage else self.first_steps for stage in range(stages)]


BUDGETS = {
    "ina/box_pushing-v0": Budget(400_000, 120_000),
    "ina/pursuit-v0": Budget(140_000, 90_000, 10_000, 2000),
    "ina/waterworld-v0": Budget(200_000, 200_000),
}


def budget(env: object) -> Budget:
    return BUDGETS.get(str(env), Budget(200_000, 200_000, 100, 20))
