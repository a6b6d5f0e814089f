"""Run folders of format 1, which the first release wrote."""

import json
import shutil
from pathlib import Path

import pytest

from fixtures.format1 import cases
from rllib_ina.cli.main import main
from rllib_ina.experiment import RunFolder


@pytest.fixture
def folder(tmp_path):
    """Its team of 2 is finished at step 32, and its team of 3 was interrupted at step 56."""
    return RunFolder(shutil.copytree(cases.HERE / "runs/interrupted", tmp_path / "run"))


def progress(folder):
    record = folder.read_record()
    return record.ends, record.newest


def test_progress_is_read_from_the_checkpoints_and_logs(folder):
    before = (folder.path / "run.json").read_bytes()
    assert progress(folder) == ([32], "latest")
    assert (folder.path / "run.json").read_bytes() == before
    finished = RunFolder(cases.HERE / "runs/compared/maddpg-ina/seed_0")
    assert progress(finished) == ([32, 64], "team_3")


def test_a_deleted_team_still_counts_as_finished(folder):
    shutil.rmtree(folder.team(2))
    assert progress(folder) == ([32], "latest")


def test_an_export_is_not_taken_for_a_checkpoint(folder):
    shutil.rmtree(folder.latest)
    for name in ("latest", "team_3", "team_best"):
        shutil.copytree(cases.HERE / "exports/maddpg", folder.path / name)
    assert progress(folder) == ([32], "team_2")


def test_a_stage_that_was_scored_but_not_saved_is_unfinished(folder):
    folder.append("scores", {"env_steps": 64, "size": 3, "final": True})
    assert progress(folder) == ([32], "latest")


def test_resuming_writes_the_new_format(folder, capsys):
    command = [*cases.INTERRUPTED.split(), "--out", str(folder.path), "--resume"]
    assert main([*command, "--set", "tau=0.5"]) == 2 and "has tau=" in capsys.readouterr().err
    assert main(command) == 0
    saved = json.loads(Path(folder, "run.json").read_text())
    assert (saved["format_version"], saved["ends"], saved["newest"]) == (2, [32, 64], "team_3")
    assert saved["settings"]["replay_buffer_config"]["capacity"] == 40


def test_only_the_algorithms_own_settings_are_kept():
    dqn, dyma = (
        RunFolder(cases.HERE / "runs" / name).read_record().settings.keys()
        for name in ("finished_team_dqn", "finished_dyma_cl_paper")
    )
    names = {"rule", "tau", "epsilon", "actor_lr", "advice_half_life"}
    assert dqn & names == {"tau", "advice_half_life"}  # its ε was the default, which is now "auto"
    assert dyma & names == {"tau", "actor_lr"}
