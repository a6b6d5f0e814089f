"""A run's folder says what it was started with and which team is newest, whatever is done to it."""

import json
import resource
import shutil
from pathlib import Path
from signal import SIGKILL
from unittest import mock

import pytest

from cli.interrupting import interrupted
from cli.tiny import run, same_weights, tiny
from rllib_ina import load_team
from rllib_ina.experiment import RunFolder, training
from rllib_ina.experiment.comparison.runs import read_study
from toys import Signal

TRAIN = f"{tiny()} --steps 48"
TWO_STAGES = f"{TRAIN} --team 2,3"


class Endless(Signal):
    """Pays 1 a step, and never ends."""

    def __init__(self, n_agents=2, discrete=False):
        super().__init__(n_agents, discrete, length=float("inf"))

    def reward(self, agent, actions):
        assert self.time < 100, "nothing ended this episode"
        return 1.0


def other_layout(size):
    return {"everyone": (size, 2)}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    assert run(TWO_STAGES, "--out", out) == 0
    return out


@pytest.fixture
def folder(finished, tmp_path, monkeypatch):
    """A copy of the finished run, as `run` in the current folder."""
    monkeypatch.chdir(tmp_path)
    return RunFolder(shutil.copytree(finished, "run"))


def refusal(capsys, command):
    capsys.readouterr()
    assert run(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_a_run_carries_on_from_its_newest_team_when_an_older_is_deleted(folder):
    shutil.rmtree(folder.team(2))
    assert run(f"{TRAIN} --team 2,3,4 --out run --resume") == 0
    assert run(f"{TRAIN} --team 2,3,4 --out whole") == 0
    assert same_weights(folder.team(4), Path("whole/team_4")) and not folder.team(2).exists()


def test_no_older_team_stands_in_for_a_missing_newest(folder, capsys):
    shutil.rmtree(folder.team(3))
    scores = folder.rows("scores")
    for command in (f"{TRAIN} --team 2,3,4 --out run --resume", "eval run --env toys:Signal"):
        assert "team_3, the newest team of its run, is missing" in refusal(capsys, command)
    assert folder.rows("scores") == scores


def test_a_second_run_on_one_folder_is_refused(tmp_path, capsys):
    refusals, build = [], training._fitted_config

    def start_others(*arguments):  # before the first run has written anything
        for more in ("", "--resume"):
            refusals.append(refusal(capsys, f"{TWO_STAGES} --out {tmp_path} {more}"))
        return build(*arguments)

    with mock.patch.object(training, "_fitted_config", start_others):
        assert run(TWO_STAGES, "--out", tmp_path) == 0
    assert ["in use by another run" in line for line in refusals] == [True, True]
    assert [row["env_steps"] for row in RunFolder(tmp_path).rows("progress")] == [24, 48, 72, 96]


def test_runs_started_together_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training.time, "strftime", lambda *_: "noon")
    assert run(TRAIN) == run(TRAIN) == 0
    assert len(list(Path("runs").iterdir())) == 2


@pytest.mark.parametrize("again", ["", "--from run/team_2"])
def test_a_from_run_that_died_before_its_first_save_starts_from_that_team(folder, again, capsys):
    command = f"{TRAIN} --team 3 --out new"
    with mock.patch.object(training.Run, "_save_latest", side_effect=KeyboardInterrupt):
        assert run(f"{command} --from run/team_2") == 130
    assert "is not the team" in refusal(capsys, f"{command} --resume --from run/team_3")
    assert run(f"{command} --resume {again}") == 0
    assert same_weights(Path("new/team_3"), folder.team(3))


def test_a_from_run_outlives_the_team_that_it_started_from(folder):
    command = (
        f"{tiny(env='cli.interrupting:Fused')} --steps 48 --team 3 --from run/team_2 --out new"
    )
    assert interrupted(command.split(), "first iteration", SIGKILL) == -SIGKILL
    shutil.rmtree(folder.team(2))
    assert run(command, "--resume") == 0
    assert same_weights(Path("new/team_3"), folder.team(3))


def test_a_run_starts_from_an_export(folder):
    assert run("export run --out exported") == 0
    frozen = "--set actor_lr=0 --set num_steps_sampled_before_learning_starts=1000"
    assert run(f"{TRAIN} --team 3 --seed 5 {frozen} --from exported --out new") == 0
    observations = Signal(3).reset(seed=0)[0]
    new, old = (load_team(path).act(observations) for path in ("new/team_3", "exported"))
    assert all(new[agent] == pytest.approx(old[agent], abs=1e-5) for agent in observations)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("--set replay_buffer_config.capacity=30", "replay_buffer_config"),
        ("--set num_envs_per_env_runner=4", "num_envs_per_env_runner"),
        ("--set rollout_fragment_length=2", "rollout_fragment_length"),
        ("--set explore=no", "explore"),
        ("--layout cli.test_run_folders:other_layout", "layout_at_2"),
    ],
)
def test_all_that_changes_learning_is_recorded(folder, change, name, capsys):
    assert f"has {name}=" in refusal(capsys, f"{TWO_STAGES} {change} --out run --resume")
    assert run(f"{TWO_STAGES} {change} --seed 1 --out changed") == 0
    assert [name in method for method in read_study(["."]).methods] == [True, True]


def test_no_means_false(folder):
    assert run(f"{TRAIN} --set explore=no --out new") == 0
    assert RunFolder("new").read_record().settings["explore"] is False


def test_an_export_cannot_change_a_run(folder, capsys):
    for out in ("run", "run/latest", "run/team_4"):
        assert "belongs to a run" in refusal(capsys, f"export run/team_2 --out {out}")
    assert run("export run/team_2 --out run/team_best") == 0
    assert folder.newest_team() == folder.team(3)
    assert run(f"{TRAIN} --team 2,3,4 --out run --resume") == 0
    assert load_team(folder.team(4)).env_steps == folder.read_record().ends[-1] >= 144


@pytest.mark.parametrize("command", ["eval run", "render run --out team.gif"])
def test_a_saved_team_cannot_choose_code_to_run(folder, command, capsys):
    with mock.patch("toys.Signal", side_effect=AssertionError):
        assert "'toys:Signal', which is no registered id" in refusal(capsys, command)


def test_episodes_that_never_end_are_capped_and_reported(tmp_path, capsys):
    env = "cli.test_run_folders:Endless"
    assert run(f"{tiny(env=env)} --steps 24 --max-episode-steps 30 --out", tmp_path) == 0
    (row,) = RunFolder(tmp_path).rows("scores")
    assert (row["return_per_agent"], row["capped_share"]) == (30, 1)
    assert "had not ended after 30 steps" in capsys.readouterr().out
    assert run(f"eval --env {env} --episodes 2 --max-episode-steps 7 --json", tmp_path) == 0
    row = json.loads(capsys.readouterr().out)
    assert (row["return_per_agent"], row["capped_share"]) == (7, 1)


@pytest.mark.parametrize("room", [0, 500, 4000])
def test_a_full_disk_gets_one_line_and_loses_nothing(folder, room, capsys):
    command, usual = f"{TRAIN} --team 2,3,4", resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        line = refusal(capsys, f"{command} --out run --resume")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "File too large" in line and "What run had saved is intact" in line
    assert folder.newest_team() == folder.team(3)
    assert run(f"{command} --out run --resume") == run(f"{command} --out whole") == 0
    assert same_weights(folder.team(4), Path("whole/team_4"))


def test_a_newer_record_is_refused(folder, capsys):
    file = folder.path / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 3}))
    assert "Upgrade rllib-ina" in refusal(capsys, f"{TWO_STAGES} --out run --resume")


def test_a_saved_run_keeps_its_algorithm_and_its_steps(tmp_path):
    command, first, second = f"{tiny('team-dqn')} --team 2", tmp_path / "first", tmp_path / "second"
    unsaid = command.replace("--algo team-dqn", "")
    assert run(command, "--steps", 48, "--out", first) == 0
    assert run(unsaid, "--out", first, "--resume") == 0
    assert run(unsaid, "--steps", 48, "--from", first, "--out", second) == 0
    for folder in (first, second):
        record = RunFolder(folder).read_record()
        assert (record.algorithm, record.steps) == ("TeamDQN", [48])
