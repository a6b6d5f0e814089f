"""Imports point one way, and light entry points stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    *("spec", "compat", "nn", "data", "rules", "guard", "transfer", "inference", "train", "env"),
    *("rllib", "algorithms", "experiment", "cli"),
]


def nodes_in(folder):
    return [
        node for file in folder.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))
    ]


def imported_by(folder):
    nodes = nodes_in(folder)
    names = {
        f"{n.module}.{x.name}" for n in nodes if isinstance(n, ast.ImportFrom) for x in n.names
    }
    return names | {x.name for n in nodes if isinstance(n, ast.Import) for x in n.names}


def test_the_layers_are_all_the_packages():
    assert {file.parent.name for file in ROOT.glob("rllib_ina/*/__init__.py")} == {*LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    forbidden = [f"rllib_ina.{above}." for above in LAYERS[LAYERS.index(layer) + 1 :]]
    if layer != "compat" and LAYERS.index(layer) < LAYERS.index("rllib"):
        forbidden += ["ray", "rllib_ina.compat.ray"]
    imported = imported_by(ROOT / "rllib_ina" / layer)
    assert imported and not [name for name in imported if name.startswith(tuple(forbidden))]


def test_the_environments_stand_alone():
    imported = imported_by(ROOT / "envs")
    assert not [name for name in imported if name.startswith(("ray", "torch", "rllib_ina"))]


@pytest.mark.parametrize("layer", LAYERS)
def test_only_compat_imports_private_modules_and_only_the_cli_sets_the_process_up(layer):
    folder = ROOT / "rllib_ina" / layer
    private = [x for x in imported_by(folder) if x.startswith(("ray", "torch")) and "._" in x]
    assert layer == "compat" or not private
    stores = [n for n in nodes_in(folder) if isinstance(getattr(n, "ctx", None), ast.Store)]
    code = "".join(file.read_text(encoding="utf-8") for file in folder.rglob("*.py"))
    changes = any(ast.unparse(node).startswith("os.environ") for node in stores)
    assert layer == "cli" or not (changes or "environ.setdefault" in code or "mallopt" in code)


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
