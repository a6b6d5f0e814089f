"""Simulators that are single in a process, hold a port, start slowly or crash."""

import os
import random
import threading
from pkgutil import resolve_name
from typing import ClassVar

import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.env_context import EnvContext
from ray.tune import register_env

from rllib_ina import InputError, growable
from rllib_ina.cli.main import main
from rllib_ina.env import probe as probing
from rllib_ina.env.copies import Copy
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.probe import probe
from simulators import Singleton
from toys import Signal, assert_same, layout, quick, score_of, train, weights_of


class Unseeded(Signal):
    def reset(self, seed=None, options=None):
        return super().reset(int.from_bytes(os.urandom(4)))


class SeedsTheProcess(Signal):
    def reset(self, seed=None, options=None):
        random.seed(seed)
        return super().reset(seed)

    def observe(self, agent):
        return super().observe(agent) + random.random()


def test_the_probe_tells_kinds_of_simulator_apart():
    assert probe(EnvFactory(Signal), 2) == (True, False, False)
    assert probe(EnvFactory(SeedsTheProcess), 2) == (True, False, False)
    assert probe(EnvFactory(Unseeded), 2) == (False, False, False)
    assert probe(EnvFactory(Singleton), 2).interferes


@pytest.mark.slow
def test_a_simulator_that_is_single_in_its_process_trains_evaluates_and_grows(build):
    algorithm = build(quick(Singleton, "dqn", num_envs_per_env_runner=2))
    train(algorithm, 3)
    algorithm.add_agents(1)
    assert train(algorithm, 2)["env_runners"]["episode_len_mean"] == 5
    assert algorithm.evaluate()["env_runners"]["return_per_agent"] == 5
    algorithm.env_runner.env.length = 7
    assert algorithm.evaluate()["env_runners"]["episode_len_mean"] == 7


def test_a_copy_in_its_own_process_plays_as_one_here_does_and_brings_its_errors_back():
    here, there = (Copy(EnvFactory(Signal, isolated=x), 2) for x in (False, True))
    np.testing.assert_equal(there.parallel.reset(seed=3), here.parallel.reset(seed=3))
    with pytest.raises(AssertionError) as error:
        there.parallel.step({})
    assert "toys.py" in error.value.__notes__[0]
    there.close()


def test_copies_that_clash_even_across_processes_are_refused(tmp_path):
    class OnePort(Signal):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            (tmp_path / "port").mkdir()

        def close(self):
            (tmp_path / "port").rmdir()

    with pytest.raises(InputError, match="derive that from its worker_index"):
        quick(OnePort).build_algo()


class Port(Signal):
    held: ClassVar[set] = set()
    made = 0

    def __init__(self, worker_index, vector_index, **arguments):
        super().__init__(**arguments)
        self.port, self.lock = (worker_index, vector_index), threading.Lock()  # cannot be pickled
        assert self.port not in self.held
        self.held.add(self.port)
        Port.made += 1

    def close(self):
        self.held.remove(self.port)


@pytest.mark.parametrize("stock", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_live_copies_never_share_indices(stock):
    def creator(context):
        assert isinstance(context, EnvContext)
        return resolve_name(f"{__name__}:Port")(
            context.worker_index, context.vector_index, **context
        )

    register_env("ports", creator)
    config = quick("ports", evaluation_interval=1)
    if stock:
        config = PPOConfig().environment("ports").evaluation(evaluation_interval=1)
        config.env_runners(num_env_runners=0, num_envs_per_env_runner=3)
        config.training(train_batch_size_per_learner=60, minibatch_size=30, num_epochs=1)
        config = growable(config, size=2, layout=layout)
    algorithm = config.build_algo()
    algorithm.train()
    algorithm.add_agents(1)
    algorithm.train()
    assert len(Port.held) > 3 and not any(algorithm.config._findings[1:])
    algorithm.stop()
    assert not Port.held


def test_a_run_makes_few_copies_of_a_slow_simulator(tmp_path, monkeypatch):
    monkeypatch.setattr(probing, "SLOW_START", 0)
    monkeypatch.setattr(Port, "made", 0)
    options = ["--team", "2,3", "--steps", "400", "--layout", "toys:layout", "--episodes", "9"]
    assert main(["train", f"{__name__}:Port", *options, "--out", str(tmp_path)]) == 0
    assert Port.made <= 15 and not Port.held  # 8 of them train


class Fragile(Signal):
    """One episode in four crashes at its third step, and leaves the copy broken."""

    broken = False

    def reset(self, seed=None, options=None):
        self.doomed = seed > 1 and np.random.default_rng().random() < 0.25 and seed < 2**30
        assert not self.broken
        return super().reset(seed)

    def step(self, actions):
        self.broken = self.doomed and self.time == 2
        if self.broken:
            raise ConnectionError("the simulator has gone")
        observations, rewards, *rest = super().step(actions)
        return observations, {a: x + 10 for a, x in rewards.items()}, *rest


def test_a_copy_that_crashes_is_made_again_where_that_is_asked_for(build):
    algorithm = build(quick(Fragile, "dqn", restart_failed_sub_environments=True))
    assert train(algorithm, 6)["env_runners"]["episode_len_min"] == 5
    [stored] = algorithm.local_replay_buffer.get_state()["columns"]
    assert not stored["alive"].all() and set(stored["reward"][stored["alive"] > 0]) == {9, 11}
    assert score_of(algorithm).min() == 55
    with pytest.raises(ConnectionError):
        train(build(quick(Fragile, "dqn")), 6)


def test_a_copy_that_always_crashes_is_given_up(build):
    algorithm = build(quick(restart_failed_sub_environments=True))
    algorithm.env_runner.env.step = None
    with pytest.raises(TypeError):
        train(algorithm, 2)


@pytest.mark.parametrize("way", ["attribute", "method", "vector", "config"])
def test_a_change_to_live_environments_reaches_every_copy(build, way):
    class Adjustable(Signal):
        def set_length(self, length):
            self.length = length

    def change(runner):
        if way == "attribute":
            runner.env.length = 3
        elif way == "method":
            runner.env.unwrapped.set_length(3)
        elif way == "vector":
            [env.unwrapped.set_length(3) for env in runner.env.unwrapped.envs]
        else:
            runner.config.environment(env_config={"length": 3})
            runner.make_env()

    algorithm = build(quick(Adjustable, metrics_num_episodes_for_smoothing=16))
    algorithm.train()
    algorithm.evaluate()
    algorithm.env_runner_group.foreach_env_runner(change)
    assert algorithm.train()["env_runners"]["episode_len_max"] == 3
    assert algorithm.evaluate()["env_runners"]["episode_len_max"] == 3


def test_reading_live_environments_changes_no_training(build):
    watched, plain = build(quick()), build(quick())
    for _ in range(2):
        assert watched.env_runner.env.length == 5
        watched.train(), plain.train()
    assert_same(weights_of(watched), weights_of(plain))


def wrong_order(size):
    return {"others": (size - 1, 2), "self": 2}


def test_check_says_what_it_found_and_assumed(capsys):
    def check(env, layout="toys:layout"):
        status = main(["check", env, "--team", "2,4", "--layout", layout])
        return status, "".join(capsys.readouterr())

    status, text = check("toys:Signal")
    assert status == 0 and "Found" not in text and "the set 'others' means nothing" in text
    assert "copies in one process interfere" in check("simulators:Singleton")[1]
    assert "a seed does not repeat" in check(f"{__name__}:Unseeded")[1]
    status, text = check("toys:Signal", f"{__name__}:wrong_order")
    assert status == 2 and "fit self, others" in text
