"""What growth and shrinking keep, for any layout."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from rllib_ina.inference.policy import Exploration
from rllib_ina.spec.layout import blocks_at
from rllib_ina.spec.team import Role, Team
from rllib_ina.train.trainer import Trainer
from rllib_ina.transfer.inheritance import inherit
from toys import (
    PLAIN,
    random_rows,
    random_transitions,
    replace,
    seen_by,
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
    rows = random_transitions(large, random)
    for old, new, was, role in zip(small_rows, rows, small.roles, large.roles, strict=True):
        agents = len(was.agents)
        if masked:
            new["obs"][:], new["present"][:, agents:] = 0, 0
        new["action"][:, :agents] = old["action"]
        starts = [np.cumsum([0, *(b.width for b in r.blocks)]) for r in (was, role)]
        for block, a, b in zip(was.blocks, *starts, strict=False):
            new["obs"][:, :agents, b : b + block.width] = old["obs"][..., a : a + block.width]
    return rows


def outputs(trainer, rows, kind):
    sights, actions = seen_by(trainer, rows)
    found = []
    for nets, sight in zip(trainer.nets, sights, strict=True):
        policy, critic = nets["policy"], nets["critic"]
        found.append(policy.network(getattr(policy, kind), sight))
        found.append(critic.to_returns(critic.network(getattr(critic, kind), sights, actions)))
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
    settings = replace(
        PLAIN,
        networks=networks,
        sharing=sharing,
        critic=critic,
        normalize=normed,
        fcnet_use_layernorm=normed,
    )
    small, large = (team_of(n, shapes, action_space) for n in (size, size + more))
    old, new, back = (
        Trainer(team, settings, seed=seed) for seed, team in enumerate([small, large, small])
    )
    random = np.random.default_rng(0)
    rows = random_transitions(small, random)
    old.store(rows)
    old.progress.owed = 3
    old.learn()

    inherit(new, old, {})
    inherit(back, new, {})

    assert len(new.replay) == 0
    grown_rows = embed(rows, small, large, random, masked=networks == "pooled")
    for kind in ("online", "target"):
        for before, after in zip(
            outputs(old, rows, kind), outputs(new, grown_rows, kind), strict=True
        ):
            torch.testing.assert_close(after[: len(before)], before, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(
        back.get_state()["tensors"]["nets"], old.get_state()["tensors"]["nets"]
    )


@given(shapes=blocks, action_space=action_spaces, amount=st.sampled_from([0.0, 0.5, 100.0]))
def test_actions_are_always_in_the_space(shapes, action_space, amount):
    team, random = team_of(2, shapes, action_space), np.random.default_rng(0)
    policy = Trainer(team, PLAIN).policies[0]
    for tensor in policy.tensors.values():
        tensor.mul_(100)
    seen = {"obs": random_transitions(team, random)[0]["obs"]}
    for exploration in (None, Exploration(amount, random)):
        for action in policy.role.actions.to_env(policy.act(seen, exploration))[:, 0]:
            assert action_space.contains(action)


@pytest.mark.parametrize("rule", ["actor_critic", "q_learning"])
def test_a_clone_copies_the_best_agent_and_then_learns_alone(rule):
    source, settings = signal_factory(rule == "q_learning"), {"rule": rule, "newcomers": "clone"}
    old, new = trainer_for(source, 3, **settings), trainer_for(source, 4, **settings)
    old.store(random_rows(source, 3))
    old.learn()
    inherit(new, old, {"agent_0": 1.0, "agent_1": 5.0, "agent_2": -2.0})
    tensors = new.nets[0]["policy"].tensors
    assert all(torch.equal(x[3], x[1]) for x in tensors.values())
    assert not torch.equal(tensors["online"][3], tensors["online"][0])
    new.store(random_rows(source, 4))
    new.learn()
    assert not torch.equal(tensors["online"][3], tensors["online"][1])


def test_a_random_student_starts_adam_afresh_and_teachers_carry_on():
    source = signal_factory()
    old, new = trainer_for(source, 2), trainer_for(source, 3)
    old.store(random_rows(source, 2))
    old.learn()
    inherit(new, old, {})
    before, after = (trainer.nets[0]["critic"].tensors for trainer in (old, new))
    assert after["age"].flatten().tolist() == [4, 4, 0]
    for moment in ("first_moment", "second_moment"):
        torch.testing.assert_close(after[moment][:2].abs().sum(1), before[moment].abs().sum(1))
        assert not after[moment][2].any()


def test_critics_learn_alone_during_the_warmup():
    source = signal_factory()
    new = trainer_for(source, 3, critic_warmup=4)
    inherit(new, trainer_for(source, 2), {})
    for expected in (0, 4):
        new.store(random_rows(source, 3))
        new.learn()
        assert new.nets[0]["policy"].tensors["age"].max() == expected
    assert new.nets[0]["critic"].tensors["age"].max() == 8


def test_an_early_growth_does_not_rescale_what_the_team_sees():
    source = signal_factory()
    old, new = (trainer_for(source, size, normalize=True) for size in (2, 3))
    old.store(random_rows(source, 2))
    inherit(new, old, {})
    standard = new.policies[0].tensors["standard"].clone()
    new.store(random_rows(source, 3, seed=1))
    varied = standard[1] > 0
    assert varied.any()
    assert torch.equal(new.policies[0].tensors["standard"][:, varied], standard[:, varied])


def test_agents_are_matched_by_id_not_by_position():
    space = Box(-1, 1, (2,))
    parts = blocks_at(lambda n: {"self": 2}, 2)
    old, new = (
        Trainer(Team(len(ids), ids, (Role("agent", ids, space, space, parts),)), PLAIN)
        for ids in [("b", "c"), ("c", "a", "b")]
    )
    inherit(new, old, {})
    rows = random_transitions(new.team, np.random.default_rng(0))
    old_rows = [{name: x[:, [2, 0]] for name, x in rows[0].items()}]
    for before, after in zip(
        outputs(old, old_rows, "online"), outputs(new, rows, "online"), strict=True
    ):
        torch.testing.assert_close(after[[2, 0]], before)
