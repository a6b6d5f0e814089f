"""What we assume of the private parts of Ray and torch."""

import os
import subprocess
import sys

import pytest
import torch
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_ina.compat.ray import LightRunnerGroup
from rllib_ina.compat.torch import _onednn, torch_threads
from toys import quick


def test_onednn_multiplies_matrices():
    x, y = torch.rand(20, 30), torch.rand(30, 40)
    torch.testing.assert_close(_onednn(x, y), x @ y)


def test_thread_settings_are_put_back():
    before = torch.get_num_threads(), torch.utils.deterministic.fill_uninitialized_memory
    with torch_threads(before[0] + 1):
        assert torch.get_num_threads() == before[0] + 1
        assert not torch.utils.deterministic.fill_uninitialized_memory
    assert (torch.get_num_threads(), torch.utils.deterministic.fill_uninitialized_memory) == before


def test_our_runner_group_has_the_attributes_of_rllibs(build, monkeypatch):
    config = build(quick()).config
    monkeypatch.setattr("ray.put", lambda x: x)
    theirs, ours = vars(EnvRunnerGroup(config=config)), vars(LightRunnerGroup(config))
    assert (ours.keys(), ours["_remote_args"]) == (theirs.keys(), theirs["_remote_args"])


@pytest.mark.slow
def test_a_ray_of_our_own_is_on_loopback_and_refuses_more_runners_than_cores():
    code = """
import os, ray, pytest
from ray._private import ray_constants
from toys import quick
ray_constants.ENABLE_RAY_CLUSTER = True  # as it is on Linux for a user who has set nothing
del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
real = ray.init

def init(*args, **kwargs):
    assert not ray_constants.ENABLE_RAY_CLUSTER
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    return real(*args, **kwargs)

ray.init = init
with pytest.raises(ValueError, match="999 runners and 0 learners need 999 cores"):
    quick(num_env_runners=999).build_algo()
assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
ray_constants.ENABLE_RAY_CLUSTER = False
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120, env=os.environ)
