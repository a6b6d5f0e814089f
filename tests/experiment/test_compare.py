import math
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest
from PIL import Image

from rllib_ina.cli.main import main
from rllib_ina.compat.ray import start_ray
from rllib_ina.errors import InputError
from rllib_ina.experiment.comparison import wording
from rllib_ina.experiment.comparison.marl_eval import to_marl_eval
from rllib_ina.experiment.comparison.runs import read_study
from rllib_ina.experiment.comparison.statistics import compare
from rllib_ina.experiment.estimates import difference, estimate
from rllib_ina.experiment.folder import RunFolder
from rllib_ina.experiment.plots import draw_curves, draw_run
from rllib_ina.experiment.record import Record


def write_run(path, stages, *, seed=0, watched=True, start_steps=0, **changes):
    """`stages` has each size's scores, 100 steps apart. The last is also its final score."""
    folder, steps = RunFolder(path), start_steps
    described = {
        "env": "toy:make",
        "env_config": {},
        "algorithm": "MADDPGINA",
        "method": "grown" if len(stages) > 1 else "scratch",
        "seed": seed,
        "sizes": list(stages),
        "steps": [100 * (len(scores) - 1) for scores in stages.values()],
        "settings": {"gamma": 0.97},
        "start_steps": start_steps,
    }
    record = Record(**described | changes)
    folder.write_record(record)
    for stage, (size, scores) in enumerate(stages.items()):
        for number, score in enumerate(scores):
            steps += 100 * (number > 0)
            row = {"env_steps": steps, "size": size, "return_per_agent": score}
            row["newcomer_return"] = score - 1 if stage else None
            if number:
                folder.append("progress", row)
            if watched:
                folder.append("scores", row | {"final": False, "episodes": 20})
        folder.append("scores", row | {"final": True, "episodes": 100})
        record.ends.append(steps)
    folder.write_record(record)
    return folder


def write_seeds(root, grown, scratch):
    """The smaller team takes 200 steps, and its scores of 99 must count for nothing."""
    for seed, scores in enumerate(grown):
        write_run(root / f"grown_{seed}", {2: [0, 99, 99], 4: scores}, seed=seed)
    for seed, scores in enumerate(scratch):
        write_run(root / f"scratch_{seed}", {4: scores}, seed=seed)


def compared(root, threshold=None):
    (comparison,) = compare(read_study([root]), threshold)
    return comparison


def test_interquartile_mean_drops_a_quarter_at_each_end():
    assert estimate([100, 1, 2, 3, 4, 5, 9, -100]).value == (2 + 3 + 4 + 5) / 4
    assert estimate([0, 1, 11]).value == 4


def test_intervals():
    # Two seeds resample to a mean of 0, 5 or 10, and each end has a chance of a quarter.
    assert estimate([0, 10]) == (5, 0, 10)
    assert difference([10, 20], [0, 2]) == (14, 8, 20)
    # Drawing the 9 three times has a chance of 1/27: inside a 95% interval, outside a 90% one.
    assert estimate([0, 0, 9]) == (3, 0, 9)
    assert math.isnan(estimate([7]).low) and math.isnan(difference([1, 2], [7]).high)


def test_figures_of_transfer(tmp_path):
    grown = [[6, 10, 11, 12], [4, 9, 10, 13], [8, 9, 9, 14]]
    scratch = [[0, 1, 2, 3, 10, 10], [1, 2, 3, 4, 5, 10], [2, 3, 4, 5, 6, 10]]
    write_seeds(tmp_path, grown, scratch)
    comparison = compared(tmp_path)
    ours, theirs = comparison.methods
    assert (comparison.threshold, comparison.baseline) == (10, theirs)
    assert (ours.final.value, ours.gain.value, ours.jump_start.value) == (13, 3, 6 - 1)
    assert ours.timing == ([300, 400, 500], [100, 200, 300], 3, [])
    assert theirs.timing.in_all == [400, 500, 500]
    assert ours.saving.in_all.value == pytest.approx(1400 / 3 - 400)
    assert ours.saving.since_growth.value == pytest.approx(1400 / 3 - 200)
    assert wording.table(comparison)["Final score"] == ["13.0 [12.0, 14.0]", "10.0 [10.0, 10.0]"]
    assert wording.answers(comparison) == [
        "Probably, on only 3 seeds: grown ended at 13.0, and scratch at 10.0. To reach 10.0, the "
        "grown team took 67 fewer steps (within the seeds' spread) counting the smaller teams' "
        "training, and 267 fewer steps counting from the growth."
    ]


def test_growth_that_loses_by_steps_can_win_by_cpu_time(tmp_path):
    """Steps cost 1 s in the small team, and 5 s in the large one."""
    write_seeds(tmp_path, [[6, 8, 10, 10]] * 3, [[0, 2, 4, 10, 10, 10]] * 3)
    for file in tmp_path.glob("*/scores.jsonl"):
        rows, cheap = RunFolder(file.parent).rows("scores"), 200 * ("grown" in file.parent.name)
        file.unlink()
        for row in rows:
            seconds = row["env_steps"] + 4 * max(0, row["env_steps"] - cheap)
            RunFolder(file.parent).append("scores", row | {"cpu_seconds": seconds})
    comparison = compared(tmp_path)
    ours = comparison.methods[0]
    assert (ours.saving.in_all.value, ours.saving.cpu_seconds.value) == (-100, 1500 - 1200)
    assert (ours.equal_time, ours.gain_in_time.value) == (1700, 0)
    assert wording.table(comparison)["CPU time to it"][0] == "1,200 s [1,200 s, 1,200 s]"
    assert wording.answers(comparison)[0].endswith("it reached the threshold 300 s sooner.")


@pytest.mark.parametrize(
    ("threshold", "steps", "saved"),
    [
        (1, ["200 [200, 200]", "100 [100, 100]"], "-100 [-100, -100]"),
        (6, ["300 [300, 300]", "never reached"], "≥ 100 [100, 100]"),
        (8, ["≥ 400 [400, 400]", "never reached"], "unknown"),
        (50, ["never reached", "never reached"], "never reached"),
    ],
)
def test_a_missed_threshold_is_reported_as_missed(tmp_path, threshold, steps, saved):
    write_seeds(tmp_path, [[1, 6, 7], [1, 6, 9]], [[0, 1, 2, 3, 4]] * 2)
    table = wording.table(compared(tmp_path, threshold))
    assert (table["Steps to it, in all"], table["Steps saved, in all"][0]) == (steps, saved)


def test_a_bound_keeps_its_direction_in_words(tmp_path):
    write_seeds(tmp_path, [[1, 6, 7], [1, 2, 3]], [[0, 1, 6, 6, 6]] * 2)
    (answer,) = wording.answers(compared(tmp_path))
    assert "in 1 of 2 seeds" in answer
    assert "at least 150 more steps counting the smaller" in answer  # 200 against 300 and 400
    assert "at most 50 fewer steps" in answer


@pytest.mark.parametrize(
    ("grown", "scratch", "verdict"),
    [
        ([[5, 6, 7]] * 5, [[0, 1, 2, 3, 4]] * 5, "Yes:"),
        ([[4, 4, 4]] * 5, [[0, 1, 2, 3, 4]] * 5, "Yes:"),  # as good, but sooner
        ([[1, 2, 3]] * 5, [[0, 1, 2, 3, 4]] * 5, "No:"),
        ([[1, 2, 3]] * 3, [[0, 1, 2, 3, 4]] * 5, "Probably not, on only 3 seeds:"),
        ([[1, 2, 9]] * 5, [[0, 4, 4, 4, 4]] * 5, "In part:"),  # better, but later
        ([[0, 0, x] for x in range(2, 7)], [[0, 1, 2, 3, 4]] * 5, "Unclear"),
        ([[5, 6, 7]] * 2, [[0, 1, 2, 3, 4]] * 2, "Too few seeds"),
        ([[0, 1, 2, 3]] * 5, [[0, 1, 2, 3, 3.5, 3.5, 3.5, 4]] * 5, "Unclear"),  # on fewer steps
        ([[5, 6, 7]] * 5, [], "These runs cannot say"),
    ],
)
def test_the_answer(tmp_path, grown, scratch, verdict):
    write_seeds(tmp_path, grown, scratch)
    assert wording.answers(compared(tmp_path))[0].startswith(verdict)


def test_grouping(tmp_path):
    grown, same = {2: [0, 1], 4: [1, 2]}, {"method": "maddpg"}
    write_run(tmp_path / "a", grown, **same)
    write_run(tmp_path / "a_again", grown, **same)
    write_run(tmp_path / "b", grown, seed=1, **same)
    write_run(tmp_path / "c", grown, settings={"gamma": 0.5}, **same)
    write_run(tmp_path / "d", {4: [0, 1, 2]}, **same)
    write_run(tmp_path / "e", {4: [7, 9]}, start_steps=100, method="from a checkpoint")
    write_run(tmp_path / "f", {2: [0, 1]}, sizes=[2, 4], steps=[100, 100])
    write_run(tmp_path / "g", {8: [0, 50]})
    study = read_study([tmp_path, tmp_path / "b"])
    assert {name: len(runs) for name, runs in study.methods.items()} == {
        "maddpg team=2,4 gamma=0.97": 2,
        "maddpg team=2,4 gamma=0.5": 1,
        "maddpg team=4 gamma=0.97": 1,
        "from a checkpoint": 1,
        "scratch": 1,
    }
    assert "repeats the seed" in study.notes[0] and "no final score" in study.notes[1]
    four, eight = compare(study)
    assert (four.baseline.name, four.threshold) == ("maddpg team=4 gamma=0.97", 2)
    assert [method.name for method in eight.methods] == ["scratch"]


def test_a_run_with_an_older_record_joins_only_the_one_method_that_agrees_with_it(tmp_path):
    def seeds():
        return [[run.record.seed for run in x] for x in read_study([tmp_path]).methods.values()]

    write_run(tmp_path / "a", {4: [0, 1]})
    write_run(tmp_path / "b", {4: [0, 1]}, seed=1, settings={"gamma": 0.97, "explore": True})
    assert seeds() == [[0, 1]]
    write_run(tmp_path / "c", {4: [0, 1]}, seed=2, settings={"gamma": 0.97, "explore": False})
    assert seeds() == [[0], [1], [2]]


def test_runs_without_scores_on_the_way_are_not_timed(tmp_path):
    write_run(tmp_path / "a", {2: [0, 1], 4: [5, 6]}, watched=False)
    write_run(tmp_path / "b", {4: [0, 1, 2]}, watched=False)
    assert list(wording.table(compared(tmp_path)))[3:] == ["Final score", "Gain over scratch"]
    assert main(["compare", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    assert "training return per agent" in (tmp_path / "out/curves.svg").read_text()


@pytest.mark.parametrize("other", [{"env": "other:make"}, {"env_config": {"walls": 2}}])
def test_mixed_environments_are_refused(tmp_path, other):
    write_run(tmp_path / "a", {4: [0, 1]})
    write_run(tmp_path / "b", {4: [0, 1]}, **other)
    with pytest.raises(InputError, match="one environment at a time"):
        read_study([tmp_path])


def test_marl_eval(tmp_path):
    write_run(tmp_path / "a", {2: [0, 1], 4: [5, 6]}, seed=7, env="Toy:make")
    write_run(tmp_path / "b", {4: [0, 1, 2, 3]}, env="Toy:make")

    def run(returns, sizes, final):
        return {
            f"step_{i + 1}": {"step_count": 100 * i, "return": [score], "team_size": [size]}
            for i, (score, size) in enumerate(zip(returns, sizes, strict=True))
        } | {"absolute_metrics": {"return": [final], "team_size": [4]}}

    methods = {
        "grown": {"run_1": run([0, 5, 6], [2, 4, 4], 6)},
        "scratch": {"run_1": run([0, 1, 2], [4, 4, 4], 3)},
    }
    assert to_marl_eval(read_study([tmp_path])) == {"toy:make": {"team_4": methods}}


def test_plots(tmp_path):
    grown = [write_run(tmp_path / f"{x}", {2: [0, 1], 4: [x, 6]}, env=r"$\oops$") for x in (1, 2)]
    draw_curves({r"_a $\oops$": grown}, tmp_path / "curves.svg")
    texts = set(ElementTree.parse(tmp_path / "curves.svg").getroot().itertext())
    assert {r"_a $\oops$ (2 seeds)", r"$\oops$", "team of 2", "team of 4", "Newcomers"} <= texts
    draw_run(grown[0])
    with Image.open(grown[0].path / "curve.png") as image:
        assert (0, 0x72, 0xB2) in {x for _, x in image.convert("RGB").getcolors(2**24)}
    with pytest.raises(InputError, match=r"\.png or \.svg"):
        draw_curves({"a": grown}, tmp_path / "curves.txt")


def test_a_growth_is_marked_where_it_happened(tmp_path):
    overrun = write_run(tmp_path / "a", {2: [0, 1, 2], 4: [3, 4]}, steps=[130, 100])
    with mock.patch("matplotlib.axes.Axes.axvline") as mark:
        draw_curves({"grown": [overrun]}, tmp_path / "curves.svg")
        draw_run(overrun)
    assert [call.args[0] for call in mark.call_args_list] == [200] * 4  # in both panels of each


def test_the_page_keeps_text_as_text_and_links_to_nothing(tmp_path, capsys):
    text = "<script src=x></script> & [/red] $env"
    write_run(tmp_path / "<img>", {2: [0, 1], 4: [5, 6]}, method=text, env=text)
    write_run(tmp_path / "b", {4: [0, 1, 2]}, env=text)
    write_run(tmp_path / "c<img>", {4: [0, 1, 2]}, env=text)
    assert main(["compare", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "out/report.html").read_text(encoding="utf-8"))
    assert {tag for tag, _ in tags} & {"svg", "script", "img", "link"} == {"svg"}
    links = [x for _, found in tags for name, x in found.items() if name.endswith(("href", "src"))]
    assert all(link.startswith("#") for link in links)
    assert text in texts and f"{text} (1 seed)" in texts
    assert "[/red]" in capsys.readouterr().out


def test_reading_imports_neither_ray_nor_torch(tmp_path):
    write_seeds(tmp_path, [[5, 6, 7]], [[0, 1, 2, 3, 4]])
    code = (
        "import sys; from rllib_ina.cli.main import main\n"
        "assert main(['compare', '.', '--out', 'out']) == 0\n"
        "assert not {'ray', 'torch'} & sys.modules.keys()"
    )
    legacy_terminal = os.environ | {"PYTHONIOENCODING": "ascii"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=legacy_terminal, check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ina/box_pushing-v0", "two sizes or more"),
        ("ina/box_pushing-v0 --team 2,4 --methods madpg", "Did you mean 'maddpg'"),
        ("ina/box_pushing-v0 --team 2,4 --methods scratch,maddpg-ina+scratch", "twice"),
        ("ina/box_pushing-v0 --team 2,4 --methods maddpg,team-dqn", "the method team-dqn"),
        ("ina/box_pushing-v0 --team 2,4 --steps 1,2,3", "3 values for 2"),
        ("ina/box_pushing-v0 --team 2,4 --set seed=1", "--seeds"),
        ("ina/box_pushing-v0 --team 2,4 --threshold nan", "finite"),
        ("missing --team 2,4", "Unknown environment"),
        (". --team 2,4", "--team is for training"),
        (".", "holds no run"),
        ("missing .", "not a folder"),
    ],
)
def test_bad_input_is_refused_before_training(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["compare", *arguments.split(), "--out", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


USERS_FILE = """
from pathlib import Path

import ina_envs, pettingzoo

SIZES = set()  # that this process has made

def make(n_agents=2):
    SIZES.add(n_agents)
    growing = len(SIZES) > 1 and Path("out/maddpg-ina/seed_0/team_2").exists()
    if growing and Path("broken").exists():
        raise RuntimeError("the simulator fell over")
    return pettingzoo.make("parallel", "ina/box_pushing-v0", n_agents=n_agents)
"""


@pytest.mark.slow
def test_training_through_tune_shows_a_failure_and_resumes(tmp_path, monkeypatch, capsys):
    (tmp_path / "users_task.py").write_text(USERS_FILE)
    (tmp_path / "broken").touch()
    start_ray()  # its workers know nothing of the user's folder
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(*extra):
        options = "--team 2,4 --steps 400 --seeds 1 --episodes 4 --eval-episodes 2 --out out"
        with mock.patch.dict(os.environ):
            status = main(["compare", "users_task:make", *options.split(), *extra])
        return status, "".join(capsys.readouterr())

    status, output = run()
    assert status == 1 and "maddpg-ina, seed 0 failed" in output and "fell over" in output
    kept = [Path("out/maddpg-ina/seed_0/team_2/team.json"), Path("out/scratch/seed_0/run.json")]
    written = [file.stat().st_mtime_ns for file in kept]

    Path("broken").unlink()
    status, output = run()
    assert status == 0 and "Training 1 of 2 runs" in output and "Too few seeds" in output
    assert [file.stat().st_mtime_ns for file in kept] == written
    grown, scratch = (method.runs[0] for method in compared(tmp_path / "out").methods)
    assert (grown.record.sizes, grown.steps, list(grown.watched)) == ([2, 4], 800, [400, 800])
    assert (scratch.record.sizes, scratch.steps, scratch.record.method) == ([4], 800, "scratch")
    assert (grown.folder.path / "curve.png").exists() and (tmp_path / "out/report.html").exists()

    status, output = run("--set", "gamma=0.5")
    assert status == 2 and "this command has 0.5" in output
