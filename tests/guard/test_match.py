"""What "beaten" means, and when matches are held, on returns that are made up."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_ina.data.episodes import Episodes
from rllib_ina.guard.judge import MOST, Clock, Judge
from rllib_ina.guard.match import play_match

LUCK = np.random.default_rng(0).normal(0, 10, (32, 1))  # the same for both teams


def winners(returns, roles):
    """`returns` takes 1 for each agent that the learner plays, and else 0."""

    def play(learner):
        return np.hstack(returns(*learner.astype(float)))

    return play_match(play, play(np.zeros(sum(map(len, roles)), bool)), roles).winners


@pytest.mark.parametrize(("gain", "expected"), [(0.1, [0]), (0, []), (-0.1, [])])
def test_a_small_gain_shows_through_the_episodes_luck(gain, expected):
    assert winners(lambda a, b: [LUCK + gain * a, LUCK + gain * b], [[0, 1]]) == expected


def test_roles_that_improve_only_together_take_over_together():
    def protocol(speaker, listener):
        return [LUCK + speaker * listener - 5 * (speaker != listener)] * 2

    assert winners(protocol, [[0], [1]]) == [0, 1]


@pytest.mark.parametrize(
    ("hunter", "prey", "expected"),
    [(1, 1, [0, 1]), (1, 2, [0, 1]), (-1, -2, []), (-1, -1, []), (1, -1, [0]), (-1, 1, [1])],
)
def test_a_competing_role_must_do_better_against_the_same_opponent(hunter, prey, expected):
    def chase(a, b):
        return [caught := LUCK + hunter * a - prey * b, -caught]

    assert winners(chase, [[0], [1]]) == expected


@pytest.mark.parametrize("luck", [LUCK, 0 * LUCK], ids=["random", "always drawn"])
@pytest.mark.parametrize(("skill", "expected"), [(1, [0]), (-1, [])])
def test_rivals_in_one_role_are_judged_head_to_head(luck, skill, expected):
    def two_a_side(a, b, c, d):
        lead = luck + skill * (1.5 * a + b - c - 1.5 * d)
        return [lead, lead, -lead, -lead]

    def duel(a, b):
        return [lead := luck + skill * (a - b), -lead]

    assert winners(duel, [[0, 1]]) == winners(two_a_side, [[0, 1, 2, 3]]) == expected


def stage(steps, length, skill, planned=True, before=0, later_length=None):
    """Runs a stage's clock. Returns the judge, the last step, and each match's end and verdict."""
    judge, now, matches = Judge(), before, []

    def play(learner, seeds, budget):
        own = later_length if later_length and learner.all() else length
        played = Episodes.blank(len(seeds), 1)
        played.returns[:, 0] = seeds % 7 + skill(now - before) * learner[0]
        played.agent_steps[:], played.lengths[:] = own, own
        return played if len(seeds) * own <= budget else None

    while now < before + steps:
        now += 100
        if judge.is_due(clock := Clock(now, before, planned * (before + steps), length), 0.15):
            judge, verdict = judge.hold_match(play, [[0]], clock, 0.15, now + np.arange(MOST))
            matches.append((now := now + verdict.steps, verdict))
    return judge, now, matches


@given(st.integers(500, 200_000), st.integers(1, 500), st.integers(1, 5000), st.booleans())
def test_matches_never_take_more_than_their_share(steps, length, later_length, planned):
    judge, now, matches = stage(steps, length, lambda _: 1, planned, later_length=later_length)
    assert judge.steps == sum(verdict.steps for _, verdict in matches) <= 0.15 * now


@pytest.mark.parametrize(("steps", "length"), [(120_000, 80), (90_000, 3), (20_000, 500)])
def test_a_planned_stage_ends_with_a_match(steps, length):
    judge, now, matches = stage(steps, length, lambda t: t, before=50_000)
    assert matches[-1][0] == now == pytest.approx(50_000 + steps, abs=100)
    assert all(verdict.winners == [0] for _, verdict in matches)
    assert judge.steps <= 0.15 * steps


def test_a_learner_has_collapsed_only_if_it_is_far_behind_and_not_recovering():
    recovering = stage(120_000, 80, lambda t: t / 1e4 - 20)[2]
    stuck = stage(120_000, 80, lambda _: -5)[2]
    assert [verdict.collapsed for _, verdict in recovering] == [[]] * 5
    assert [verdict.collapsed for _, verdict in stuck] == [[], [0], [0], [0], [0]]
