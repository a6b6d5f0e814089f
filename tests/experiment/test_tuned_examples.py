"""Each script in `tuned_examples/` runs, for a few steps."""

import runpy
import sys
from pathlib import Path

import pytest

from rllib_ina.experiment import RunFolder

EXAMPLES = Path(__file__).parents[2] / "tuned_examples"
STAGED = {  # each one's sizes
    "box_pushing": [2, 4, 6, 8],
    "box_pushing_paper": [2, 4, 6, 8],
    "foraging": [4],
    "pursuit_table": [4, 5],
    "vmas_navigation": [3, 6],
    "warehouse": [4],
    "waterworld": [3, 6],
    "waterworld_paper": [3, 4],
}


@pytest.fixture
def launch(tmp_path, monkeypatch):
    def launch(name, flags):
        monkeypatch.setattr(sys, "argv", [name, *flags.split()])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    monkeypatch.chdir(tmp_path)
    return launch


def test_every_example_is_here():
    assert {file.stem for file in EXAMPLES.glob("*.py")} == {
        *STAGED,
        "ppo_growable",
        "self_play",
        "tune_sweep",
    }


@pytest.mark.parametrize("name", STAGED)
def test_a_staged_example_trains_each_size(name, launch):
    for config in runpy.run_path(str(EXAMPLES / f"{name}.py"))["methods"].values():
        config.validate()
    with pytest.raises(SystemExit, match=r"^0$"):
        launch(name, "--steps 80 --episodes 2 --out run")
    assert list(RunFolder("run").final_scores()) == STAGED[name]


def test_self_play_fills_its_pools_and_grows(launch):
    sides = launch("self_play", "--rounds 2 --steps 100 --out pools")["sides"]
    assert [len(side.agent_ids) for side in sides.values()] == [3, 1]
    assert len(list(Path("pools").glob("*/*/team.json"))) == 6


@pytest.mark.slow
def test_ppo_growable_grows(launch):
    assert launch("ppo_growable", "--steps 2000 --grow-at 1000")["team"]["size"] == 6


@pytest.mark.slow
def test_tune_sweep_grows_with_each_weight(launch):
    table = launch("tune_sweep", "--steps 2000 --seeds 1")["results"].get_dataframe()
    assert sorted(table["config/advice_weight"]) == [0, 1, 10]
    assert list(table["team/size"]) == [4, 4, 4]
