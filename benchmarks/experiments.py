"""Make the runs in experiments.txt that are missing, or carry on those that were interrupted."""

import os
import re
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

from rllib_ina.experiment import RunFolder

HERE = Path(__file__).parent
RUNS = HERE.parent / "runs/results"


def call(*words: str) -> None:
    print(shlex.join(words), flush=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(words, check=True, cwd=HERE.parent, env=os.environ | {"PATH": path})


def is_finished(out: Path) -> bool:
    """A peer writes its scores at its end, and has no record."""
    return (out / ("curve.png" if RunFolder(out).exists() else "scores.jsonl")).exists()


def train(pattern: str) -> None:
    for line in (HERE / "experiments.txt").read_text().splitlines():
        name, seeds, *command = line.split()
        for seed in seeds.split(",") if name != "#" else ():
            if not re.search(pattern, f"{name}/{seed}"):
                continue
            if not is_finished(out := RUNS / name / seed):
                words = [word.format(runs=RUNS, seed=seed) for word in command]
                resume = ["--resume"] * RunFolder(out).exists()
                call(*words, "--seed", seed, "--out", str(out), *resume)
            if name.startswith("others/") and not (out / "leads.jsonl").exists():
                call("python", str(HERE / "leads.py"), str(out))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="only the runs whose name/seed matches"
    )
    train(parser.parse_args().pattern)
