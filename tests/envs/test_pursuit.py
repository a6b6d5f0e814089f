"""Cells of the 5 by 5 grid, whose prey is on 12:

 0  1  2  3  4
 5  6  7  8  9
10 11 12 13 14
15 16 17 18 19
20 21 22 23 24
"""

import numpy as np
import pytest

from ina_envs.baselines import pursuit_optimum, rule_based_moves
from ina_envs.pursuit import PursuitEnv

STAY, NORTH, EAST, SOUTH, WEST = range(5)


def play(cells, actions, **settings):
    """Return the cells, rewards, terminated and truncated after one step."""
    batch = PursuitEnv(len(cells), **settings).batched(1)
    batch.restore(0, {"agent_cells": cells})
    _, rewards, terminated, truncated = batch.step([actions])
    return batch.agent_cells[0].tolist(), rewards[0].tolist(), terminated[0], truncated[0]


def test_moves_wrap_round_and_cost_the_distance_to_the_prey():
    cells, rewards, terminated, _ = play([1, 9, 23, 15, 7], [NORTH, EAST, SOUTH, WEST, STAY])
    assert cells == [21, 5, 3, 19, 7]
    assert rewards == [-3, -3, -3, -3, -1]
    assert not terminated


def test_a_move_onto_the_prey_or_a_predator_fails():
    assert play([7, 0, 1, 24], [SOUTH, EAST, WEST, STAY])[:2] == ([7, 0, 1, 24], [-10] * 3 + [-4])


def test_predators_move_in_index_order():
    assert play([1, 0, 20, 21], [EAST] * 4)[0] == [2, 1, 20, 22]
    assert play([0, 2, 20, 21], [EAST, WEST, STAY, STAY])[0] == [1, 2, 20, 21]


def test_a_capture_pays_everyone_and_outranks_the_time_limit():
    actions = [SOUTH, EAST, STAY, STAY, STAY]
    _, rewards, terminated, truncated = play([2, 11, 13, 17, 0], actions, max_cycles=1)
    assert rewards == [499, 490, 499, 499, 496]
    assert terminated
    assert not truncated


def test_encodings():
    options = {"state": {"agent_cells": [0, 6, 7, 24]}}
    planes = PursuitEnv().reset(options=options)[0]["agent_1"].reshape(3, 25)
    codes = PursuitEnv(encoding="codes").reset(options=options)[0]["agent_1"]
    assert [np.flatnonzero(plane).tolist() for plane in planes] == [[6], [0, 7, 24], [12]]
    np.testing.assert_array_equal(codes, (6, 3, 9) @ planes)


def test_grid_size():
    assert PursuitEnv(grid_size=7).observation_space("agent_0").shape == (3 * 49,)
    cells, rewards, *_ = play([0, 6, 17, 45], [NORTH, EAST, SOUTH, STAY], grid_size=7)
    assert (cells, rewards) == ([42, 0, 17, 45], [-6, -6, -10, -3])


@pytest.mark.parametrize("n_agents", [4, 23])
def test_starts_are_distinct_free_cells_without_a_capture(n_agents):
    batch = PursuitEnv(n_agents).batched(500)
    batch.reset(np.arange(500), np.arange(500))
    assert set(batch.agent_cells.flat) == set(range(25)) - {12}
    for cells in map(set, batch.agent_cells):
        assert len(cells) == n_agents
        assert not cells >= {7, 11, 13, 17}


@pytest.mark.parametrize("cells", [[0, 1, 2, 2], [0, 1, 2, 12], [0, 1, 2, 25], [0, 1, 2, 3.5]])
def test_an_impossible_state_is_refused(cells):
    with pytest.raises(ValueError, match="distinct cells"):
        PursuitEnv().reset(options={"state": {"agent_cells": cells}})


@pytest.mark.parametrize(("n_agents", "moves"), [(4, 2.581), (5, 2.176)])
def test_the_optimum(n_agents, moves):
    assert pursuit_optimum(n_agents) == pytest.approx(moves, abs=5e-4)


def test_a_search_too_large_is_refused():
    with pytest.raises(ValueError, match="too many starts"):
        pursuit_optimum(6)


def test_the_rule_based_team_captures_quickly_or_jams():
    moves = rule_based_moves(4, episodes=500, seed=0)
    np.testing.assert_array_equal(moves[100:], rule_based_moves(4, episodes=400, seed=100))
    jammed = moves == 50
    assert 0.1 < jammed.mean() < 0.25
    assert pursuit_optimum(4) < moves[~jammed].mean() < 4
