"""What the first release stored keeps opening, and does what it did there.

`fixtures/format1/make.py` recorded the right values. Only public names are used here.
"""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from ray.rllib.algorithms import Algorithm
from ray.rllib.core.rl_module import RLModule

from fixtures.format1 import cases
from fixtures.format1.cases import (
    FINISHED,
    GROWABLE,
    HERE,
    LOCAL,
    OURS,
    flatten,
    read_record,
    sample_weights,
)
from rllib_ina import format1, load_team

# An update moves a weight by about 1e-3, and processors round differently.
TOLERANCE = {"rtol": 1e-4, "atol": 2e-5}
WAITING = {"remote_runner": 8}  # sampled steps that format 1 kept outside replay
CHECKPOINTS = [
    pytest.param(name, marks=[pytest.mark.slow] * (name == "remote_runner")) for name in OURS
]


def assert_close(found, recorded):
    """All that was recorded is there, with the same value."""
    found, recorded = flatten(found), flatten(recorded)
    assert recorded
    for key, value in recorded.items():
        assert found[key].shape == value.shape, key
        np.testing.assert_allclose(found[key], value, err_msg=key, **TOLERANCE)


def assert_has_weights(algorithm, recorded):
    """Each recorded array is among its module's weights, under any name."""
    found = sample_weights(algorithm.get_weights())
    for module, arrays in recorded.items():
        for key, x in arrays.items():
            candidates = [y for y in found[module].values() if y.shape == x.shape]
            assert any(np.allclose(y, x, **TOLERANCE) for y in candidates), (module, key)


def assert_plays(team, played):
    assert_close(team.act(played["observations"], played.get("infos")), played["actions"])


def assert_trains_on(algorithm, record):
    result = algorithm.train()
    assert_close({key: x for key, x in result.items() if key != "config"}, record["next"]["result"])


def copy_of(folder, tmp_path):
    return shutil.copytree(HERE / folder, tmp_path / folder)


@pytest.fixture(params=["from_checkpoint", "rllib_from_checkpoint", "restore_from_path"])
def restore(request, build):
    """Each way to open a checkpoint. `restore_from_path` goes into a team of the first size."""

    def restore(name):
        config, path = (OURS | GROWABLE)[name].config(), str(HERE / "checkpoints" / name)
        if request.param == "restore_from_path":
            for mark, added in format1.ADDED_TO_RULES.items():  # newer ways to learn are off
                config.update_from_dict(added if hasattr(config, mark) else {})
            algorithm = build(config)
            algorithm.restore_from_path(path)
            return algorithm
        opener = config.algo_class if request.param == "from_checkpoint" else Algorithm
        algorithm = opener.from_checkpoint(path)
        request.addfinalizer(algorithm.stop)
        assert type(algorithm) is config.algo_class
        return algorithm

    return restore


one_way = pytest.mark.parametrize("restore", ["from_checkpoint"], indirect=True)


def rows(run, log):
    return [json.loads(line) for line in (run / f"{log}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("kind", ["exports", "checkpoints"])
@pytest.mark.parametrize("name", OURS)
def test_a_team_plays_the_same_actions(name, kind):
    team, record = load_team(HERE / kind / name), read_record(name)
    assert (team.agent_ids, team.env_steps) == (record["agent_ids"], record["env_steps"])
    assert_plays(team, record["played"])
    if "played_larger" in record:
        assert_plays(team, record["played_larger"])


@pytest.mark.parametrize("kind", ["exports", "checkpoints"])
@pytest.mark.parametrize("name", OURS)
def test_a_team_that_is_exported_again_plays_the_same_actions(name, kind, command, tmp_path):
    copy_of(f"{kind}/{name}", tmp_path)
    command(f"export {kind}/{name} --out again")
    assert_plays(load_team(tmp_path / "again"), read_record(name)["played"])


def test_a_team_loads_without_ray():
    code = f"""
import sys, rllib_ina
rllib_ina.load_team({str(HERE / "checkpoints" / "maddpg_ina")!r})
assert "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def assert_whole(algorithm, name):
    record = read_record(name)
    assert algorithm.agent_ids == record["agent_ids"]
    assert algorithm.training_iteration == OURS[name].iterations
    assert algorithm.trained_team().env_steps == record["env_steps"]
    assert len(algorithm.local_replay_buffer) == record["replay_size"] + WAITING.get(name, 0)
    assert_plays(algorithm.trained_team(), record["played"])
    assert_has_weights(algorithm, record["weights"])


def assert_resumes(algorithm, name):
    """The weights depend on replay, optimisers, targets, teachers and the episodes in progress."""
    record = read_record(name)
    if name in WAITING:
        record["next"]["result"]["learners/__all_modules__/replay_size"] += WAITING[name]
    assert_trains_on(algorithm, record)
    if name in LOCAL:
        assert_plays(algorithm.trained_team(), record["next"]["played"])
        assert_has_weights(algorithm, record["next"]["weights"])
    algorithm.train()  # two of the schedules reach their next stage here
    assert algorithm.agent_ids == record["agent_ids_two_iterations_on"]


@pytest.mark.parametrize("name", [name for name in OURS if name != "remote_runner"])
def test_a_checkpoint_restores_whole(name, restore):
    assert_whole(restore(name), name)


@one_way
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_resumes_as_the_unbroken_run_went_on(name, restore):
    algorithm = restore(name)
    assert_whole(algorithm, name)
    assert_resumes(algorithm, name)


@pytest.mark.parametrize("restore", ["restore_from_path"], indirect=True)
@pytest.mark.parametrize("name", LOCAL)
def test_a_checkpoint_resumes_in_a_config_that_is_built_today(name, restore):
    assert_resumes(restore(name), name)


@one_way
@pytest.mark.parametrize("name", LOCAL)
def test_a_checkpoint_that_is_saved_again_loses_nothing(name, restore, request, tmp_path):
    algorithm = Algorithm.from_checkpoint(restore(name).save_to_path(tmp_path))
    request.addfinalizer(algorithm.stop)
    assert_whole(algorithm, name)
    assert_resumes(algorithm, name)


@one_way
@pytest.mark.parametrize("name", [*LOCAL, "untrained"])
def test_a_checkpoint_grows(name, restore):
    algorithm, record = restore(name), read_record(name)
    grown = record["grown"]
    algorithm.add_agents(1)
    assert algorithm.agent_ids == grown["agent_ids"]
    if algorithm.config.newcomers == "random":
        old = record["agent_ids"]
        grown["actions"] = [{agent: step[agent] for agent in old} for step in grown["actions"]]
    assert_plays(algorithm.trained_team(), grown)
    result = algorithm.train()
    assert result["team"]["size"] == OURS[name].size + 1
    assert result["num_env_steps_sampled_lifetime"] == record["env_steps"] + 8


@pytest.mark.slow
@pytest.mark.parametrize("name", GROWABLE)
def test_a_growable_checkpoint_restores_whole_and_resumes(name, restore):
    algorithm, record = restore(name), read_record(name)
    played = record["played"]
    assert algorithm.agent_ids == record["agent_ids"]
    assert_close(sample_weights(algorithm.get_weights()), record["weights"])
    assert_close(cases.outputs(algorithm, played["observations"]), played["outputs"])
    if "replay_size" in record:
        assert algorithm.local_replay_buffer.get_num_timesteps() == record["replay_size"]
    assert_trains_on(algorithm, record)


@pytest.mark.slow
@one_way
@pytest.mark.parametrize("name", GROWABLE)
def test_a_growable_checkpoint_grows(name, restore):
    algorithm, grown = restore(name), read_record(name)["grown"]
    algorithm.add_agents(1)
    assert_close(cases.outputs(algorithm, grown["observations"]), grown["outputs"])
    assert algorithm.train()["team"]["size"] == 4


def test_rllib_reads_a_module_in_a_growable_checkpoint():
    folder = HERE / "checkpoints/growable_ppo/learner_group/learner/rl_module/agent_2"
    weights = read_record("growable_ppo")["weights"]["agent_2"]
    found = sample_weights({"agent_2": RLModule.from_checkpoint(folder).get_state()})
    assert_close(found["agent_2"], weights)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_plays_and_scores_the_same(name, command, tmp_path):
    run, record = copy_of(f"runs/{name}", tmp_path), read_record(name)
    assert_plays(load_team(run / "team_5"), record["played"])
    old, new = record["eval"], json.loads(command(f"eval runs/{name} --episodes 2000 --json"))
    assert new.keys() >= old.keys()
    assert (new["size"], new["env_steps"], new["episodes"]) == (5, 64, 2000)
    # A release may draw other episodes to score on.
    assert abs(new["return_per_agent"] - old["return_per_agent"]) < 5 * old["standard_error"]


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_resumes_with_one_more_size(name, command, tmp_path):
    run = copy_of(f"runs/{name}", tmp_path)
    before = {log: rows(run, log) for log in ("progress", "scores")}
    command(f"{FINISHED[name]} --team 4,5,6 --seed 1 --out runs/{name} --resume")
    assert [load_team(run / f"team_{size}").env_steps for size in (4, 5, 6)] == [32, 64, 96]
    for log, old in before.items():
        assert rows(run, log)[: len(old)] == old
        assert {row["size"] for row in rows(run, log)[len(old) :]} == {6}


@pytest.mark.parametrize("name", FINISHED)
def test_a_new_run_starts_from_a_finished_one(name, command, tmp_path):
    copy_of(f"runs/{name}", tmp_path)
    command(f"{FINISHED[name]} --team 6 --from runs/{name} --out new")
    team = load_team(tmp_path / "new/team_6")
    assert (len(team.agent_ids), team.env_steps) == (6, 96)


def test_an_interrupted_run_ends_as_the_unbroken_one_did(command, tmp_path):
    run, record = copy_of("runs/interrupted", tmp_path), read_record("interrupted")
    assert_plays(load_team(run / "latest"), record["played"])
    as_then = "--set judging_share=0 --set exploration_noise=[[0,0.5],[500000,0.2]]"
    command(f"{cases.INTERRUPTED} {as_then} --out runs/interrupted --resume")
    assert_plays(load_team(run / "team_3"), record["played_at_the_end"])
    assert [row["env_steps"] for row in rows(run, "progress")] == list(range(8, 65, 8))


@pytest.mark.parametrize(
    "line",
    ["compare runs/compared --out report", f"{cases.COMPARED} --out runs/compared"],
    ids=["as folders", "as the same command"],
)
def test_compare_reads_the_same_scores(line, command, tmp_path):
    (copy_of("runs/compared", tmp_path) / "marl_eval.json").unlink()
    command(line)
    scores = json.loads((tmp_path / line.split()[-1] / "marl_eval.json").read_text())
    assert scores == json.loads(read_record("compared")["marl_eval"])


@pytest.mark.parametrize("name", FINISHED)
def test_compare_pools_an_old_run_with_a_new_seed_of_it(name, command, tmp_path):
    old = rows(copy_of(f"runs/{name}", tmp_path), "scores")[-1]["return_per_agent"]
    upgrade = "--algo team-dqn" * (name == "finished_team_dqn")  # the changelog's step
    command(f"{FINISHED[name]} {upgrade} --team 4,5 --seed 2 --out runs/new")
    new = rows(tmp_path / "runs/new", "scores")[-1]["return_per_agent"]
    command("compare runs --out report")
    [sizes] = json.loads((tmp_path / "report/marl_eval.json").read_text()).values()
    [runs] = sizes["team_5"].values()
    assert [run["absolute_metrics"]["return"] for run in runs.values()] == [[old], [new]]
