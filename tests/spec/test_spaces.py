"""Whatever trains also saves, restores, loads and exports."""

import json
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from pettingzoo import ParallelEnv

from rllib_ina import InputError, load_team
from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.cli.main import main
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.spec.actions import Actions
from rllib_ina.spec.spaces import space_from_json, space_to_json

SEEDED = settings(derandomize=True, deadline=None, database=None)
SIGNED = [np.int8, np.int16, np.int32, np.int64]
INTEGERS = [*SIGNED, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, np.float32, np.float64]
SHAPES = st.sampled_from([(2,), (), (1,), (2, 3), (2, 1, 2)])
SMALL = {
    "fcnet_hiddens": [8],
    "num_envs_per_env_runner": 2,
    "rollout_fragment_length": 4,
    "minibatch_size": 8,
    "train_batch_size_per_learner": 8,
    "num_steps_sampled_before_learning_starts": 8,
    "min_sample_timesteps_per_iteration": 16,
}


@st.composite
def boxes(draw, dtypes, shapes, unbounded):
    dtype, shape = draw(st.sampled_from(dtypes)), draw(shapes)
    lowest, highest = (0 if np.dtype(dtype).kind in "ub" else -3), (1 if dtype is bool else 7)
    if unbounded and dtype in SIGNED + FLOATS and draw(st.booleans()):
        return Box(draw(st.sampled_from([0, -np.inf])), np.inf, shape, dtype)
    low = np.full(shape, lowest, dtype)
    low.flat[:1] = draw(st.integers(lowest, highest))
    return Box(low, np.full(shape, highest, dtype), shape, dtype)


@st.composite
def categories(draw):
    dtype, count = draw(st.sampled_from(INTEGERS)), draw(st.integers(1, 4))
    start = draw(st.integers(-2 if dtype in SIGNED else 0, 2))
    if shape := draw(SHAPES):
        return MultiDiscrete(np.full(shape, count), dtype, start=np.full(shape, start))
    return Discrete(count, start=start, dtype=dtype)


LEAVES = st.one_of(
    boxes([*FLOATS, *INTEGERS, bool], SHAPES | st.sampled_from([(0,), (0, 2)]), unbounded=True),
    categories(),
    st.builds(MultiBinary, st.sampled_from([3, (2,), (2, 2)])),
    st.builds(Box, st.just(0), st.just(255), st.just((20, 21, 2)), st.just(np.uint8)),
)
KEYS = st.sampled_from(["self", "others", "é/x", 3, np.int32(4), ("arm", 1)])
OBSERVATIONS = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(KEYS, parts, min_size=1, max_size=3).map(lambda x: Dict(list(x.items())))
    ),
    max_leaves=4,
)
ACTIONS = categories() | boxes(FLOATS, SHAPES, unbounded=False)
AWKWARD = Dict(
    count=Box(0, np.inf, (2,), np.int64),
    kind=Discrete(3, start=-1, dtype=np.int32),
    lights=MultiBinary(2),
    nobody=Box(-1, 1, (0, 2)),
    moods=MultiDiscrete([2, 3], np.int32),
)
AWKWARD_ACTIONS = [
    Discrete(3, start=1, dtype=np.int32),
    MultiDiscrete([[2, 3]], np.uint64),
    Box(-60_000, 60_000, (2,), np.float16),
]


class Noise(ParallelEnv):
    """Two agents see samples of a space, and must act within another."""

    def __init__(self, observations, actions):
        self.metadata, self.possible_agents = {}, ["a_0", "a_1"]
        observations = deepcopy(observations)  # with a generator of its own
        self.observation_space, self.action_space = lambda _: observations, lambda _: actions

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        self.observation_space(None).seed(seed)
        return self.observe(), {}

    def observe(self):
        return {agent: self.observation_space(agent).sample() for agent in self.possible_agents}

    def step(self, actions):
        assert all(
            np.asarray(x) in self.action_space(a) or x in self.action_space(a)
            for a, x in actions.items()
        )
        self.time += 1
        self.agents = self.agents if self.time < 3 else []
        flags = dict.fromkeys(actions, False), dict.fromkeys(actions, not self.agents)
        return self.observe(), {a: float(np.max(x) > 0) for a, x in actions.items()}, *flags, {}


@cache
def small_settings(algo):
    """Those of `SMALL` that this algorithm has."""
    taken = {}
    for name, value in SMALL.items():
        with suppress(InputError):
            config = ALGORITHMS[algo].config().environment(Noise)
            config.update_from_dict(taken | {name: value}).validate()
            taken[name] = value
    return taken


def config_for(algo, observations, actions):
    config = ALGORITHMS[algo].config().environment(lambda: Noise(observations, actions))
    return config.debugging(seed=0).update_from_dict(small_settings(algo))


@cache
def takes_boxes(algo):
    try:
        config_for(algo, Discrete(2), Box(-1, 1)).build_algo().stop()
    except InputError:
        return False
    return True


def through_json(space):
    return space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False)))


@settings(SEEDED, max_examples=300)
@given(OBSERVATIONS)
@example(AWKWARD)
def test_a_space_comes_back_from_json(space):
    assert through_json(space) == space
    assert repr(space_to_json(through_json(space))) == repr(space_to_json(space))


def test_large_integer_bounds_are_exact():
    space = through_json(Box(2**63 + 1, 2**64 - 1, (1,), np.uint64))
    assert (space.low.item(), space.high.item()) == (2**63 + 1, 2**64 - 1)


def old_box(low, high, shape, dtype):
    return {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}


@pytest.mark.parametrize(
    ("data", "space"),
    [
        (
            old_box("-inf", ["1.0", "inf"], [2], "float64"),
            Box(-np.inf, np.array([1, np.inf]), (2,), float),
        ),
        (old_box("0.0", "9.223372036854776e+18", [2], "int64"), Box(0, np.inf, (2,), np.int64)),
        (old_box("0.0", "255.0", [], "uint8"), Box(0, 255, (), np.uint8)),
        (old_box("0.0", "1.0", [2], "bool"), Box(0, 1, (2,), bool)),
        (old_box([], [], [0, 2], "float32"), Box(0, 1, (0, 2))),
        ({"type": "Discrete", "n": 3, "start": -1}, Discrete(3, start=-1)),
        ({"type": "MultiDiscrete", "nvec": [2, 3], "start": [0, 0]}, MultiDiscrete([2, 3])),
        ({"type": "MultiBinary", "n": [3]}, MultiBinary([3])),
    ],
)
def test_the_json_of_format_1_opens(data, space):
    assert space_from_json(data) == space


@pytest.mark.parametrize("algo", ALGORITHMS)
@settings(SEEDED, max_examples=8, phases=[Phase.explicit, Phase.generate])
@given(OBSERVATIONS, ACTIONS)
@example(AWKWARD, AWKWARD_ACTIONS[0])
@example(AWKWARD, AWKWARD_ACTIONS[1])
@example(AWKWARD, AWKWARD_ACTIONS[2])
def test_whatever_trains_saves_restores_loads_and_exports(algo, observations, actions):
    if isinstance(actions, Box) and not takes_boxes(algo):
        actions = Discrete(2)
    config, obs = config_for(algo, observations, actions), Noise(observations, actions).reset(0)[0]
    with TemporaryDirectory() as folder:
        algorithm, restored = config.build_algo(), config.build_algo()
        algorithm.train()
        expected = algorithm.trained_team().act(obs)
        restored.restore_from_path(algorithm.save_to_path(f"{folder}/checkpoint"))
        assert main(["export", f"{folder}/checkpoint", "--out", f"{folder}/export"]) == 0
        loaded = [load_team(f"{folder}/{name}") for name in ("checkpoint", "export")]
        for team in (restored.trained_team(), *loaded):
            np.testing.assert_equal(chosen := team.act(obs), expected)
            assert all(np.asarray(action).dtype == actions.dtype for action in chosen.values())
        assert restored.train()["training_iteration"] == 2
        algorithm.stop(), restored.stop()


@pytest.mark.parametrize("actions", AWKWARD_ACTIONS[1:], ids=str)
def test_onnx_acts_as_the_team_does(actions, tmp_path):
    import onnxruntime

    algorithm = config_for("maddpg", AWKWARD, actions).build_algo()
    algorithm.train()
    path, obs = algorithm.save_to_path(tmp_path / "team"), Noise(AWKWARD, actions).reset(0)[0]
    algorithm.stop()
    assert main(["export", path, "--out", str(tmp_path / "export"), "--onnx"]) == 0
    inputs = {f"a/{key}": np.float32([[x[key] for x in obs.values()]]) for key in AWKWARD}
    [chosen] = onnxruntime.InferenceSession(tmp_path / "export/team.onnx").run(None, inputs)
    np.testing.assert_allclose(chosen[0], list(load_team(path).act(obs).values()), rtol=2e-3)


def team_with(observations, actions):
    return describe(EnvFactory(lambda: Noise(observations, actions)), None)


@pytest.mark.parametrize("dtype", FLOATS)
def test_actions_that_reach_the_end_of_their_type_are_refused(dtype):
    for low, high in [(np.finfo(dtype).min, 1), (-1, np.finfo(dtype).max), (-np.inf, 1)]:
        with pytest.raises(InputError, match=r"'a_0' cannot train.*unbounded"):
            team_with(Discrete(2), Box(low, high, (2,), dtype))


@pytest.mark.parametrize("actions", [Box(-1, 1, (0,)), MultiDiscrete([])], ids=str)
def test_an_empty_action_is_refused(actions):
    with pytest.raises(InputError, match="is empty"):
        team_with(Discrete(2), actions)


def test_a_discrete_action_of_format_1_matches_whatever_its_type_was():
    saved = Actions(space_from_json({"type": "Discrete", "n": 3, "start": 1}))
    assert saved.matches(Actions(Discrete(3, start=1, dtype=np.int32)))
    for other in (Discrete(3), Discrete(4, start=1), MultiDiscrete([3], start=[1]), Box(0, 1)):
        assert not saved.matches(Actions(other))


def test_wide_half_precision_actions_keep_their_scale():
    actions = Actions(AWKWARD_ACTIONS[2])
    assert actions.to_env(np.float32([-1, 0.5])).tolist() == [-60_000, 30_000]


def test_a_key_that_cannot_be_saved_is_refused_before_training():
    with pytest.raises(InputError, match=r"has the key <Part\.arm"):
        team_with(Dict({Enum("Part", "arm").arm: Discrete(2)}), Discrete(2))


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_lone_agent_with_a_set_of_no_entities_loads_and_grows(algo, build, tmp_path):
    def lonely(n_agents):
        env = Noise(Dict(own=Box(0, 1), others=Box(0, 1, (n_agents - 1, 2))), Discrete(2))
        env.possible_agents = [f"a_{i}" for i in range(n_agents)]
        return env

    algorithm = build(config_for(algo, None, None).environment(lonely).team(size=1))
    algorithm.train()
    path = algorithm.save_to_path(tmp_path)
    assert list(load_team(path).act(lonely(1).reset(0)[0])) == ["a_0"]
    algorithm.add_agents(1)
    assert algorithm.train()["team"]["num_agents"] == 2
    algorithm.restore_from_path(path)
    assert algorithm.agent_ids == ["a_0"]
