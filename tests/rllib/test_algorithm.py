"""Growth, results and RLlib's conventions, with local runners."""

import gc
import math
import weakref

import numpy as np
import pytest
import torch
from ray.rllib.algorithms import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_ina import (
    AdviceReplayBuffer,
    DyMACLConfig,
    GrowthCallback,
    MADDPGConfig,
    MADDPGINAConfig,
    MAPPOConfig,
    Stage,
    TeamDQNConfig,
    load_team,
)
from toys import (
    RULES,
    Everything,
    Signal,
    assert_same,
    everything_layout,
    layout,
    quick,
    score_of,
    train,
    weights_of,
)

CONFIGS = [MADDPGConfig, MADDPGINAConfig, DyMACLConfig, TeamDQNConfig, MAPPOConfig]


def rule_of(config):
    return config.RULE.NAME


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("kind", CONFIGS)
def test_every_algorithm_learns_grows_and_restores(build, kind, paper, tmp_path):
    config = quick(rule=rule_of(kind), config=kind().paper() if paper else kind())
    if kind is MAPPOConfig and paper:  # it makes 10 passes over each tiny batch
        config.training(lr=3e-3)
    algorithm = build(config.growth(schedule=[Stage(size=3, at_env_steps=960)]))
    assert train(algorithm, 10)["team"]["size"] == 2  # the result describes the old team
    assert algorithm.agent_ids == ["agent_0", "agent_1", "agent_2"]
    assert len(algorithm.local_replay_buffer) == 0
    result = train(algorithm, 8)
    trained = result["num_env_steps_sampled_lifetime"] - result["team"]["judging_steps"]
    assert (
        result["team"]["size"] == 3
        and trained <= 18 * 96 <= result["num_env_steps_sampled_lifetime"]
    )
    assert (result["team"]["judging_steps"] == 0) == paper
    assert score_of(algorithm).min() > 4

    path = algorithm.save_to_path(tmp_path)
    restored, observations = Algorithm.from_checkpoint(path), Signal(3).reset(seed=1)[0]
    actions = algorithm.trained_team().act(observations)
    np.testing.assert_equal(restored.trained_team().act(observations), actions)
    np.testing.assert_equal(load_team(path).act(observations), actions)
    assert load_team(path).env_steps == result["num_env_steps_sampled_lifetime"]
    restored.stop()


def test_the_result_has_rllibs_keys(build):
    algorithm = build(quick(sharing="none", evaluation_interval=2, evaluation_duration=7))
    result = train(algorithm, 2)
    runners, evaluation = result["env_runners"], result["evaluation"]["env_runners"]
    assert runners["episode_len_mean"] == evaluation["episode_len_mean"] == 5
    assert (runners["num_env_steps_sampled"], evaluation["num_episodes"]) == (96, 7)
    for figures in (runners, evaluation):
        total = sum(figures["agent_episode_returns_mean"].values())
        assert figures["episode_return_mean"] == pytest.approx(total)
    assert (
        result["learners"]["__all_modules__"]["num_env_steps_trained_lifetime"] == (192 - 48) * 16
    )
    for name in ("total_loss", "qf_loss", "qf_mean", "td_error_mean"):
        assert math.isfinite(result["learners"]["agent_1"][name])


@pytest.mark.parametrize("interval", [None, 100])
def test_evaluation_follows_growth_and_leaves_training_alone(build, interval):
    watched, plain = (build(quick(evaluation_interval=interval)) for _ in range(2))
    for algorithm in (watched, plain):
        train(algorithm, 6)
        algorithm.add_agents(2)
        algorithm.train()
    returns = watched.evaluate()["env_runners"]["agent_episode_returns_mean"]
    assert len(returns) == 4 and min(returns.values()) > 4.5  # noise would cost about 1
    watched.train(), plain.train()
    assert_same(weights_of(watched), weights_of(plain))


def test_a_stage_can_end_at_a_return(build):
    config = quick(metrics_num_episodes_for_smoothing=20)
    algorithm = build(config.growth(schedule=[Stage(3, at_return=3.0), Stage(4, at_return=6.0)]))
    results = [algorithm.train()["team"] for _ in range(10)]
    first = next(i for i, team in enumerate(results) if team["return_per_agent"] >= 3)
    assert [team["size"] for team in results] == [2] * (first + 1) + [3] * (9 - first)


def test_a_team_shrinks_by_schedule_and_by_hand(build):
    algorithm = build(quick(size=4, sharing="none").growth(schedule=[Stage(3, 768)]))
    train(algorithm, 8)
    algorithm.remove_agents(1)
    assert algorithm.agent_ids == ["agent_0", "agent_1"]
    assert score_of(algorithm).min() > 4
    with pytest.raises(ValueError, match="1 or more"):
        algorithm.remove_agents(2)


def test_growing_by_hand_past_a_stage_does_not_shrink_back(build):
    algorithm = build(quick().growth(schedule=[Stage(3, 96), Stage(6, 192)]))
    algorithm.add_agents(2)
    assert [algorithm.train()["team"]["size"] for _ in range(3)] == [4, 4, 6]


@pytest.mark.parametrize("fails_at", [1, 2], ids=["probing", "rebuilding"])
def test_a_failed_growth_leaves_the_team_as_it_was(build, fails_at, tmp_path, monkeypatch):
    class Cramped(Signal):
        def step(self, actions):
            if len(actions) > 2 and fails_at == 1 and (tmp_path / "cramped").exists():
                raise RuntimeError("no room")
            return super().step(actions)

    def no_room(*args):
        raise RuntimeError("no room")

    algorithm, twin = build(quick(Cramped).growth(schedule=[Stage(3, 96)])), build(quick())
    (tmp_path / "cramped").touch()
    monkeypatch.setattr("rllib_ina.train.trainer.Trainer.inherit", no_room)
    with pytest.raises(RuntimeError, match="no room"):
        algorithm.train()
    assert algorithm.train()["team"]["size"] == 2
    train(twin, 2)
    assert_same(weights_of(algorithm), weights_of(twin))
    assert load_team(algorithm.save_to_path(tmp_path / "saved")).agent_ids == ["agent_0", "agent_1"]


def test_the_users_callbacks_stay_and_hear_everything(build):
    heard = []

    class Mine(RLlibCallback):
        sizes = ()

        def on_algorithm_init(self, **kwargs):
            heard.append("init")

        def on_train_result(self, *, algorithm, **kwargs):
            self.sizes += (len(algorithm.agent_ids),)

        def on_episode_end(self, *, episode, metrics_logger, **kwargs):
            heard.append(episode.get_return())
            metrics_logger.log_value("mine", len(episode), reduce="mean")

    algorithm = build(quick().growth(schedule=[Stage(3, 96)]).callbacks(Mine))
    first = algorithm.train()
    assert np.mean(heard[1:]) == pytest.approx(first["env_runners"]["episode_return_mean"])
    assert algorithm.train()["env_runners"]["mine"] == 5
    assert [type(callback) for callback in algorithm.callbacks] == [Mine, GrowthCallback]
    assert (algorithm.callbacks[0].sizes, heard.count("init")) == ((2, 3), 1)


@pytest.mark.parametrize("rule", RULES)
def test_frozen_agents_do_not_change(build, rule):
    algorithm = build(quick(rule=rule, sharing="none").multi_agent(policies_to_train=["agent_1"]))
    algorithm.train()
    before = algorithm.get_weights()
    train(algorithm, 2)
    after = algorithm.get_weights()
    np.testing.assert_equal(after["agent_0"], before["agent_0"])
    assert (after["agent_1"]["online"] != before["agent_1"]["online"]).any()


@pytest.mark.parametrize("rule", RULES)
def test_a_copied_policy_acts_everywhere_at_once(build, rule):
    config = quick(rule=rule, sharing="none", newcomers="random", evaluation_interval=100)
    algorithm = build(config)
    train(algorithm, 8)
    algorithm.add_agents(1)
    assert score_of(algorithm)[2] < 3
    algorithm.set_weights({"agent_2": algorithm.get_weights()["agent_0"]})
    for runner in (algorithm.env_runner, algorithm.eval_env_runner):
        assert torch.equal(runner.module["agent_2"].average, runner.module["agent_0"].average)
    assert score_of(algorithm)[2] > 4


def test_a_users_replay_buffer_is_used(build):
    class Counting(AdviceReplayBuffer):
        batches = 0

        def sample(self, count, generator):
            self.batches += 1
            return super().sample(count, generator)

    algorithm = build(quick().training(replay_buffer_config={"type": Counting}))
    algorithm.train()
    assert algorithm.local_replay_buffer.batches == (96 - 48) // 2


@pytest.mark.parametrize("sharing", ["policy", "none"])
def test_pooled_networks_play_a_size_that_never_trained(build, sharing, tmp_path):
    algorithm = build(quick(size=3, sharing=sharing))
    train(algorithm, 8)
    team = load_team(algorithm.save_to_path(tmp_path))
    for size in (2, 9):
        envs = [Signal(size), Signal(size)]
        actions = team.act([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])
        assert all(min(env.step(a)[1].values()) > 0.7 for env, a in zip(envs, actions, strict=True))
    with pytest.raises(ValueError, match="fits no team size"):
        team.act({"agent_0": np.zeros(7)})


def test_dense_networks_say_that_they_cannot(build):
    with pytest.raises(ValueError, match='networks="pooled"'):
        build(quick(networks="dense")).trained_team().act(Signal(3).reset()[0])


def test_a_size_key_can_be_a_function(build):
    config = quick().team(
        size=1,
        size_key=lambda pairs: {"n_agents": 2 * pairs},
        layout=lambda pairs: layout(2 * pairs),
    )
    algorithm = build(config)
    algorithm.add_agents(1)
    team = algorithm.train()["team"]
    assert (team["size"], team["num_agents"]) == (2, 4)


class Mortal(Signal):
    def dies(self, agent):
        return self.time >= self.length


@pytest.mark.parametrize(
    ("env", "length", "given", "gamma", "n_step"),
    [
        (Signal, 50, None, 0.92, 4),  # a time limit
        (Mortal, 10, None, 0.92, 4),
        (Mortal, 50, None, 0.96, 6),
        (Mortal, 250, None, 0.99, 11),
        (Mortal, 50, 0.5, 0.5, 4),
    ],
)
def test_the_default_horizon_stretches_to_see_a_termination_coming(
    build, env, length, given, gamma, n_step
):
    config = quick(env, env_config={"length": length}, gamma=given, training_intensity=0.01)
    config.env_runners(num_envs_per_env_runner=1, rollout_fragment_length=length)
    algorithm = build(config)
    algorithm.train()
    algorithm.add_agents(1)
    result = algorithm.train()["env_runners"]
    assert (result["gamma"], result["n_step"]) == (pytest.approx(gamma), n_step)
    discount = algorithm.local_replay_buffer.get_state()["columns"][0]["discount"]
    assert discount[0, 0, 0] == pytest.approx(gamma**n_step, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "sharing"), [("maddpg", "none"), ("dqn", "policy"), ("ppo", "none")]
)
def test_a_compiled_runner_acts_as_an_eager_one_while_it_learns(build, rule, sharing):
    actions = []
    for compiled in (False, True):
        config = quick(Everything, rule, layout=everything_layout, sharing=sharing)
        algorithm = build(config.framework(torch_compile_worker=compiled))
        algorithm.train()
        assert algorithm.learner_group._learner.trainer.progress.updates
        assert (algorithm.env_runner._compiled is not None) == compiled
        actions.append(algorithm.env_runner.get_state("episodes")["episodes"]["history"])
    np.testing.assert_allclose(*actions, atol=1e-3)


def test_growth_frees_the_old_replay_at_once(build):
    algorithm = build(quick())
    algorithm.train()
    storage = weakref.ref(algorithm.local_replay_buffer.storage["float32"])
    gc.disable()
    try:
        algorithm.add_agents(1)
        assert storage() is None
    finally:
        gc.enable()
