"""The results page. `train` makes the runs in experiments.txt, and `page` its tables and plots."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from ina_envs.baselines import pursuit_optimum, rule_based_moves
from rllib_ina.cli.folder import Row, RunFolder
from rllib_ina.cli.plots import draw_curves

HERE = Path(__file__).parent
RUNS, LOGS, DOCS = HERE.parent / "runs/results", HERE / "logs", HERE.parent / "docs"


def train(pattern: str) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for line in (HERE / "experiments.txt").read_text().splitlines():
        name, seeds, *command = line.split()
        for seed in seeds.split(",") if name != "#" and re.search(pattern, name) else ():
            out = RUNS / name / seed
            words = [word.format(runs=RUNS, seed=seed) for word in command]
            words += ["--seed", seed, "--out", str(out), *["--resume"] * RunFolder(out).exists()]
            print(shlex.join(words), flush=True)
            subprocess.run(words, check=True, cwd=HERE.parent, env=os.environ | {"PATH": path})


def keep_logs() -> None:
    """Copy finished runs' scores into the repository, so that the page needs no checkpoints."""
    for plan in RUNS.glob("*/*/*/run.json"):
        if (plan.parent / "curve.png").exists():
            target = LOGS / plan.parent.relative_to(RUNS)
            target.mkdir(parents=True, exist_ok=True)
            for name in ("run.json", "scores.jsonl"):
                shutil.copy(plan.parent / name, target)


def runs(name: str) -> list[RunFolder]:
    return [RunFolder(path) for path in sorted((LOGS / name).glob("*"))]


def scores(name: str, size: int, final: bool = True) -> list[list[Row]]:
    """Each seed's scores at one size."""
    seeds = (run.rows("scores") for run in runs(name))
    found = [
        [row for row in rows if (row["size"], row["final"]) == (size, final)] for rows in seeds
    ]
    return [rows for rows in found if rows]


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The mean over seeds, and their range."""
    values = list(values)
    if not values:
        return ""
    text = f"{np.mean(values):.{digits}f}"
    if len(values) > 1:
        text += f" ({min(values):.{digits}f} to {max(values):.{digits}f})"
    return text.replace("-", "−")


def final(name: str, size: int, key: str = "return_per_agent", digits: int = 1) -> str:
    return spread((rows[-1][key] for rows in scores(name, size)), digits)


def seeds(name: str) -> int:
    return len(runs(name))


def box() -> list[list]:
    sizes = (2, 4, 6, 8)
    return [
        ["", "seeds", *(f"{size} agents" for size in (*sizes, 16))],
        [
            "defaults",
            seeds("box/default"),
            *(final("box/default", n) for n in sizes),
            final("box/sixteen", 16),
        ],
        [
            "without advice",
            seeds("box/no_advice"),
            *(final("box/no_advice", n) for n in sizes),
            final("box/no_advice", 16),
        ],
    ]


def dips() -> list[list]:
    table: list[list] = [
        ["run", "size", "seeds", "straight after growth", "at the end", "largest fall"]
    ]
    stages = {
        "box-pushing": [
            ("box/default", 4),
            ("box/default", 6),
            ("box/default", 8),
            ("box/sixteen", 16),
        ],
        "box-pushing, five times as long": [("box/long", 8)],
        "box-pushing without advice": [("box/no_advice", n) for n in (4, 6, 8, 16)],
        "Waterworld": [("water/four", 4), ("water/five", 5), ("water/six", 6)],
        "`simple_spread`": [("spread/default", 6)],
        "`simple_spread`, Team DQN": [("discrete/default", 6)],
    }
    for label, name, size in ((label, *stage) for label, own in stages.items() for stage in own):
        if curves := [
            np.array([r["return_per_agent"] for r in rows]) for rows in scores(name, size, False)
        ]:
            fall = max((np.maximum.accumulate(curve) - curve).max() for curve in curves)
            ends = (spread(curve[at] for curve in curves) for at in (0, -1))
            table.append([label, size, len(curves), *ends, f"{fall:.1f}"])
    return table


def water() -> list[list]:
    stages = [("water/four", 3), ("water/four", 4), ("water/five", 5), ("water/six", 6)]
    return [
        ["", *(f"{size} agents" for _, size in stages)],
        ["team", *(final(*stage) for stage in stages)],
        ["newcomers", "", *(final(*stage, "newcomer_return") for stage in stages[1:])],
    ]


def simple_spread() -> list[list]:
    def row(label: str, grown: str, scratch: str) -> list:
        early = spread(
            next(r for r in rows if r["env_steps"] - rows[0]["env_steps"] >= 50_000)[
                "return_per_agent"
            ]
            for rows in scores(grown, 6, False)
        )
        return [
            label,
            f"{seeds(grown)}, {seeds(scratch)}",
            final(grown, 3),
            early,
            final(grown, 6),
            final(scratch, 6),
        ]

    return [
        [
            "",
            "seeds (grown, scratch)",
            "3 agents",
            "50,000 steps after growing to 6",
            "6, grown",
            "6, from scratch",
        ],
        row("MADDPG-INA", "spread/default", "spread/scratch"),
        row("Team DQN", "discrete/default", "discrete/scratch"),
    ]


def compared(task: str) -> dict[str, str]:
    return {
        "MADDPG-INA, paper": f"{task}/paper_ina",
        "MADDPG, paper": f"{task}/paper_maddpg",
        "DyMA-CL, paper": f"{task}/paper_dyma",
        "defaults, grown": "box/default" if task == "box" else "water/four",
        "defaults, from scratch": f"{task}/scratch",
    }


def papers() -> list[list]:
    table: list[list] = [
        ["", "seeds", "box-pushing, 2", "4", "its newcomers", "Waterworld, 3", "4", "its newcomer"]
    ]
    for (label, on_box), on_water in zip(
        compared("box").items(), compared("water").values(), strict=True
    ):
        table.append([label, f"{seeds(on_box)}, {seeds(on_water)}"])
        for name, first in ((on_box, 2), (on_water, 3)):
            joined = "" if "scratch" in name else final(name, 4, "newcomer_return")
            table[-1] += [
                final(name.replace("paper_maddpg", "paper_ina"), first),
                final(name, 4),
                joined,
            ]
    return table


def pursuit() -> list[list]:
    name = "pursuit/default"
    return [
        ["", "4 predators", "5, grown from 4"],
        ["moves to capture", *(final(name, n, "episode_length", 3) for n in (4, 5))],
        ["the optimum", *(f"{pursuit_optimum(n):.3f}" for n in (4, 5))],
        ["share captured", *(final(name, n, "terminated_share", 4) for n in (4, 5))],
    ]


def table_1() -> list[list]:
    def cell(name: str, size: int) -> str:
        mean, deviation = (
            final(name, size, key, 2) for key in ("episode_length", "episode_length_deviation")
        )
        return mean and f"{mean} ± {deviation}"

    published = {
        "none": (8.12, 9.98, 9.99),
        "experience": (7.65, 7.27, 7.08),
        "policy": (4.82, 4.39, 5.31),
    }
    table: list[list] = [["", "4 from scratch", "5 from scratch", "5 grown from 4"]]
    for name in (*published, "paper"):
        label = "`.paper()`, shared policy" if name == "paper" else f'`"{name}"`, our defaults'
        table.append(
            [label, cell(f"table/{name}", 4), cell(f"table/{name}_5", 5), cell(f"table/{name}", 5)]
        )
    table += [[f'`"{name}"`, as published', *figures] for name, figures in published.items()]
    moves = [rule_based_moves(size, 10_000, 0) for size in (4, 5)]
    table.append(["rule-based team, ours", *(f"{x.mean():.2f} ± {x.std():.2f}" for x in moves), ""])
    table.append(["rule-based team, as published", 12.02, 13.37, ""])
    return [*table, ["the optimum", *(f"{pursuit_optimum(size):.2f}" for size in (4, 5, 5))]]


TABLES: list[Callable[[], list[list]]] = [box, dips, water, simple_spread, papers, pursuit, table_1]


def page() -> None:
    keep_logs()
    text = (DOCS / "results.md").read_text(encoding="utf-8")
    for table in TABLES:
        head, *body = table()
        lines = [
            "| " + " | ".join(map(str, row)) + " |" for row in (head, ["---"] * len(head), *body)
        ]
        mark = f"<!-- {table.__name__} -->"
        text = re.sub(rf"{mark}\n(\|.*\n)*", "\n".join([mark, *lines, ""]), text)
    (DOCS / "results.md").write_text(text, encoding="utf-8")
    (DOCS / "figures").mkdir(exist_ok=True)
    figures = {
        "box_pushing": {"defaults": "box/default", "without advice": "box/no_advice"},
        "box_pushing_paper": dict(list(compared("box").items())[:3]),
        "waterworld_paper": dict(list(compared("water").items())[:3]),
    }
    for figure, methods in figures.items():
        if found := {label: runs(name) for label, name in methods.items() if runs(name)}:
            draw_curves(found, DOCS / "figures" / f"{figure}.png")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "page"])
    parser.add_argument("pattern", nargs="?", default="", help="train only the runs that match")
    options = parser.parse_args()
    train(options.pattern) if options.command == "train" else page()
