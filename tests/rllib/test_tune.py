import json
from pathlib import Path

import numpy as np
import pytest
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rllib_ina import MADDPGINA, Stage, load_team
from rllib_ina.algorithms import ALGORITHMS
from toys import Signal, quick

pytestmark = pytest.mark.slow
RETURN = "team/return_per_agent"


@pytest.fixture(scope="module", autouse=True)
def local_ray():
    ray.shutdown()
    ray.init(num_cpus=4, include_dashboard=False)
    yield
    ray.shutdown()


def run_config(folder, iterations, **settings):
    return tune.RunConfig(
        "run", str(folder), stop={"training_iteration": iterations}, verbose=0, **settings
    )


@pytest.mark.parametrize("entry", ALGORITHMS.values(), ids=ALGORITHMS)
def test_each_algorithm_runs_by_name_and_logs_its_newcomers(entry, tmp_path):
    name, config = entry.tune_name, entry.config()
    config = quick(rule=config.RULE.NAME, config=config).growth(schedule=[Stage(3, 96)])
    (result,) = tune.Tuner(name, param_space=config, run_config=run_config(tmp_path, 2)).fit()
    lines = Path(result.path, "result.json").read_text().splitlines()
    logged = [json.loads(line)["env_runners"]["agent_episode_returns_mean"] for line in lines]
    assert [len(returns) for returns in logged] == [2, 3]
    tags = EventAccumulator(result.path).Reload().Tags()["scalars"]
    assert "ray/tune/env_runners/agent_episode_returns_mean/agent_2" in tags
    assert len(load_team(result.checkpoint.path).agent_ids) == 3


def test_asha_searches_over_beta_and_the_schedule(tmp_path):
    config = quick(advice_half_life=None).growth(
        advice_weight=tune.uniform(0.5, 2), schedule=[Stage(tune.grid_search([3, 4]), 96)]
    )
    scheduler = ASHAScheduler(metric=RETURN, mode="max", max_t=3, grace_period=2)
    tuner = tune.Tuner(
        MADDPGINA,
        param_space=config,
        tune_config=tune.TuneConfig(scheduler=scheduler),
        run_config=run_config(tmp_path, 3),
    )
    results = tuner.fit()
    assert sorted(result.metrics["team"]["size"] for result in results) == [3, 4]
    for result in results:
        beta = result.metrics["learners"]["__all_modules__"]["advice_weight"]
        assert beta == pytest.approx(result.config["advice_weight"])


def test_a_failed_experiment_restores_across_a_growth(tmp_path):
    def fail_once(*, result, **kwargs):
        if result["training_iteration"] == 4 and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise RuntimeError("power cut")

    config = quick().growth(schedule=[Stage(3, 192), Stage(4, 480)])
    whole = config.build_algo()
    every_iteration = tune.CheckpointConfig(checkpoint_frequency=1)
    config.callbacks(on_train_result=fail_once)
    assert (
        tune.Tuner(
            MADDPGINA,
            param_space=config,
            run_config=run_config(tmp_path, 6, checkpoint_config=every_iteration),
        )
        .fit()
        .errors
    )
    (result,) = tune.Tuner.restore(str(tmp_path / "run"), MADDPGINA, resume_errored=True).fit()
    for _ in range(6):
        whole.train()
    observations = Signal(4).reset(seed=0)[0]
    np.testing.assert_equal(
        load_team(result.checkpoint.path).act(observations), whole.trained_team().act(observations)
    )
    whole.stop()


def test_a_pbt_trial_takes_over_a_larger_team(tmp_path):
    config = quick().growth(schedule=tune.grid_search([[Stage(4, 96)], [Stage(3, 10**6)]]))
    scheduler = PopulationBasedTraining(
        "training_iteration",
        metric="team/size",
        mode="max",
        perturbation_interval=2,
        quantile_fraction=0.5,
        custom_explore_fn=lambda config: config | {"growth_schedule": [Stage(3, 300)], "tau": 0.2},
        synch=True,
    )
    tuner = tune.Tuner(
        MADDPGINA,
        param_space=config,
        tune_config=tune.TuneConfig(scheduler=scheduler),
        run_config=run_config(tmp_path, 5),
    )
    results = tuner.fit()
    assert [result.metrics["team"]["size"] for result in results] == [4, 4]
    assert 0.2 in [result.config["tau"] for result in results]


def test_resource_requests_cover_runners_learners_and_evaluation():
    config = quick(
        num_env_runners=3, num_learners=2, num_gpus_per_learner=1, num_cpus_per_env_runner=2
    )
    config.evaluation(evaluation_interval=1, evaluation_num_env_runners=1)
    request = MADDPGINA.default_resource_request(config.to_dict()).required_resources
    assert request == {"CPU": 1 + 3 * 2 + 2, "GPU": 2}


@pytest.mark.parametrize("rule", ["maddpg", "ppo"])
def test_each_checkpoint_holds_the_team_that_its_metrics_describe(rule, tmp_path):
    config, each = quick(rule=rule), tune.CheckpointConfig(checkpoint_frequency=1)
    config.growth(schedule=[Stage(3, 96), Stage(4, 192)])
    run = run_config(tmp_path, 3, checkpoint_config=each)
    (result,) = tune.Tuner(config.algo_class, param_space=config, run_config=run).fit()
    sizes = [
        (len(load_team(c.path).agent_ids), m["team"]["size"]) for c, m in result.best_checkpoints
    ]
    assert sorted(sizes) == [(2, 2), (3, 3), (4, 4)]
    first = config.algo_class.from_checkpoint(result.best_checkpoints[0][0])
    assert first.train()["team"]["size"] == 3  # the growth that was due
    first.stop()
