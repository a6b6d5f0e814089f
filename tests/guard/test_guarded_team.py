"""The promise: whatever the learner does after a growth, the team that plays is no worse."""

import numpy as np
import pytest
import torch

from rllib_ina import load_team
from rllib_ina.env.sampler import SEEDS
from rllib_ina.rllib.matches import match_seeds
from rllib_ina.rules.rule import Progress
from toys import (
    RULES,
    Signal,
    assert_same,
    quick,
    score_of,
    signal_factory,
    train,
    trainer_for,
    trainer_of,
    weights_of,
)


def grown(build, rule, iterations=8, **settings):
    algorithm = build(quick(rule=rule, **settings))
    train(algorithm, iterations)
    algorithm.add_agents(1)
    return algorithm


def spoil(algorithm):
    """From now on the learner is paid for the opposite of the task."""
    trainer = trainer_of(algorithm)
    store = trainer.store

    def backwards(rollout):
        store(rollout._replace(columns=[x | {"reward": -x["reward"]} for x in rollout.columns]))

    trainer.store = backwards


@pytest.mark.parametrize("rule", RULES)
def test_a_learner_that_diverges_never_plays(build, rule, tmp_path):
    guarded, bare = (grown(build, rule, judging_share=x, advice_weight=0) for x in (0.15, 0))
    first, scores = score_of(guarded).mean(), []
    for algorithm in (guarded, bare):
        spoil(algorithm)
    train(bare, 12)
    for _ in range(4):
        result = train(guarded, 4)
        scores.append(score_of(guarded).mean())
    assert score_of(bare).mean() < 2 and first > 4
    assert min(scores) >= first - 0.1
    assert guarded.evaluate()["env_runners"]["return_per_agent"] > 4
    assert 0 < result["team"]["judging_steps"] <= 0.15 * result["num_env_steps_sampled_lifetime"]

    saved = load_team(guarded.save_to_path(tmp_path))
    action = saved.act({"agent_2": np.float32([1, 0, 1, 1, 1, 1])})["agent_2"]
    assert np.ravel(action)[0] > 0.5
    guarded.add_agents(1)
    assert score_of(guarded).mean() > 4


@pytest.mark.parametrize("rule", RULES)
def test_a_better_learner_takes_over_and_teaches(build, rule):
    algorithm = build(quick(rule=rule))
    algorithm.add_agents(1)
    before = score_of(algorithm).mean()
    algorithm.plan_stage(1000)
    train(algorithm, 11)
    assert before < 3 < score_of(algorithm).mean()
    trainer = trainer_of(algorithm)
    teacher = trainer.transfer.champion.models[0]["policy"].tensors["average"]
    assert torch.equal(teacher, trainer.playing[0].tensors["average"])


def test_a_learner_with_nan_weights_goes_back_at_once(build):
    algorithm = grown(build, "maddpg", iterations=2)
    trainer = trainer_of(algorithm)
    trainer.models[0]["critic"].tensors["first_moment"].fill_(torch.nan)
    train(algorithm, 2)
    assert all(x.isfinite().all() for m in trainer.models[0].values() for x in m.tensors.values())


@pytest.mark.parametrize("rule", RULES)
def test_a_run_resumes_exactly_between_matches(build, rule, tmp_path):
    whole = grown(build, rule, iterations=2)
    whole.plan_stage(1800)
    first = train(whole, 10)["team"]["judging_steps"]
    resumed = build(quick(rule=rule))
    resumed.restore_from_path(whole.save_to_path(tmp_path))
    results = [train(algorithm, 10)["team"] for algorithm in (whole, resumed)]
    assert results[0] == results[1] and results[0]["judging_steps"] > first > 0
    assert_same(weights_of(whole), weights_of(resumed))


def test_judged_steps_count_and_use_no_seed_of_a_score(build):
    steps = []

    class Counted(Signal):
        def step(self, actions):
            steps.append(1)
            return super().step(actions)

    algorithm = build(quick(Counted))
    algorithm.add_agents(1)
    steps.clear()
    result = train(algorithm, 12)
    assert result["num_env_steps_sampled_lifetime"] == len(steps)
    assert result["team"]["judging_steps"] > 0
    assert match_seeds(algorithm.config, 0).max() < SEEDS


@pytest.mark.parametrize(
    ("rule", "first", "after_growth", "last"), [("maddpg", 0.5, 0.3, 0.2), ("dqn", 1, 0.3, 0.05)]
)
def test_exploration_comes_back_in_each_stage(rule, first, after_growth, last):
    rule = trainer_for(signal_factory(rule == "dqn"), 2, rule=rule).rule
    plan = {"stage_length": 1000, "stage_end": 901_000, "has_inherited": True}
    assert rule.exploration(Progress(), 0) == first
    assert rule.exploration(Progress(env_steps=900_000, **plan), 0) == after_growth
    assert rule.exploration(Progress(env_steps=901_000, stage_steps=1000, **plan), 0) == last
