import os
import shlex
import sys
from contextlib import chdir
from importlib.metadata import entry_points

import pytest
import ray


@pytest.fixture(autouse=True, scope="module")
def own_ray():
    """A module neither inherits another's Ray, with its resources and paths, nor leaves one."""
    ray.shutdown()
    yield
    ray.shutdown()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `rllib-ina` in this process, in `tmp_path`, and returns what it printed."""
    [script] = entry_points(group="console_scripts", name="rllib-ina")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"])

    def command(line):
        capsys.readouterr()
        with chdir(tmp_path):
            assert script.load()(shlex.split(line)) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return command
