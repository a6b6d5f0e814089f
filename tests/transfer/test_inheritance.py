"""What growth and shrinking keep, for any layout."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from rllib_ina.nn.distributions import Exploration
from rllib_ina.spec.layout import blocks_at
from rllib_ina.spec.team import Role, Team
from rllib_ina.train.trainer import Trainer
from toys import (
    features_in,
    made_up_rollout,
    random_rollout,
    rule_for,
    signal_factory,
    trainer_for,
)

blocks = st.lists(
    st.one_of(
        st.integers(1, 3),
        st.tuples(st.integers(-1, 1), st.integers(2, 3)),
        st.just({"rays": 4, "readings": 2}),
    ),
    min_size=1,
    max_size=4,
)
action_spaces = st.sampled_from(
    [
        Box(np.float32([0, -30]), np.float32([0.1, 5])),
        Box(-1, 1, (2, 2), np.float64),
        Discrete(3, start=-1),
        MultiDiscrete([2, 3], start=[5, 0]),
    ]
)


def team_of(size, shapes, action_space):
    """Hunters, whose number grows, and one prey that stands after them."""

    def layout(n):
        return {
            f"b{i}": (n + x[0], x[1]) if isinstance(x, tuple) else x for i, x in enumerate(shapes)
        }

    parts = blocks_at(layout, size)
    space = Box(-np.inf, np.inf, (sum(block.width for block in parts),))
    hunters = tuple(f"hunter_{i}" for i in range(size))
    roles = (
        Role("hunter", hunters, space, action_space, parts),
        Role("prey", ("prey",), space, Discrete(2), parts),
    )
    return Team(size, (*hunters, "prey"), roles)


def embed(small_rows, small, large, random, masked):
    """The same moments in the larger team: what is new is random, or masked out."""
    rows = made_up_rollout(large, random).rows()
    for old, new, was, role in zip(small_rows, rows, small.roles, large.roles, strict=True):
        agents = len(was.agents)
        if masked:
            new["obs"][:], new["alive"][:, agents:] = 0, 0
        new["action"][:, :agents] = old["action"]
        starts = [np.cumsum([0, *(b.width for b in r.blocks)]) for r in (was, role)]
        for block, a, b in zip(was.blocks, *starts, strict=False):
            new["obs"][:, :agents, b : b + block.width] = old["obs"][..., a : a + block.width]
    return rows


def outputs(trainer, rows, kind):
    obs, actions = features_in(trainer, rows)
    found = []
    for models, features in zip(trainer.models, obs, strict=True):
        policy, critic = models["policy"], models["critic"]
        found.append(policy.network(getattr(policy, kind), features))
        found.append(critic.to_returns(critic.network(getattr(critic, kind), obs, actions)))
    return found


@given(
    shapes=blocks,
    action_space=action_spaces,
    size=st.integers(2, 4),
    more=st.integers(1, 3),
    networks=st.sampled_from(["dense", "pooled"]),
    sharing=st.sampled_from(["none", "experience", "policy"]),
    critic=st.sampled_from(["central", "local"]),
    normed=st.booleans(),
)
def test_growth_and_shrinking_back_leave_the_teachers_as_they_were(
    shapes, action_space, size, more, networks, sharing, critic, normed
):
    settings = dict(
        networks=networks,
        sharing=sharing,
        critic=critic,
        normalize=normed,
        fcnet_use_layernorm=normed,
    )
    small, large = (team_of(n, shapes, action_space) for n in (size, size + more))
    old, new, back = (
        Trainer(rule_for(team, **settings), seed=seed)
        for seed, team in enumerate([small, large, small])
    )
    random = np.random.default_rng(0)
    old.store(rollout := made_up_rollout(small, random))
    rows = rollout.rows()
    old.progress.owed = 3
    old.learn()

    new.inherit(old, {})
    back.inherit(new, {})

    assert len(new.buffer) == 0
    grown_rows = embed(rows, small, large, random, masked=networks == "pooled")
    for kind in ("online", "target"):
        for before, after in zip(
            outputs(old, rows, kind), outputs(new, grown_rows, kind), strict=True
        ):
            torch.testing.assert_close(after[: len(before)], before, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(back.get_state()["models"], old.get_state()["models"])


@given(
    shapes=blocks,
    action_space=action_spaces,
    amount=st.sampled_from([0.0, 0.5, 100.0]),
    rule=st.sampled_from(["maddpg", "ppo"]),
)
def test_actions_are_always_in_the_space(shapes, action_space, amount, rule):
    team, random = team_of(2, shapes, action_space), np.random.default_rng(0)
    policy = Trainer(rule_for(team, rule)).policies[0]
    for name in ("online", "average"):
        policy.tensors[name].mul_(100)
    obs = {"obs": made_up_rollout(team, random).rows()[0]["obs"]}
    for exploration in (None, Exploration(amount, random)):
        for action in policy.role.actions.to_env(policy.act(obs, exploration)["action"])[:, 0]:
            assert action_space.contains(action)


@pytest.mark.parametrize("rule", ["maddpg", "dqn"])
def test_a_clone_copies_the_best_agent_and_then_learns_alone(rule):
    factory, settings = signal_factory(rule == "dqn"), {"rule": rule, "newcomers": "clone"}
    old, new = trainer_for(factory, 3, **settings), trainer_for(factory, 4, **settings)
    old.store(random_rollout(factory, 3))
    old.learn()
    new.inherit(old, {"agent_0": 1.0, "agent_1": 5.0, "agent_2": -2.0})
    tensors = new.models[0]["policy"].tensors
    assert all(torch.equal(x[3], x[1]) for x in tensors.values())
    assert not torch.equal(tensors["online"][3], tensors["online"][0])
    new.store(random_rollout(factory, 4))
    new.learn()
    assert not torch.equal(tensors["online"][3], tensors["online"][1])


def test_a_random_student_starts_adam_afresh_and_teachers_carry_on():
    factory = signal_factory()
    old, new = trainer_for(factory, 2), trainer_for(factory, 3)
    old.store(random_rollout(factory, 2))
    old.learn()
    new.inherit(old, {})
    before, after = (trainer.models[0]["critic"].tensors for trainer in (old, new))
    assert after["age"].flatten().tolist() == [4, 4, 0]
    for moment in ("first_moment", "second_moment"):
        torch.testing.assert_close(after[moment][:2].abs().sum(1), before[moment].abs().sum(1))
        assert not after[moment][2].any()


def test_critics_learn_alone_during_the_warmup():
    factory = signal_factory()
    new = trainer_for(factory, 3, critic_warmup=4)
    new.inherit(trainer_for(factory, 2), {})
    for expected in (0, 4):
        new.store(random_rollout(factory, 3))
        new.learn()
        assert new.models[0]["policy"].tensors["age"].max() == expected
    assert new.models[0]["critic"].tensors["age"].max() == 8


def test_an_early_growth_does_not_rescale_what_the_team_sees():
    factory = signal_factory()
    old, new = (trainer_for(factory, size, normalize=True) for size in (2, 3))
    old.store(random_rollout(factory, 2))
    new.inherit(old, {})
    units = new.policies[0].tensors["obs_units"][0].clone()
    new.store(random_rollout(factory, 3, seed=1))
    varied = units[1] > 0
    assert varied.any()
    assert torch.equal(new.policies[0].tensors["obs_units"][0][:, varied], units[:, varied])


def test_agents_are_matched_by_id_not_by_position():
    space = Box(-1, 1, (2,))
    parts = blocks_at(lambda n: {"self": 2}, 2)
    old, new = (
        Trainer(rule_for(Team(len(ids), ids, (Role("agent", ids, space, space, parts),))))
        for ids in [("b", "c"), ("c", "a", "b")]
    )
    new.inherit(old, {})
    rows = made_up_rollout(new.team, np.random.default_rng(0)).rows()
    old_rows = [{name: x[:, [2, 0]] for name, x in rows[0].items()}]
    for before, after in zip(
        outputs(old, old_rows, "online"), outputs(new, rows, "online"), strict=True
    ):
        torch.testing.assert_close(after[[2, 0]], before)
