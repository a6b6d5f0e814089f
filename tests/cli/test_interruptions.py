"""A run that is killed or signalled at any phase resumes, and ends with the right team."""

from signal import SIGINT, SIGKILL, SIGTERM

import pytest

from cli.interrupting import interrupted
from cli.tiny import run, same_weights, tiny
from rllib_ina import load_team
from rllib_ina.experiment import RunFolder

ALGORITHMS = ["maddpg-ina", "mappo"]  # one for each kind of buffer
STAGES = "--team 2,3 --steps 96,48 --evals 2"
ENV = "cli.interrupting:Fused"
STATUS = {SIGKILL: -SIGKILL, SIGTERM: 130, SIGINT: 130}
# The size and steps of the newest saved team, after SIGKILL and after a signal that can be handled
SAVED = {
    "first iteration": (None, (2, 8)),
    "scoring": (None, (2, 48)),
    "save": (None, (2, 96)),
    "record": (None, (2, 96)),
    "final scoring": ((2, 96), (2, 96)),
    "growth": ((2, 96), (2, 96)),
    "grown team's iteration": ((2, 96), (3, 104)),
    "hung step": ((2, 96), (3, 96)),
}
BLOWS = [  # to one run, in turn, with the team that is then the newest
    ("first iteration", SIGTERM, (2, 8)),
    ("save", SIGKILL, (2, 8)),
    ("final scoring", SIGTERM, (2, 96)),
    ("growth", SIGKILL, (2, 96)),
    ("hung step", SIGINT, (3, 96)),
]


def newest(folder):
    team = (path := folder.newest_team()) and load_team(path)
    return team and (len(team.agent_ids), team.env_steps)


def scores(folder):
    return [row | {"cpu_seconds": 0} for row in folder.rows("scores")]


@pytest.fixture(scope="module", params=ALGORITHMS)
def unbroken(request, tmp_path_factory):
    command, out = f"{tiny(request.param, ENV)} {STAGES}", tmp_path_factory.mktemp("unbroken")
    assert run(command, "--out", out) == 0
    return command, RunFolder(out)


@pytest.mark.parametrize(
    ("phase", "number"),
    [(phase, number) for phase in SAVED for number in (SIGKILL, SIGTERM) if phase != "hung step"]
    + [("hung step", SIGINT)],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_local_run_ends_as_the_unbroken_one(unbroken, phase, number, tmp_path, monkeypatch):
    (command, whole), folder = unbroken, RunFolder(tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    assert interrupted([*command.split(), "--out", "run"], phase, number) == STATUS[number]
    assert newest(folder) == SAVED[phase][number != SIGKILL]

    assert run(command, "--out", "run", "--resume") == 0
    assert all(same_weights(folder.team(size), whole.team(size)) for size in (2, 3))
    assert scores(folder) == scores(whole)
    assert folder.read_record() == whole.read_record()
    assert not folder.latest.exists()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_run_with_a_remote_runner_ends_with_the_right_team(algorithm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command, folder = (
        f"{tiny(algorithm, ENV)} {STAGES} --runners 1 --set judging_share=0 --out run",
        RunFolder("run"),
    )
    blows = BLOWS if algorithm == ALGORITHMS[0] else BLOWS[::3]  # each one starts Ray anew
    for phase, number, saved in [*blows, (None, 0, (3, 144))]:
        arguments = command.split() + ["--resume"] * folder.exists()
        assert interrupted(arguments, phase, number) == STATUS.get(number, 0), phase
        assert newest(folder) == saved, phase
    marks = [(row["size"], row["env_steps"]) for row in folder.rows("scores")]
    assert marks == [(2, 0), (2, 48), (2, 96), (2, 96), (3, 96), (3, 120), (3, 144), (3, 144)]
