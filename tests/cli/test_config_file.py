"""A file of settings means what its flags would."""

import pytest

from rllib_ina import InputError
from rllib_ina.cli.main import read_options

FILE = """\
env: my_task:make  # é
team: [2, 4]
steps: 200k, 1e5
paper: no
resume: yes
from: runs/old
max-episode-steps: 50
seed:
set:
  lr: 1e-3
  explore: no
  sharing: none
  replay_buffer_config: {capacity: 50k}
  epsilon: [[0, 1], [2k, 5e-2]]
env_arg: {map: 8m, lights: 'off', note: "a=b", shape: [3, 4]}
stage_arg: {2: {width: 15}}
"""
FLAGS = """my_task:make --team 2,4 --steps 200000,100000 --resume --from runs/old
--max-episode-steps 50 --set lr=0.001 --set explore=false --set sharing=none
--set replay_buffer_config={'capacity':50000} --set epsilon=[[0,1],[2000,0.05]] --env-arg map=8m
--env-arg lights='off' --env-arg note=a=b --env-arg shape=[3,4] --stage-arg 2:width=15"""


@pytest.fixture
def read(tmp_path):
    def read(text, *flags, command="train", encoding="utf-8"):
        (tmp_path / "run.yaml").write_bytes(text.encode(encoding))
        return read_options([command, *flags, "--config", str(tmp_path / "run.yaml")])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_gives_the_options_that_its_flags_do(read, encoding, line_end):
    options = read(FILE.replace("\n", line_end), encoding=encoding)
    assert vars(options) | {"config": None} == vars(read_options(["train", *FLAGS.split()]))


def test_a_flag_wins(read):
    options = read(FILE, "other:make", "--team", "3", "--set", "lr=0.5")
    assert (options.env, options.team, dict(options.set)["lr"]) == ("other:make", [3], 0.5)


def test_compare_takes_a_file(read):
    options = read("env: a:b\nout: here\nmethods: [mappo, scratch]", command="compare")
    assert (options.targets, options.methods) == (["a:b"], "mappo,scratch")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env: a\n\nstep: 3", "line 3: there is no key 'step'.*'steps'"),
        ("env: a\nsteps: many", "line 2: steps: 'many' is not a whole number"),
        ("env: a\nalgo: ppo", "line 2: algo: invalid choice"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("set: lr=1", "line 1: this must be a mapping"),
        ("paper: maybe", "true or false"),
        ("env: a\n\tteam: 2", "not YAML.*line 2"),
        ("", "Name the environment"),
    ],
)
def test_a_fault_is_named_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
