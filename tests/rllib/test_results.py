"""What results and evaluations report."""

import numpy as np
import pytest

from rllib_ina import MAPPOConfig, TeamDQNConfig
from rllib_ina.env.baselines import random_play
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.score import score
from toys import RULES, Signal, quick, score_of, train, trainer_of


class Attendance(Signal):
    """agent_0 pays 1 a step. agent_1 pays 2, and comes to half the episodes; the rest never do."""

    def joining(self):
        return [] if self.time else self.possible_agents[: self.random.integers(1, 3)]

    def reward(self, agent, actions):
        return 1.0 + (agent == "agent_1")


@pytest.mark.parametrize("rule", RULES)
def test_means_are_over_the_agents_that_played(build, rule):
    algorithm = build(quick(Attendance, rule, size=3, sharing="none", evaluation_interval=1))
    result = algorithm.train()
    assert result["team"]["return_per_agent"] == 7.5
    for figures in (result["env_runners"], result["evaluation"]["env_runners"]):
        assert figures["agent_episode_returns_mean"] == {"agent_0": 5, "agent_1": 10}
        assert figures["module_episode_returns_mean"] == {"agent_0": 5, "agent_1": 10}
        assert 5 < figures["return_per_agent"] < 7.5
    best = algorithm.get_weights()["agent_1"]["average"]
    algorithm.add_agents(1)
    np.testing.assert_equal(algorithm.get_weights()["agent_3"]["average"], best)


def test_rllibs_usual_keys_are_there(build):
    class Uneven(Signal):
        def reset(self, seed=None, options=None):
            self.length = 3 + (seed or 0) % 3
            return super().reset(seed)

    runners = train(build(quick(Uneven)), 2)["env_runners"]
    assert (runners["episode_len_min"], runners["episode_len_max"]) == (3, 5)
    assert runners["num_agent_steps_sampled"] == {"agent_0": 96, "agent_1": 96}
    assert runners["module_episode_returns_mean"] == {
        "agent": pytest.approx(runners["episode_return_mean"])  # the sum over its agents
    }


def test_every_seed_fits_32_signed_bits_and_scoring_has_its_own(build):
    seeds = []

    class Old(Signal):
        def reset(self, seed=None, options=None):
            seeds.append(int(np.int32(seed)))
            return super().reset(seed)

    algorithm = build(quick(Old, seed=2**32 - 1))
    algorithm.train()
    trained, seeds[:] = max(seeds), []
    algorithm.evaluate(), score_of(algorithm)
    assert min(seed for seed in seeds if seed) > trained


def test_an_episode_that_never_ends_is_capped_and_reported(build):
    config = quick(env_config={"length": 10**9}, eval_max_episode_steps=7)
    figures = build(config.evaluation(evaluation_duration=3)).evaluate()["env_runners"]
    assert (figures["episode_len_mean"], figures["capped_share"]) == (7, 1)


def test_scoring_a_large_team_keeps_few_envs(monkeypatch):
    factory, random = EnvFactory("ina/box_pushing-v0"), np.random.default_rng(0)
    team, sizes = describe(factory, 256), []

    def play(obs):
        sizes.append(obs[0]["obs"].size)
        return random_play(team, random)(obs)

    assert score(factory, 256, team, play, 20, max_episode_steps=1).size == 20
    assert max(sizes) <= 2**20


@pytest.mark.parametrize("override", [{"team_size": 5}, {"env_config": {"n_agents": 5}}])
@pytest.mark.parametrize("interval", [None, 100])
def test_evaluation_plays_the_size_that_it_is_given(build, override, interval):
    config = quick().evaluation(evaluation_interval=interval, evaluation_config=override)
    algorithm = build(config)
    train(algorithm, 6)
    algorithm.add_agents(1)
    returns = algorithm.evaluate()["env_runners"]["agent_episode_returns_mean"]
    assert len(returns) == 5 and min(returns.values()) > 4
    with pytest.raises(ValueError, match='networks="pooled"'):
        config.team(networks="dense").build_algo()


@pytest.mark.parametrize(("resets", "episodes"), [(True, [1, 1]), (False, [1, 2])])
def test_evaluation_by_steps_starts_afresh_unless_told_not_to(build, resets, episodes):
    config = quick(num_envs_per_env_runner=1).evaluation(
        evaluation_interval=1,
        evaluation_duration=8,
        evaluation_duration_unit="timesteps",
        evaluation_force_reset_envs_before_iteration=resets,
    )
    algorithm = build(config)
    assert [
        algorithm.train()["evaluation"]["env_runners"]["num_episodes"] for _ in "ab"
    ] == episodes


def test_modules_cannot_be_removed_by_hand(build):
    with pytest.raises(ValueError, match="use add_agents or resize"):
        build(quick(sharing="none")).remove_module("agent_1")


def test_a_return_longer_than_the_fragment_takes_effect(build):
    algorithm = build(quick(env_config={"length": 100}, n_step=20, training_intensity=0.01))
    algorithm.train()
    discount = trainer_of(algorithm).buffer.get_state()["columns"][0]["discount"]
    assert discount[0, 0, 0] == 0.5**20


@pytest.mark.parametrize(("kind", "iterations"), [(TeamDQNConfig, 20), (MAPPOConfig, 25)])
def test_the_defaults_learn_pursuit(build, kind, iterations):
    from rllib_ina.env.score import team_and_play

    algorithm = build(kind().environment("ina/pursuit-v0").team(size=4).debugging(seed=0))
    factory = EnvFactory("ina/pursuit-v0")

    def moves():
        return score(factory, 4, *team_and_play(algorithm.trained_team(), factory, 4), 200).lengths

    untrained = moves().mean()
    train(algorithm, iterations)
    assert moves().mean() < 5 < untrained / 2  # the optimum is 2.58
