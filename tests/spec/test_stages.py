"""Which stages a team has passed, when it got to its size by hand or by a restore."""

import pytest

from rllib_ina import Stage
from rllib_ina.spec.stages import stages_reached

HARD, HARDER = {"level": 2}, {"level": 3}
THERE_AND_BACK = [Stage(4), Stage(2), Stage(6)]
LEVELS = [Stage(env_config=HARD), Stage(4), Stage(env_config=HARDER)]


@pytest.mark.parametrize(
    ("stages", "size", "changed", "reached"),
    [
        (THERE_AND_BACK, 2, {}, 0),
        (THERE_AND_BACK, 2, HARD, 0),
        (THERE_AND_BACK, 4, {}, 1),
        (THERE_AND_BACK, 5, {}, 1),
        (LEVELS, 4, {}, 0),
        (LEVELS, 2, HARD, 1),
        (LEVELS, 4, HARD, 2),
        (LEVELS, 4, HARDER, 3),
    ],
)
def test_a_stage_is_passed_only_with_its_size_and_its_arguments(stages, size, changed, reached):
    assert stages_reached(stages, size, 2, changed) == reached
