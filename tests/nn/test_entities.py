"""What pooled networks read of sets and rings."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from rllib_ina.env.check import check_resize
from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError
from rllib_ina.nn.encoder import RAY_CODE, Encoder
from rllib_ina.nn.entities import NEIGHBOURS
from rllib_ina.nn.features import preprocess
from rllib_ina.nn.stack import initial, views
from rllib_ina.spec.layout import blocks_at
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import Role, Team
from rllib_ina.train.trainer import Trainer
from toys import made_up_rollout, rule_for, tensors_of

POOLED = Architecture(normalize=False)


def role_with(layout, agents=("a",)):
    blocks = blocks_at(lambda n: layout, 1)
    space = Box(-np.inf, np.inf, (sum(block.width for block in blocks),))
    return Role("agent", agents, space, Box(-1, 1, (1,)), blocks)


def features_of(role, numbers):
    obs = torch.tensor(numbers, dtype=torch.float32).view(1, 1, -1)
    return preprocess(role, POOLED, {"obs": obs}, torch.zeros(1, 2, role.width))


def test_an_entity_reads_its_gap_to_the_nearest_real_one_of_a_like_set():
    role = role_with({"goals": (2, 2), "mates": (3, 2), "tags": (1, 3)})
    sets = features_of(role, [3, 4, 0, 1, 3, 2, 0, 0, 0, -2, 3, 4, 0]).sets
    assert sets["goals"].inputs.flatten().tolist() == [3, 4, 2, 5, 0, 1, 3, 1]
    assert sets["mates"].inputs[0, 0, ::2, 2].tolist() == [2, 3]
    assert sets["tags"].inputs.flatten().tolist() == [3, 4, 0, 5]


def test_only_the_nearest_real_entities_are_read():
    role = role_with({"mates": {"count": 5, "features": 2, "nearest": 2}})
    mates = features_of(role, [9, 9, 0, 0, 3, 4, 7, 0, 0, -1]).sets["mates"]
    assert sorted(mates.inputs[0, 0].tolist()) == [[0, -1, 1], [3, 4, 5]]
    assert mates.real.all()


def test_a_gap_is_zero_where_the_like_sets_are_empty():
    for mates in ([], [0, 0]):
        role = role_with({"goals": (1, 2), "mates": (len(mates) // 2, 2)})
        assert features_of(role, [3, 4, *mates]).sets["goals"].inputs[0, 0, 0, 2] == 0


def test_in_a_crowd_gaps_are_measured_to_the_nearest_neighbours():
    crowd = [[0, 0]] * 3 + [[x, 0] for x in range(NEIGHBOURS + 4, 0, -1)]
    role = role_with({"goals": (1, 2), "mates": (len(crowd), 2)})
    features = features_of(role, [NEIGHBOURS + 3, 0, *np.ravel(crowd)])
    assert features.sets["goals"].inputs[0, 0, 0, 2] == 3


def test_turning_a_ring_turns_its_bearings_and_keeps_its_peaks():
    role = role_with({"lidar": {"rays": 8, "readings": 3}})
    encode, readings = Encoder(role, POOLED), np.random.default_rng(0).random((3, 8))
    weights = views(encode.layers, initial(encode.layers, 1, torch.Generator().manual_seed(0)))
    (peaks, x, y), (turned_peaks, turned_x, turned_y) = (
        encode(weights, features_of(role, np.roll(readings, rays, 1))).view(3, RAY_CODE)
        for rays in (0, 1)
    )
    torch.testing.assert_close(turned_peaks, peaks)
    turn = complex(math.cos(math.tau / 8), math.sin(math.tau / 8))
    torch.testing.assert_close(torch.complex(turned_x, turned_y), torch.complex(x, y) * turn)
    assert x.any()


@pytest.mark.parametrize("ring", [{"rays": 8}, {"rays": 2, "readings": 1}, {"ray": 8, "each": 1}])
def test_a_malformed_ring_is_refused(ring):
    with pytest.raises(InputError, match=r"'lidar'.*rays"):
        role_with({"lidar": ring})


def test_a_ring_cannot_change_at_a_growth():
    old, new = (
        Team(len(ids), ids, (role_with({"lidar": {"rays": rays, "readings": 1}}, ids),))
        for ids, rays in [(("a",), 4), (("a", "b"), 8)]
    )
    with pytest.raises(InputError, match="lidar 1×4 rays, then lidar 1×8 rays"):
        check_resize(EnvFactory("unused"), old, new)


def test_a_set_is_skipped_only_while_it_has_been_empty_and_to_no_effect():
    role = role_with({"self": 2, "messages": (2, 2)}, ("a", "b"))
    team, states = Team(2, role.agents, (role,)), []
    for skips in (True, False):
        trainer = Trainer(rule_for(team, networks="pooled", normalize=True))
        if not skips:
            trainer.normalizers[0].empty_sets = set
        for silent in (True, False):
            rows = made_up_rollout(team, np.random.default_rng(0))
            for name in ("obs", "next_obs"):
                rows.columns[0][name][..., 2:] *= not silent
            trainer.store(rows)
            trainer.learn()
            assert bool(trainer._update.skipped.entities[0]) == (skips and silent)
        states.append(tensors_of(trainer))
    torch.testing.assert_close(*states, equal_nan=True)


GRID = {
    "food": {"count": 2, "features": 3, "position": [1, 2], "padding": [0, -1, -1]},
    "self": {"features": 2, "position": [0, 1]},
    "mates": {"count": 1, "features": 2, "position": [0, 1], "padding": [-1, -1]},
}


def test_entities_with_positions_are_read_relative_to_the_agent():
    sets = features_of(role_with(GRID), [7, 0, 0, 0, -1, -1, 3, 4, 0, 2]).sets
    # Its other feature, its offset, the offset's signs, its gap to the mate, and its distance
    assert sets["food"].inputs[0, 0, 0].tolist() == [7, -3, -4, -1, -1, 2, 5]
    assert sets["food"].real.flatten().tolist() == [1, 0]
    assert sets["mates"].inputs[0, 0, 0, :5].tolist() == [-3, -2, -1, -1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"self": 2}, "one plain block that has the agent's own"),
        ({"self": {"features": 2, "position": [0]}}, "as many coordinates"),
        ({"self": {"features": 2, "position": [0, 2]}}, "indices below 2"),
        ({"self": {"features": 2, "positon": [0, 1]}}, "no 'positon'. Did you mean 'position'"),
        ({"self": {"features": 2, "ordered": True}}, "needs a count"),
        ({"mates": {"count": 1, "features": 2, "padding": [0]}}, "a row of 2 numbers"),
    ],
)
def test_a_malformed_block_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        role_with(GRID | change)


def test_padding_is_looked_for_only_once_there_has_been_some_and_to_no_effect():
    role = role_with({"self": 2, "mates": (2, 2)}, ("a", "b"))
    team, states = Team(2, role.agents, (role,)), []
    for skips in (True, False):
        trainer = Trainer(rule_for(team, networks="pooled", normalize=True))
        trainer.progress.full_sets *= skips
        for padded in (False, True):
            rollout = made_up_rollout(team, np.random.default_rng(0))
            rollout.columns[0]["next_obs"] = rollout.columns[0]["obs"].copy()
            rollout.columns[0]["next_obs"][0, :10, :, 4:] *= not padded
            trainer.store(rollout)
            trainer.learn()
            assert bool(trainer._update.skipped.padding) == (skips and not padded)
        states.append(tensors_of(trainer))
    torch.testing.assert_close(*states, equal_nan=True)
