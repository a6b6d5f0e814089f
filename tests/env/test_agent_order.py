"""The order of a team's agents does not depend on PYTHONHASHSEED."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from rllib_ina.env.adapters.parallel import agents_of

NAMES = [f"agent_{i}" for i in range(12)]


def test_an_environment_keeps_its_own_order():
    assert agents_of(SimpleNamespace(possible_agents=["zed", "amy", 3])) == ("zed", "amy", 3)


@pytest.mark.parametrize("extra", [{"possible_agents": set(NAMES)}, {"_agent_ids": set(NAMES)}])
def test_a_set_is_sorted_by_number(extra):
    assert agents_of(SimpleNamespace(**{"possible_agents": NAMES[::-1]} | extra)) == tuple(NAMES)


PROGRAM = """
import sys
from mpe2 import simple_speaker_listener_v4
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from rllib_ina import TeamDQNConfig

def make():
    return ParallelPettingZooEnv(simple_speaker_listener_v4.parallel_env())

config = TeamDQNConfig().environment(make).debugging(seed=0)
config.training(num_steps_sampled_before_learning_starts=16)
algorithm = config.reporting(min_sample_timesteps_per_iteration=400).build_algo()
result = algorithm.train()
print(make().possible_agents[0], algorithm.agent_ids, result["team"]["return_per_agent"])
getattr(algorithm, sys.argv[1])(sys.argv[2])
"""


def test_rllibs_wrapper_gives_one_result_and_restores_under_any_hash_seed(tmp_path):
    def run(hash_seed, method):
        command = [sys.executable, "-c", PROGRAM, method, str(tmp_path)]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output(command, env=environment, text=True).split(" ", 1)

    first, result = run("0", "save_to_path")
    other_first, other_result = run("1", "restore_from_path")
    assert first != other_first  # the wrapper's own order differs
    assert result == other_result
    assert result.startswith("['speaker_0', 'listener_0'] -")
