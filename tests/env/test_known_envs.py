"""The built-in layouts agree with mpe2, and ids resolve as PettingZoo resolves them."""

from itertools import product

import numpy as np
import pytest

from rllib_ina import InputError
from rllib_ina.env.check import check_resize
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.spec.layout import show

COUNTS = {
    "simple_spread": {},
    "simple_tag": {"num_good": 2, "num_obstacles": 3},
    "simple_adversary": {},
    "simple_world_comm": {"num_good": 3, "num_obstacles": 2, "num_food": 1, "num_forests": 3},
    "collect_treasure": {"num_deposits": 3, "num_treasures": 4},
}
VIEWS = [
    {"num_agent_neighbors": a, "num_landmark_neighbors": b, "radius": radius, "knn_mode": mode}
    for (a, b), radius, mode in product(
        [(None, None), (2, None), (None, 2), (9, 9)], [None, 1.5], ["compact", "masked"]
    )
]
HOLDS = {  # the entities whose positions a block may hold, by how their names begin
    "landmarks": "landmark",
    "obstacles": "landmark",
    "treasures": "treasure",
    "predators": "adversary",
    "adversary": "adversary",
    "leader": "leadadversary",
    "prey": "agent",
    "agents": "agent",
    "others": ("agent", "adversary", "leadadversary", "collector", "deposit"),
}


def assert_blocks_hold_their_entities(role, obs, world):
    own = next(agent for agent in world.agents if agent.name == role.agents[0])
    ends = np.cumsum([block.width for block in role.blocks])
    for block, values in zip(role.blocks, np.split(obs, ends), strict=False):
        if block.name in HOLDS and (block.count is not None or block.name != "others"):
            entities = [e for e in world.entities if e.name.startswith(HOLDS[block.name])]
            offsets = [np.zeros(2), *(e.state.p_pos - own.state.p_pos for e in entities)]
            for row in values.reshape(-1, 2 if block.count is None else block.features):
                assert any(np.allclose(row[:2], x, atol=1e-5) for x in offsets), block


@pytest.mark.parametrize("task", COUNTS)
def test_mpe_layouts_fit_every_argument(task):
    for arguments in [{}, *(COUNTS[task] | view for view in VIEWS)]:
        factory = EnvFactory(f"mpe/{task}", arguments)
        teams = [describe(factory, size) for size in (3, 4)]
        check_resize(factory, *teams)
        env = factory.make(4)
        for seed, role in product(range(3), teams[1].roles):
            assert "observation" not in show(role.blocks), arguments  # the layout was dropped
            obs = env.reset(seed=seed)[0][role.agents[0]]
            assert_blocks_hold_their_entities(role, obs, env.unwrapped.world)


@pytest.mark.parametrize(
    ("arguments", "layout"),
    [
        ({}, "predators 2×2, prey 2, prey_velocity 2"),
        (
            {"knn_mode": "masked", "num_agent_neighbors": 1},
            "predators 2×2, prey 2, prey_velocity 2",
        ),
        ({"radius": 1}, "others 3×2, velocities 3×2"),
        ({"num_agent_neighbors": 2}, "others 8"),
    ],
)
def test_what_a_predator_sees(arguments, layout):
    team = describe(EnvFactory("mpe/simple_tag", arguments), None)
    assert show(team.roles[0].blocks) == f"self 4, obstacles 2×2, {layout}"


@pytest.mark.parametrize("name", ["mpe/simple_spread", "mpe/simple_spread_v4"])
def test_an_id_resolves_to_the_newest_version(name):
    factory = EnvFactory(name)
    assert factory.is_registered()
    assert factory.make(None).metadata["name"] == "simple_spread_v4"
    assert describe(factory, 4) == describe(EnvFactory("mpe/simple_spread-v4"), 4)


@pytest.mark.parametrize("name", ["mpe/simple_spread-v1", "mpe/simple spread", "mpe/simple_sprad"])
def test_an_unknown_id_gets_a_hint(name):
    assert not EnvFactory(name).is_registered()
    with pytest.raises(InputError, match=r"Unknown environment.*'mpe/simple_spread-v4'"):
        EnvFactory(name).make(None)
