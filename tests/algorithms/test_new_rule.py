"""The contributors' page adds a rule with one file and one line in the registry."""

import pickle
import re
import sys
from pathlib import Path

import pytest

from cli.tiny import run, tiny
from rllib_ina import load_team
from rllib_ina.algorithms import ALGORITHMS, Entry
from toys import quick, score_of, train

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")


@pytest.fixture
def matd3(tmp_path, monkeypatch):
    (tmp_path / "matd3.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    line = re.search(r'`("matd3": Entry\(.*?\))`', PAGE)[1]
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(ALGORITHMS, *eval(f"{{{line}}}", {"Entry": Entry}).popitem())
    yield ALGORITHMS["matd3"]
    del sys.modules["matd3"]


def test_it_learns(matd3, build):
    algorithm = build(quick(config=matd3.config()))
    train(algorithm, 8)
    assert score_of(algorithm).min() > 4
    with pytest.raises(ValueError, match="policy_delay must be a whole number"):
        quick(config=matd3.config(), policy_delay=0).validate()


def test_the_command_line_trains_grows_and_resumes_it(matd3, tmp_path):
    command = f"{tiny('matd3')} --steps 56 --set policy_delay=3 --out {tmp_path / 'run'}"
    assert run(command, "--team", "2") == 0
    state = pickle.loads((tmp_path / "run/team_2/algorithm_state.pkl").read_bytes())
    [models] = state["snapshot"]["learner"]["trainer"]["models"]
    assert {name: x["age"].item() for name, x in models.items()} == {
        "policy": 4,
        "critic": 12,
        "twin": 12,
    }
    assert (models["critic"]["online"] != models["twin"]["online"]).any()
    assert run(command, "--team", "2,3", "--resume") == 0
    assert load_team(tmp_path / "run/team_3").env_steps == 112
