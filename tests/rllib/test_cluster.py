"""Real Ray processes, on several nodes on loopback."""

import subprocess
import sys

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster

from rllib_ina import DyMACLConfig, MADDPGConfig, Stage, load_team
from toys import Signal, assert_same, quick, score_of, tensors_of, train

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def cluster():
    ray.shutdown()
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 4, "include_dashboard": False}
    )
    ray.init(address=cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def assert_current(algorithm, size, runners):
    """Every runner, local and remote, has this team and the learner's weights."""
    states = algorithm.env_runner_group.foreach_env_runner(
        lambda r: (r.team.size, r.module.get_state())
    )
    np.testing.assert_equal(states, [(size, algorithm.get_weights())] * (runners + 1))


def train_until_restored(algorithm, runners):
    for _ in range(300):
        if algorithm.train()["fault_tolerance"]["num_healthy_workers"] == runners:
            return
    raise AssertionError("the runner never came back")


def kill_runner(algorithm):
    ray.kill(algorithm.env_runner_group._worker_manager.actors()[1], no_restart=False)


@pytest.mark.parametrize("rule", ["maddpg", "ppo"])
def test_a_runner_killed_before_and_after_growth(build, rule, tmp_path):
    algorithm = build(quick(rule=rule, num_env_runners=2))
    for size in (2, 3):
        if size == 3:
            algorithm.add_agents(1)
            assert_current(algorithm, 3, 2)
        train(algorithm, 4)
        kill_runner(algorithm)
        algorithm.train()
        train_until_restored(algorithm, 2)
        assert_current(algorithm, size, 2)
    assert score_of(algorithm).min() > 4
    path = algorithm.save_to_path(tmp_path)
    algorithm.stop()

    smaller = build(quick(rule=rule, num_env_runners=1))
    smaller.restore_from_path(path)
    assert_current(smaller, 3, 1)


def test_a_lost_node(build, cluster):
    node = cluster.add_node(num_cpus=1, resources={"simulator": 1})
    config = quick(rule="dqn", num_env_runners=1, custom_resources_per_env_runner={"simulator": 1})
    algorithm = build(config.growth(schedule=[Stage(3, 96)]))
    train(algorithm, 2)
    cluster.remove_node(node)
    cluster.add_node(num_cpus=1, resources={"simulator": 1})
    algorithm.train()
    train_until_restored(algorithm, 1)
    assert_current(algorithm, 3, 1)


def test_an_error_on_a_remote_runner_shows_its_own_traceback(build):
    class Faulty(Signal):
        def reward(self, agent, actions):
            return 1 / (4 - self.time)

    algorithm = build(quick(Faulty, config=MADDPGConfig(), num_env_runners=1))
    with pytest.raises(RuntimeError, match=r"(?s)in reward.*ZeroDivisionError"):
        algorithm.train()


@pytest.mark.parametrize(("rule", "compiled"), [("dqn", True), ("ppo", False)])
def test_two_learners_hold_the_same_weights(build, rule, compiled):
    algorithm = build(quick(rule=rule, num_learners=2, torch_compile_learner=compiled))

    def assert_alike():
        states = algorithm.learner_group.foreach_learner(lambda own: tensors_of(own.trainer))
        assert_same(*(state.get() for state in states))

    result = train(algorithm, 6)
    assert_alike()
    trained = result["learners"]["__all_modules__"]["num_env_steps_trained_lifetime"]
    assert trained == (4 * 576 if rule == "ppo" else 2 * 16 * 528)
    if not compiled:
        algorithm.add_agents(1)
        assert_alike()
        train(algorithm, 2)
        assert_alike()
    assert score_of(algorithm).min() > 4


def test_remote_evaluation_beside_training_follows_growth(build):
    config = quick(config=DyMACLConfig()).growth(schedule=[Stage(3, 672)])
    config.evaluation(
        evaluation_interval=1,
        evaluation_num_env_runners=2,
        evaluation_parallel_to_training=True,
        evaluation_duration=5,
    )
    evaluation = train(build(config), 8)["evaluation"]["env_runners"]
    assert (evaluation["num_episodes"], len(evaluation["agent_episode_returns_mean"])) == (5, 3)
    assert evaluation["return_per_agent"] > 4


def test_the_command_line_joins_a_cluster(cluster, tmp_path):
    command = "-m rllib_ina.cli.main train ina/pursuit-v0 --steps 400 --episodes 5 --runners 1"
    only_there = "custom_resources_per_env_runner={'simulator': 1}"
    cluster.add_node(num_cpus=1, resources={"simulator": 1})
    flags = [
        "--algo",
        "team-dqn",
        "--address",
        cluster.address,
        "--set",
        only_there,
        "--out",
        tmp_path,
    ]
    subprocess.run([sys.executable, *command.split(), *flags], check=True, timeout=300)
    assert load_team(tmp_path / "team_4").env_steps == 400


def test_an_error_on_an_evaluation_runner_is_raised(build, tmp_path):
    class Faulty(Signal):
        def reset(self, seed=None, options=None):
            assert not ((tmp_path / "break").exists() and seed >= 2**30), "out of order"
            return super().reset(seed)

    algorithm = build(quick(Faulty, evaluation_interval=1, evaluation_num_env_runners=1))
    assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 10
    (tmp_path / "break").touch()
    with pytest.raises(RuntimeError, match="out of order"):
        algorithm.train()


def test_a_timeout_under_a_rollouts_time_is_named_and_the_rollout_still_counts(build):
    config = quick(env_config={"wait": 0.05}, num_env_runners=1, sample_timeout_s=0.1)
    algorithm = build(config.reporting(min_sample_timesteps_per_iteration=24))
    with pytest.raises(ValueError, match=r"sample_timeout_s=0\.1"):
        algorithm.train()
    vars(algorithm.config)["sample_timeout_s"] = None
    assert algorithm.train()["num_env_steps_sampled_lifetime"] == 24


def test_remote_mappo_resumes_with_the_rollout_that_it_had_not_learned_from(build, tmp_path):
    algorithm = build(quick(rule="ppo", num_env_runners=1, rollout_fragment_length="auto"))
    algorithm.train()
    local = build(quick(rule="ppo"))
    local.restore_from_path(algorithm.save_to_path(tmp_path))
    assert len(local.local_replay_buffer) == 48
