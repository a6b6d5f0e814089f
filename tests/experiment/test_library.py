"""Experiments from Python."""

import pytest

from rllib_ina import MADDPGINAConfig
from rllib_ina.experiment import Listener, Plan, evaluate, train, write_report
from toys import Signal, layout, quick


class Notes(Listener):
    def __init__(self):
        self.steps = []

    def advance(self, done, total, size=None, recent_return=None):
        self.steps.append((done, total, size))


@pytest.fixture
def config():
    return (
        MADDPGINAConfig()
        .environment(Signal)
        .team(layout=layout)
        .env_runners(num_envs_per_env_runner=2, rollout_fragment_length=4)
        .reporting(min_sample_timesteps_per_iteration=24)
    )


def test_a_plan_trains_scores_and_compares(config, tmp_path):
    plan, notes = Plan(config, [2, 3], [36, 28], episodes=4), Notes()
    grown = train(plan, tmp_path / "grown", listener=notes)
    # Fragments have 8 steps, so the first stage ends at 40, and the run still at 64.
    assert notes.steps == [(0, 64, 2), (24, 64, 2), (40, 64, 2), (40, 64, 3), (64, 64, 3)]
    assert (grown.read_record().bounds, grown.read_record().method) == ([0, 40, 64], "maddpg-ina")
    assert (config.team_size, config.seed) == (None, None)

    again = evaluate(grown, env=Signal, episodes=4)
    assert again["return_per_agent"] == grown.final_scores()[3]["return_per_agent"]

    scratch = train(plan.from_scratch(), tmp_path / "scratch")
    assert (scratch.read_record().sizes, scratch.read_record().ends) == ([3], [64])
    report = write_report([grown, scratch], tmp_path / "report")
    assert report.answers[0].startswith("Too few seeds") and report.page.exists()


def test_default_steps_are_shorter_for_a_team_that_has_trained(config):
    config.environment("ina/box_pushing-v0")
    assert Plan(config, [2, 4]).stage_steps() == [400_000, 120_000]
    assert Plan(config, [6], start="earlier").stage_steps() == [120_000]


def test_mappo_gets_more_steps_from_scratch_and_as_many_after_a_growth():
    from rllib_ina import MAPPOConfig

    plan = Plan(MAPPOConfig().environment("ina/box_pushing-v0"), sizes=[2, 4])
    assert (plan.stage_steps(), plan.stage_steps(grown=True)) == ([600_000, 120_000], [120_000] * 2)


@pytest.mark.parametrize(
    ("length", "steps"),
    [(5, [200_000, 200_000]), (50, [600_000, 200_000]), (float("inf"), [2_000_000, 500_000])],
)
def test_the_default_budget_follows_the_length_of_episodes(length, steps):
    assert Plan(quick(env_config={"length": length}), [2, 3]).stage_steps() == steps
