"""Environments as users write them. Each case runs under every update rule."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils.conversions import parallel_to_aec
from ray.rllib.env import MultiAgentEnv
from ray.tune import register_env

from rllib_ina import load_team
from rllib_ina.env.factory import EnvFactory
from rllib_ina.rllib.growth import factory_of
from toys import (
    RULES,
    Signal,
    assert_same,
    features_in,
    is_discrete,
    layout,
    own_rollout,
    quick,
    score_of,
    tensors_of,
    train,
    trainer_for,
    trainer_of,
    weights_of,
)

pytestmark = pytest.mark.parametrize("rule", [*RULES, "ppo-discrete"])
LEARNED = 4  # of the 5 that perfect play earns; random play earns 0


def values(algorithm):
    """Each agent's value of its best action in fresh states, and the rows that hold them."""
    trainer = trainer_of(algorithm)
    trainer.store(own_rollout(trainer, factory_of(algorithm.config)))
    stored = trainer.buffer.get_state()["columns"]
    obs, actions = features_in(trainer, stored)
    return trainer.rule.propose(trainer.models, 0, slice(0, 1), obs, actions)[1], stored


def one_step(env, rule, **settings):
    own = {"lambda_": 0, "lr": 3e-3} if "ppo" in rule else {"n_step": 1}
    return quick(env, rule, **settings, **own)


class Steady(Signal):
    def reward(self, agent, actions):
        return 1.0

    def observe(self, agent):
        return np.ones(2 * len(self.possible_agents), np.float32)


class Mortal(Steady):
    def dies(self, agent):
        return True


@pytest.mark.parametrize(("env", "value"), [(Steady, 2.0), (Mortal, 1.0)])
def test_values_bootstrap_through_a_time_limit_and_not_through_termination(build, rule, env, value):
    algorithm = build(quick(env, rule, env_config={"length": 1}))
    train(algorithm, 6)
    assert values(algorithm)[0].mean() == pytest.approx(value, abs=0.03)


class Shifts(Signal):
    """agent_1 leaves after two steps, with a last reward of 3 more, and agent_2 joins then."""

    def joining(self):
        return {0: self.possible_agents[:2], 2: ["agent_2"]}.get(self.time, [])

    def dies(self, agent):
        return agent == "agent_1" and self.time == 2

    def reward(self, agent, actions):
        return super().reward(agent, actions) + 3 * (agent == "agent_1" and self.time == 1)

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, dict.fromkeys(observations, 0) | rewards, *rest


def test_agents_that_leave_and_join_learn_and_their_last_reward_counts(build, rule):
    algorithm = build(quick(Shifts, rule, size=3))
    train(algorithm, 10)
    np.testing.assert_allclose(score_of(algorithm), [5, 5, 3], atol=0.5)


@pytest.mark.parametrize(
    "choices",
    [{}, {"sharing": "policy", "networks": "pooled", "normalize": True, "team_values": "auto"}],
)
def test_absent_agents_add_nothing_to_gradients_or_advice(rule, choices):
    factory, states = EnvFactory(Shifts, {"discrete": is_discrete(rule)}, layout=layout), []
    for junk in (0, 7):
        settings = choices | {"rule": rule, "advice_weight": 1.0, "advise_values": True}
        trainer = trainer_for(factory, 4, **settings)
        trainer.inherit(trainer_for(factory, 3, **settings), {})
        rollout = own_rollout(trainer, factory)
        [columns] = rollout.columns
        for name in columns.keys() - {"alive", "next_alive", "terminated"}:
            columns[name] += junk * (1 - columns["next_alive" if "next" in name else "alive"])
        trainer.store(rollout)
        trainer.learn()
        states.append(tensors_of(trainer))
    torch.testing.assert_close(*states, equal_nan=True)


def test_uneven_bounds_and_offsets_are_covered_and_never_left(build, rule):
    class Uneven(Signal):  # Signal.step checks every action against the space
        def action_space(self, agent):
            if self.discrete:
                return spaces.MultiDiscrete([2, 3], start=[10, -1])
            return spaces.Box(np.float32([10, -0.001]), np.float32([11, 0.001]))

        def lean(self, action):
            return (2 * action[0] - 21 + action[1] * (1 if self.discrete else 1000)) / 2

    algorithm = build(quick(Uneven, rule))
    train(algorithm, 8)
    assert score_of(algorithm).min() > 4.5


def test_an_unbounded_action_is_refused_by_name(rule):
    class Unbounded(Signal):
        def action_space(self, agent):
            return (
                spaces.Box(-np.inf, 1, (1,)) if agent == "agent_1" else super().action_space(agent)
            )

    with pytest.raises(ValueError, match=r"'agent_1'.*unbounded.*finite bounds"):
        quick(Unbounded, rule).build_algo()


def picture(up, shape, top):
    image = np.zeros(shape, np.uint8 if top == 255 else np.float32)
    image[(..., slice(12), slice(None)) if up else (..., slice(12, None), slice(None))] = top
    return image


OBSERVATIONS = {
    "discrete": (spaces.Discrete(2, start=3), lambda up: 3 + up),
    "multi_discrete": (spaces.MultiDiscrete([3, 2]), lambda up: np.array([2, up])),
    "multi_binary": (spaces.MultiBinary(3), lambda up: np.array([0, up, 1])),
    "table": (spaces.Box(0, 1, (2, 3)), lambda up: np.full((2, 3), up)),
    "tuple": (spaces.Tuple([spaces.Box(0, 1, ()), spaces.Discrete(2)]), lambda up: (0.5, up)),
    "dict": (
        spaces.Dict(b=spaces.Dict(up=spaces.Discrete(2)), a=spaces.Box(0, 1, (2,))),
        lambda up: {"a": [0, 1], "b": {"up": up}},
    ),
    "grey_image": (spaces.Box(0, 255, (24, 30), np.uint8), lambda up: picture(up, (24, 30), 255)),
    "float_image": (spaces.Box(0, 1, (3, 24, 24)), lambda up: picture(up, (3, 24, 24), 1)),
}


def seeing(kind):
    space, show = OBSERVATIONS[kind]

    class Seeing(Signal):
        def observation_space(self, agent):
            return space

        def observe(self, agent):
            return show(int(self.signs[agent] > 0))

    return Seeing


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_every_kind_of_observation_trains_and_grows(build, rule, kind):
    algorithm = build(quick(seeing(kind), rule, layout=None))
    train(algorithm, 5)
    algorithm.add_agents(1)
    algorithm.train()
    assert score_of(algorithm).min() > LEARNED


def test_a_dict_space_gives_its_own_layout(build, rule, tmp_path):
    class Named(Signal):
        def observation_space(self, agent):
            others = spaces.Box(-1, 1, (len(self.possible_agents) - 1, 2))
            return spaces.Dict(others=others, own=spaces.Box(-9, 9, (2,)))

        def observe(self, agent):
            rows = super().observe(agent).reshape(-1, 2)
            return {"own": rows[0], "others": rows[1:]}

    algorithm = build(quick(Named, rule, layout=None))
    train(algorithm, 6)
    algorithm.add_agents(2)
    assert [(b.name, b.count) for b in algorithm.team.roles[0].blocks] == [
        ("others", 3),
        ("own", None),
    ]
    assert score_of(algorithm).min() > LEARNED
    env = Named(7, is_discrete(rule))
    actions = load_team(algorithm.save_to_path(tmp_path)).act(env.reset(seed=0)[0])
    assert min(env.step(actions)[1].values()) > 0.7


class Masked(Signal):
    """Option 2 would earn 10, and is never legal. The mask is in the info."""

    def __init__(self, n_agents=2, discrete=True):
        super().__init__(n_agents, True)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def info(self, agent):
        return {"action_mask": np.int8([1, 1, 0])}

    def reward(self, agent, actions):
        assert actions[agent] != 2
        return super().reward(agent, actions) - 2


class MaskedInObservation(Masked):
    def observation_space(self, agent):
        return spaces.Dict(
            observation=super().observation_space(agent), action_mask=spaces.MultiBinary(3)
        )

    def observe(self, agent):
        return {"observation": super().observe(agent), "action_mask": [1, 1, 0]}

    def info(self, agent):
        return {}


@pytest.mark.parametrize("env", [Masked, MaskedInObservation])
def test_masks_hold_in_exploration_evaluation_targets_and_advice(build, rule, env):
    algorithm = build(one_step(env, rule, advice_weight=1.0))
    for model in algorithm.learner_group._learner.trainer.models[0].values():
        if model.network.layers["output"].fan_out == 3:
            model.online["output"][1][..., 2] = model.target["output"][1][..., 2] = 5
    train(algorithm, 10)
    if rule == "dqn":  # -1 a step for ever; the illegal option's value would raise it
        assert values(algorithm)[0].mean() == pytest.approx(-2, abs=0.15)
    algorithm.add_agents(1)
    algorithm.train()
    advised = values(algorithm)[1][0]["advised_action"]
    assert advised[..., :2].sum(-1) == pytest.approx(1) and not advised[..., 2].any()
    assert score_of(algorithm).min() > -10 + LEARNED


class Mixed(Signal):
    """Scouts see two numbers. Tanks see more and have more actions. Rewards are opposed."""

    def name_agents(self, count):
        return ["tank_0", *(f"scout_{i}" for i in range(count)), *["medic_0"] * (count > 2)]

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (2 if "scout" in agent else 4,))

    def action_space(self, agent):
        more = "tank" in agent
        return spaces.Discrete(2 + 2 * more) if self.discrete else spaces.Box(-1, 1, (1 + more,))

    def observe(self, agent):
        return super().observe(agent)[: self.observation_space(agent).shape[0]]

    def lean(self, action):
        return super().lean(action % 2 if self.discrete else action)

    def reward(self, agent, actions):
        return super().reward(agent, actions) * (-1 if "tank" in agent else 1)


@pytest.mark.parametrize("sharing", ["policy", "none"])
def test_roles_train_with_their_own_spaces_and_only_advise_their_own(build, rule, sharing):
    algorithm = build(quick(Mixed, rule, layout=None, sharing=sharing, advice_weight=1.0))
    train(algorithm, 10)
    algorithm.add_agents(1)
    scores = dict(zip(algorithm.agent_ids, score_of(algorithm), strict=True))
    assert abs(scores.pop("medic_0")) < 2  # a new role starts fresh
    assert min(scores.values()) > LEARNED
    algorithm.train()
    _, scouts, medics = values(algorithm)[1]
    leaning = scouts["advised_action"][:, 2, -1] - 0.5 * (is_discrete(rule))
    assert (np.sign(leaning) == scouts["obs"][:, 2, 0]).all()
    assert not medics["advised_action"].any()


def test_like_agents_that_see_the_same_learn_to_differ(build, rule):
    class Doors(Steady):
        def reward(self, agent, actions):
            left, right = map(self.lean, actions.values())
            return -left * right

    algorithm = build(quick(Doors, rule))
    train(algorithm, 15)
    assert score_of(algorithm).min() > LEARNED


def test_rivals_in_one_role_each_play_for_themselves(build, rule):
    class Dilemma(Signal):
        """Matching one's sign earns 1 and costs the other 3, so a summed value would refuse to."""

        def reward(self, agent, actions):
            own = {a: Signal.reward(self, a, actions) for a in actions}
            return 4 * own[agent] - 3 * sum(own.values())

    algorithm = build(one_step(Dilemma, rule))
    train(algorithm, 15)
    assert score_of(algorithm).max() < -8


def test_rivals_are_not_taken_for_teammates_because_they_share_their_luck(build, rule):
    class Weather(Signal):
        def reward(self, agent, actions):
            own = {a: Signal.reward(self, a, actions) for a in actions}
            return 4 * own[agent] - 3 * sum(own.values()) + 20 * (self.time - 2)

    # In a dilemma drawn actions score more than greedy ones, and would hide what was learned.
    algorithm = build(one_step(Weather, rule).training(greedy_share=0))
    train(algorithm, 25)
    assert score_of(algorithm).max() < -8  # teammates would earn 10


def test_units_do_not_matter(build, rule):
    class Thousands(Signal):
        def observe(self, agent):
            return 4096 * super().observe(agent)

        def reward(self, agent, actions):
            return 1024 * super().reward(agent, actions)

    ones, thousands = build(quick(Signal, rule)), build(quick(Thousands, rule))
    train(ones, 6), train(thousands, 6)
    assert score_of(ones).min() > LEARNED
    np.testing.assert_allclose(score_of(thousands), 1024 * score_of(ones), rtol=1e-3)


@pytest.mark.parametrize(
    "name", [lambda i: 20 - i, lambda i: f"red/robot {i}", lambda i: f"agent_{i}"]
)
def test_the_environments_own_ids_and_order_hold_everywhere(build, rule, name, tmp_path):
    class Named(Signal):
        def name_agents(self, count):
            return [name(i) for i in range(count)]

    algorithm = build(quick(Named, rule, size=11, sharing="none"))
    algorithm.train()
    algorithm.add_agents(1)
    ids, path = [name(i) for i in range(12)], algorithm.save_to_path(tmp_path)
    assert algorithm.agent_ids == load_team(path).agent_ids == ids
    assert list(algorithm.train()["env_runners"]["agent_episode_returns_mean"]) == list(
        map(str, ids)
    )
    observations = Named(12).reset(seed=0)[0]
    actions = algorithm.trained_team().act(observations)
    assert list(actions) == ids
    for agent in ids:
        batch = {"obs": torch.tensor(observations[agent])[None]}
        np.testing.assert_allclose(
            algorithm.get_module(agent).forward_inference(batch)["actions"][0],
            actions[agent],
            atol=1e-6,
        )


class Reusing(Signal):
    def observe(self, agent):
        buffer = self.__dict__.setdefault(agent, np.zeros(4, np.float64))
        buffer[:] = super().observe(agent)
        return buffer

    def reward(self, agent, actions):
        return np.array([super().reward(agent, actions)])


class Listing(Signal):
    def observe(self, agent):
        return super().observe(agent).tolist()

    def reward(self, agent, actions):
        return np.float64(super().reward(agent, actions))


class InRLlibsStyle(MultiAgentEnv):
    def __init__(self, config):
        super().__init__()
        self.env = Signal(config.get("n_agents", 2), config["discrete"])
        self.agents = self.possible_agents = self.env.possible_agents
        self.observation_spaces = {a: self.env.observation_space(a) for a in self.agents}
        self.action_spaces = {a: self.env.action_space(a) for a in self.agents}

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed)

    def step(self, actions):
        observations, rewards, *_ = self.env.step(actions)
        return observations, rewards, {"__all__": False}, {"__all__": not self.env.agents}, {}


class Batched(Signal):
    def batched(self, count):
        return Batch([Signal(len(self.possible_agents), self.discrete) for _ in range(count)])

    def step(self, actions):
        raise AssertionError("training must use the batch")


class Batch:
    def __init__(self, envs):
        self.envs = envs

    def reset(self, envs, seeds):
        return [list(self.envs[w].reset(s)[0].values()) for w, s in zip(envs, seeds, strict=True)]

    def step(self, actions):
        steps = [
            e.step(dict(zip(e.agents, a, strict=True)))
            for e, a in zip(self.envs, actions, strict=True)
        ]
        observations, rewards, dead, late = (
            np.array([list(s[i].values()) for s in steps]) for i in range(4)
        )
        return observations, rewards, dead.all(1), late.all(1)


def as_aec(**settings):
    return parallel_to_aec(Signal(**settings))


@pytest.mark.parametrize(
    "env", [Signal, Reusing, Listing, InRLlibsStyle, "registered", "toys:Signal", as_aec, Batched]
)
def test_one_seed_gives_the_same_weights_however_the_environment_is_written(build, rule, env):
    register_env("registered", InRLlibsStyle)
    plain, other = build(quick(Signal, rule)), build(quick(env, rule))
    train(plain, 2), train(other, 2)
    assert_same(weights_of(plain), weights_of(other))


def test_a_turn_based_environment_is_told_why_not(rule):
    class Chess(AECEnv):
        def __init__(self, **settings):
            self.metadata = {}

    with pytest.raises(ValueError, match=r"turn-based.*is_parallelizable"):
        quick(Chess, rule).build_algo()


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        (0, np.float32([0, 0, np.nan, 0]), "holds nan at index 2"),
        (0, np.zeros(3), r"shape \(3,\), not \(4,\)"),
        (0, None, "observation is missing"),
        (1, np.inf, "reward is inf"),
        (1, None, "reward is missing"),
    ],
)
def test_a_bad_value_stops_training_by_name_and_spares_the_checkpoint(
    build, rule, part, value, message, tmp_path
):
    class Breaking(Signal):
        def step(self, actions):
            step = super().step(actions)
            if self.time == 3 and (tmp_path / "break").exists():
                step[part]["agent_1"] = value
                if value is None:
                    del step[part]["agent_1"]
            return step

    algorithm = build(quick(Breaking, rule))
    algorithm.train()
    path, weights = algorithm.save_to_path(tmp_path / "saved"), weights_of(algorithm)
    (tmp_path / "break").touch()
    with pytest.raises(ValueError, match=f"'agent_1' at step 3 .*{message}"):
        algorithm.train()
    (tmp_path / "break").unlink()
    algorithm.restore_from_path(path)
    assert_same(weights_of(algorithm), weights)


def bytes_held_by(root):
    """The memory of all the data that can be reached from an object."""
    found, waiting, total = {}, [root], 0
    while waiting:
        if id(x := waiting.pop()) not in found and not isinstance(
            x, type | ModuleType | FunctionType
        ):
            found[id(x)] = x
            total += x.nbytes if isinstance(x, np.ndarray | torch.Tensor) else sys.getsizeof(x)
            waiting += gc.get_referents(x)
    return total


def test_memory_is_flat_once_replay_is_full(build, rule):
    small = {} if "ppo" in rule else {"replay_buffer_config": {"capacity": 200}}
    algorithm, held = build(quick(Signal, rule, **small)), []
    for _ in range(2):
        train(algorithm, 10)  # 960 steps, so episodes stand at the same point
        held.append(bytes_held_by(algorithm))
    assert held[0] > trainer_of(algorithm).buffer.storage["float32"].nbytes
    assert held[1] - held[0] < 960 * 4  # less than one number for each step
