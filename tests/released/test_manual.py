"""Every program and command that the first release's manual showed still runs.

`manual/` holds each page's code blocks as they were, and is never edited. Programs run as they are.
A command gets flags added that cut its budget, since the last use of a flag wins.
"""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from rllib_ina import load_team

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page.read_text("utf-8") for page in Path(__file__).parent.glob("manual/*.txt")}
QUICK = "--steps 160 --episodes 2 --set min_sample_timesteps_per_iteration=160"


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [code for kind, code in found if kind == language]


def commands(page, program="rllib-ina"):
    """The arguments of each of the page's calls of `program`."""
    lines = "".join(blocks(page, "sh") + blocks(page, "")).splitlines()
    calls = [shlex.split(line, comments=True) for line in lines]
    return [shlex.join(arguments) for name, *arguments in calls if name == program]


def team_sizes(run):
    return sorted(len(load_team(team).agent_ids) for team in run.glob("team_*"))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page == "growable"))
        for page in sorted(PAGES)
        if blocks(page, "python")
    ],
)
def test_a_pages_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})


@pytest.mark.slow
@pytest.mark.parametrize("line", commands("growable", "python"), ids=["grown", "fresh"])
def test_the_ppo_example_ends_with_six_agents(line, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", shlex.split(f"{line} --steps 2000 --grow-at 1000"))
    runpy.run_path(str(ROOT / sys.argv[0]), run_name="__main__")
    assert "2000 steps, 6 agents" in capsys.readouterr().out


@pytest.mark.parametrize("target", commands("readme", "make"))
def test_the_readmes_make_targets_exist(target):
    subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True)


def test_the_readmes_commands_train_and_film_a_team(command, tmp_path):
    train, render = commands("readme")
    command(f"{train} {QUICK}")
    assert team_sizes(tmp_path / "runs/box") == [2, 4, 6, 8]
    command(f"{render} --episodes 1 --env-arg max_cycles=5")
    assert Image.open(tmp_path / "team.gif").n_frames > 1


def test_a_users_own_environment_is_checked_and_trained(command, tmp_path, request):
    (tmp_path / "swarm.py").write_text(blocks("your-environment", "python")[0])
    request.addfinalizer(lambda: sys.modules.pop("swarm", None))
    check, train = commands("your-environment")
    command(check)
    command(f"{train} {QUICK}")
    [run] = (tmp_path / "runs").iterdir()
    assert team_sizes(run) == [3, 6]


@pytest.mark.slow
def test_compare_trains_its_runs(command, tmp_path):
    command(f"{commands('compare')[0]} {QUICK} --seeds 1 --evals 1 --eval-episodes 2")
    assert team_sizes(tmp_path / "runs/compared/maddpg-ina/seed_0") == [2, 4]
    assert team_sizes(tmp_path / "runs/compared/scratch/seed_0") == [4]
    assert (tmp_path / "runs/compared/report.html").exists()


def test_compare_reads_finished_runs(command, tmp_path):
    command(f"train ina/box_pushing-v0 --team 2,4 --out runs/grown {QUICK}")
    command(f"train ina/box_pushing-v0 --team 4 --out runs/scratch {QUICK}")
    command(commands("compare")[1])
    written = {file.name for file in (tmp_path / "runs/report").iterdir()}
    assert written >= {"report.html", "curves.png", "curves.svg", "marl_eval.json"}


def test_draw_curves_makes_a_figure_of_ones_own(tmp_path):
    from rllib_ina.cli.plots import RunFolder, draw_curves

    runs = ROOT / "tests/fixtures/format1/runs/compared/maddpg-ina"
    draw_curves({"mine": [RunFolder(run) for run in runs.iterdir()]}, tmp_path / "figure.png")
    assert Image.open(tmp_path / "figure.png").format == "PNG"


@pytest.mark.slow
def test_the_command_for_a_cluster_trains_on_a_local_one(command, tmp_path):
    [train] = commands("scaling")
    train = train.replace("ENV", "ina/box_pushing-v0").replace("HEAD:6379", "local")
    command(f"{train} {QUICK} --runners 1 --gpus-per-learner 0 --out run")
    assert team_sizes(tmp_path / "run") == [3, 6]


def test_the_references_table_of_commands(command, tmp_path):
    """The table gave these with placeholders, so they are written out here."""
    env = "ina/box_pushing-v0"
    command(f"check {env} --team 3,6")
    train = f"train {env} --set replay_buffer_config.capacity=5000 --seed 0 {QUICK}"
    command(f"{train} --team 2 --out run")
    command(f"{train} --team 2,4 --out run --resume")
    command(f"{train} --team 6 --out later --from run/team_4")
    assert team_sizes(tmp_path / "run") + team_sizes(tmp_path / "later") == [2, 4, 6]
    command("export run --out export")
    paths = ("run", "run/team_4", "export")
    scores = [json.loads(command(f"eval {path} --team 5 --episodes 2 --json")) for path in paths]
    assert len({score["return_per_agent"] for score in scores}) == 1
