"""Imports point one way, and light entry points stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CORE = ("spec", "nn", "data", "rules", "transfer", "inference", "train", "env")
ABOVE = ("ray", "rllib_ina.rllib", "rllib_ina.algorithms", "rllib_ina.cli")
FORBIDDEN = {f"rllib_ina/{package}": ABOVE for package in CORE} | {
    "rllib_ina/rllib": ABOVE[2:],
    "rllib_ina/algorithms": ABOVE[3:],
    "envs/ina_envs": ("ray", "torch", "rllib_ina"),
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_one_way(package):
    nodes = [
        n for file in (ROOT / package).rglob("*.py") for n in ast.walk(ast.parse(file.read_bytes()))
    ]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    }
    assert imported
    assert not [name for name in imported if name.startswith(FORBIDDEN[package])]


def test_the_package_help_and_check_load_neither_ray_nor_torch():
    code = """
import sys, rllib_ina
from rllib_ina.cli.main import main, parser
parser().format_help()
assert main(["check", "ina/box_pushing-v0", "--team", "2,3"]) == 0
assert not {"ray", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_local_run_starts_no_ray(tmp_path):
    code = f"""
import ray
from rllib_ina import MADDPGINA
from toys import quick
algorithm = quick(evaluation_interval=1).build_algo()
algorithm.train()
algorithm.add_agents(1)
algorithm = MADDPGINA.from_checkpoint(algorithm.save_to_path({str(tmp_path)!r}))
algorithm.set_weights(algorithm.get_weights())
assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 10
assert not ray.is_initialized()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
