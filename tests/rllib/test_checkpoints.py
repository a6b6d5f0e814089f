import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from ray.rllib.algorithms import Algorithm

from rllib_ina import MADDPGINA, MADDPGConfig, Stage, load_team
from rllib_ina.data.buffer import Buffer
from rllib_ina.train.trainer import Trainer
from rllib_ina.waiting import Stopped, request_stop, stop_requested
from toys import RULES, Signal, assert_same, quick, score_of, train, weights_of


def growing(rule="maddpg"):
    """Episodes of 5 steps never end with an iteration's 24, and the small replay wraps round."""
    own = {"replay_buffer_config": {"capacity": 150}}
    if rule == "ppo":  # an iteration ends with a batch half full
        own = {"train_batch_size_per_learner": 72}
    config = quick(rule=rule, advice_weight=1.0, seed=5, **own)
    return config.growth(schedule=[Stage(3, 288), Stage(4, 480)])


@pytest.mark.parametrize("cut", [2, 3, 4], ids=["before", "at", "after"])
@pytest.mark.parametrize("rule", RULES)
def test_a_resumed_run_ends_with_the_same_weights(build, rule, cut, tmp_path):
    whole, first = build(growing(rule)), build(growing(rule))
    expected = train(whole, 7)
    train(first, cut)
    path = first.save_to_path(tmp_path)
    into_smaller = build(growing(rule))
    into_smaller.restore_from_path(path)
    for resumed in (Algorithm.from_checkpoint(path), into_smaller):
        result = train(resumed, 7 - cut)
        assert_same(weights_of(resumed), weights_of(whole))
        assert result["training_iteration"] == 7
        assert result["env_runners"] == expected["env_runners"]
        resumed.stop()


@pytest.mark.parametrize("task", ["ina/pursuit-v0", "ina/waterworld-v0", "mpe/simple_spread-v4"])
def test_episodes_in_progress_resume_on_real_tasks(build, task, tmp_path):
    config = quick(task, size=4, layout=None)
    config.env_config = {"max_cycles": 7}
    algorithm = build(config)
    algorithm.train()
    resumed = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path))
    algorithm.train(), resumed.train()
    assert_same(weights_of(resumed), weights_of(algorithm))
    resumed.stop()


@pytest.mark.parametrize("rule", RULES)
def test_growing_from_a_checkpoint_is_growing_in_the_run(build, rule, tmp_path):
    in_run, later = build(quick(rule=rule)), build(quick(rule=rule, size=4))
    train(in_run, 2)
    later.restore_from_path(in_run.save_to_path(tmp_path))
    for algorithm in (in_run, later):
        algorithm.resize(4)
        train(algorithm, 2)
    assert_same(weights_of(later), weights_of(in_run))


def test_a_restore_keeps_a_shrinking_stage_that_is_still_to_come(build, tmp_path):
    build(quick(size=4)).save_to_path(tmp_path)
    algorithm = build(quick(size=4).growth(schedule=[Stage(3, 96)]))
    algorithm.restore_from_path(tmp_path)
    algorithm.train()
    assert len(algorithm.agent_ids) == 3


def test_relative_paths_and_uris_work_and_other_files_stay(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    algorithm = build(quick())
    algorithm.save_to_path("run")
    algorithm.train()
    assert algorithm.save_to_path("run") == str(tmp_path / "run")
    assert (load_team("run").env_steps, Path("run/notes.txt").read_text()) == (96, "mine")
    for path in ("run", algorithm.save_to_path(f"file://{tmp_path}/uri")):
        restored = MADDPGINA.from_checkpoint(path)
        assert_same(weights_of(restored), weights_of(algorithm))
        restored.stop()


def cut_off(path):
    for name in ("algorithm_state.pkl", "team.safetensors"):
        os.truncate(path / name, (path / name).stat().st_size // 2)


def newer(path):
    description = json.loads((path / "team.json").read_text())
    (path / "team.json").write_text(json.dumps(description | {"format_version": 99}))


def foreign(path):
    (path / "team.json").unlink()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut_off, "cut off or damaged"),
        (newer, "version 99.*Upgrade"),
        (foreign, "no rllib-ina checkpoint"),
    ],
)
def test_a_bad_checkpoint_is_refused_and_changes_nothing(build, spoil, message, tmp_path):
    build(quick(size=3)).save_to_path(tmp_path)
    spoil(tmp_path)
    algorithm, twin = build(quick()), build(quick())
    algorithm.train()
    for load in (algorithm.restore_from_path, load_team):
        with pytest.raises(ValueError, match=message):
            load(tmp_path)
    algorithm.train(), train(twin, 2)
    assert_same(weights_of(algorithm), weights_of(twin))


def test_a_checkpoint_of_other_networks_or_spaces_is_refused(build, tmp_path):
    build(quick()).save_to_path(tmp_path)
    with pytest.raises(ValueError, match="sharing='policy', and this algorithm has 'none'"):
        build(quick(sharing="none")).restore_from_path(tmp_path)
    with pytest.raises(ValueError, match="another environment"):
        build(quick(env_config={"discrete": True})).restore_from_path(tmp_path)


def die_while(moment, folder):
    import ray

    def die(*args, **kwargs):
        ray.shutdown()
        os.kill(os.getpid(), signal.SIGKILL)

    algorithm = growing().build_algo()
    train(algorithm, 2)
    algorithm.save_to_path(folder)
    if moment == "growing":
        Trainer.inherit = die
    algorithm.train()
    replace, moved = Path.replace, []
    Path.replace = lambda *args: die() if moved else moved.append(replace(*args))
    algorithm.save_to_path(folder)


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["growing", "saving"])
def test_a_killed_driver_loses_no_checkpoint(build, moment, tmp_path):
    driver = multiprocessing.get_context("spawn").Process(target=die_while, args=(moment, tmp_path))
    driver.start()
    driver.join()
    assert driver.exitcode == -signal.SIGKILL
    whole, resumed = build(growing()), Algorithm.from_checkpoint(str(tmp_path))
    train(whole, 6), train(resumed, 6 - resumed.training_iteration)
    assert len(resumed.agent_ids) == 4
    assert_same(weights_of(resumed), weights_of(whole))
    assert len(load_team(tmp_path).act(Signal(2).reset()[0])) == 2
    resumed.stop()


def test_loading_a_team_needs_neither_ray_nor_pickles(build, tmp_path):
    build(quick()).save_to_path(tmp_path)
    for file in tmp_path.glob("*.pkl"):
        file.unlink()
    code = f"""
import sys, rllib_ina
assert len(rllib_ina.load_team({str(tmp_path)!r}).act({{"agent_0": [0, 0, 1, 1]}})) == 1
assert "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_rows_that_were_stored_without_advice_give_none(build, tmp_path):
    plain = build(quick(config=MADDPGConfig()))
    train(plain, 6)
    plain.add_agents(1)
    train(plain, 6)
    advised = build(quick(advice_weight=20.0))
    advised.restore_from_path(plain.save_to_path(tmp_path))
    [rows] = advised.local_replay_buffer.get_state()["columns"]
    assert len(rows["advised"]) == 576 and not rows["advised"].any()
    train(advised, 2)
    assert score_of(advised).min() > 4.8  # advice to do 0 would pull it to about 1


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("rule", RULES)
def test_a_restore_that_fails_halfway_changes_nothing(build, rule, size, tmp_path):
    other = build(growing(rule).team(size=size).growth(schedule=[]).debugging(seed=9))
    other.train()
    state_file = Path(other.save_to_path(tmp_path), "algorithm_state.pkl")
    state = pickle.loads(state_file.read_bytes())
    del state["snapshot"]["board"]["recent"]  # it is read after the weights and the buffer
    state_file.write_bytes(pickle.dumps(state))
    algorithm, twin = build(growing(rule)), build(growing(rule))
    algorithm.train()
    with pytest.raises(TypeError, match="recent"):
        algorithm.restore_from_path(tmp_path)
    train(algorithm, 3), train(twin, 4)
    assert_same(weights_of(algorithm), weights_of(twin))


@pytest.mark.parametrize("fails", [False, True])
def test_a_growth_and_its_rollback_allocate_no_replay(build, fails, monkeypatch):
    algorithm, twin = build(quick()), build(quick())
    algorithm.train()
    allocate = Buffer._allocate

    def no_room(self, rows):
        if rows:
            raise MemoryError("no room for a second replay")
        return allocate(self, rows)

    with monkeypatch.context() as patch:
        patch.setattr(Buffer, "_allocate", no_room)
        if not fails:
            algorithm.add_agents(1)
            assert len(algorithm.agent_ids) == 3
            return
        patch.setattr(Trainer, "inherit", lambda *args: no_room(None, 1))
        with pytest.raises(MemoryError):
            algorithm.add_agents(1)
    algorithm.train(), train(twin, 2)
    assert_same(weights_of(algorithm), weights_of(twin))


@pytest.mark.parametrize("rule", RULES)
def test_a_restore_works_in_on_algorithm_init(build, rule, tmp_path):
    saved = build(quick(rule=rule, size=3))
    saved.train()
    path = saved.save_to_path(tmp_path)
    config = quick(rule=rule).callbacks(
        on_algorithm_init=lambda algorithm, **kwargs: algorithm.restore_from_path(path)
    )
    algorithm = build(config)
    assert algorithm.train()["training_iteration"] == saved.train()["training_iteration"] == 2
    assert_same(weights_of(algorithm), weights_of(saved))


@pytest.mark.parametrize("rule", RULES)
def test_an_interrupted_iteration_loses_nothing(build, rule, tmp_path):
    fuse = [0]

    class Interrupted(Signal):
        def step(self, actions):
            fuse[0] -= 1
            if not fuse[0]:
                request_stop()
            return super().step(actions)

    whole = build(quick(rule=rule, min_sample_timesteps_per_iteration=24))
    algorithm = build(quick(Interrupted, rule))
    fuse[0] = 30  # of the iteration's 96 steps
    try:
        with pytest.raises(Stopped):
            algorithm.train()
    finally:
        stop_requested.clear()
    resumed = build(quick(rule=rule))
    resumed.restore_from_path(algorithm.save_to_path(tmp_path))
    train(whole, 5)
    for other in (algorithm, resumed):
        assert other.train()["num_env_steps_sampled_lifetime"] == 24 + 96
        assert_same(weights_of(other), weights_of(whole))


def test_files_follow_the_umask(build, tmp_path):
    usual = os.umask(0o027)
    try:
        build(quick()).save_to_path(tmp_path)
    finally:
        os.umask(usual)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o640}


@pytest.mark.parametrize("rule", RULES)
def test_a_checkpoint_names_no_path_inside_the_package(build, rule, tmp_path):
    algorithm = build(growing(rule))
    train(algorithm, 4)
    for file in Path(algorithm.save_to_path(tmp_path)).iterdir():
        assert b"rllib_ina." not in file.read_bytes(), file.name
