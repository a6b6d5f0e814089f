"""Rewrite the tables and plots of docs/results.md and docs/environments.md.

Trained teams' figures come from the logs of the runs in experiments.txt, and baselines are played.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np
import pettingzoo
from matplotlib.figure import Figure

from experiments import HERE, RUNS, is_finished
from ina_envs import baselines
from rllib_ina.experiment import RunFolder, draw_curves
from rllib_ina.experiment.record import Row

LOGS, DOCS = HERE / "logs", HERE.parent / "docs"
KEPT = ("run.json", "scores.jsonl", "leads.jsonl")
BOX_SIZES = (2, 4, 6, 8, 16)
BASELINE_EPISODES = 10_000

VMAS = ("vmas_navigation", "vmas_balance", "vmas_transport")
FIELD_RUNS = [
    *(("foraging", method) for method in ("default", "team-dqn", "maddpg-ina")),
    *((task, "default") for task in ("wrapped", "coop", "rware", *VMAS)),
]
TEAM_SIZES = {"foraging": 3, "wrapped": 3, "coop": 4, "rware": 4}  # where the score is the team's
OURS = "rllib-ina"
RACERS = {
    "default": OURS,
    "sb3": "Stable-Baselines3's PPO",
    "rllib_ppo": "RLlib's PPO",
    "benchmarl_mappo": "BenchMARL's MAPPO",
    "benchmarl_maddpg": "BenchMARL's MADDPG",
}
ABLATIONS = {  # the runs with each part, and without it
    "the gap between two sets": ("ablation/whole", "gap"),
    "teammates' coupling": ("ablation/whole", "coupling"),
    "the cap on a block's variance": ("vmas_balance/default", "block_variance"),
    "the stretched horizon": ("vmas_balance/default", "horizon"),
}

# As published. Shi et al. count moves from zero, so 1 is added to their figures.
AUTHORS_BOX = ("−68.5", "−68.6", "−77.2", "−98.2", "")
PUBLISHED_RULE_BASED = (12.02, 13.37)
PUBLISHED_MOVES = {
    "none": (8.12, 9.98, 9.99),
    "experience": (7.65, 7.27, 7.08),
    "policy": (4.82, 4.39, 5.31),
}

pursuit_optimum = cache(baselines.pursuit_optimum)


@cache
def rule_based_moves(size: int) -> np.ndarray:
    return baselines.rule_based_moves(size, BASELINE_EPISODES)


@cache
def scripted_returns(task: str, size: int, policy: Callable) -> np.ndarray:
    env = pettingzoo.make("parallel", f"ina/{task}-v0", n_agents=size)
    return baselines.episode_returns(env.batched(BASELINE_EPISODES), policy)


def keep_logs() -> None:
    """Copy finished runs' scores into the repository, so that the page needs no checkpoints."""
    for run in filter(is_finished, RUNS.glob("*/*/*")):
        target = LOGS / run.relative_to(RUNS)
        target.mkdir(parents=True, exist_ok=True)
        for file in run.iterdir():
            if file.name in KEPT:
                shutil.copy(file, target)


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


def with_error(values: np.ndarray, digits: int = 1) -> str:
    """The mean over episodes, and its standard error."""
    error = values.std(ddof=1) / np.sqrt(len(values))
    return f"{spread([values.mean()], digits)} ± {error:.{digits}f}"


def final(name: str, size: int, key: str = "return_per_agent", digits: int = 1) -> str:
    return spread((rows[-1][key] for rows in scores(name, size)), digits)


def seeds(name: str) -> int:
    return len(runs(name))


def box_baselines() -> list[list]:
    def row(label: str, policy: Callable) -> list:
        return [label, *(with_error(scripted_returns("box_pushing", n, policy)) for n in BOX_SIZES)]

    return [
        ["Mean return per agent", *(f"{size} agents" for size in BOX_SIZES)],
        row("standing still", baselines.stand_still),
        row("a scripted controller", baselines.push_from_behind),
        ["the authors' logs", *AUTHORS_BOX],
    ]


def pursuit_baselines() -> list[list]:
    moves = [rule_based_moves(size) for size in (4, 5)]
    return [
        ["Mean moves to capture", "4 agents", "5 agents"],
        ["the optimum", *(f"{pursuit_optimum(size):.3f}" for size in (4, 5))],
        ["our rule-based team", *(with_error(x, 2) for x in moves)],
        ["… in the episodes that end early", *(with_error(x[x < 50], 2) for x in moves)],
        ["… share of episodes that last 50 moves", *(f"{np.mean(x == 50):.0%}" for x in moves)],
        ["the paper's rule-based team", *PUBLISHED_RULE_BASED],
        *([f'the paper\'s learners, sharing `"{k}"`', *x[:2]] for k, x in PUBLISHED_MOVES.items()),
    ]


def water_baselines() -> list[list]:
    returns = (scripted_returns("waterworld", size, baselines.stand_still) for size in (3, 6))
    return [
        ["Mean return per agent", "3 agents", "6 agents"],
        ["standing still", *(with_error(x, 2) for x in returns)],
    ]


def box() -> list[list]:
    def row(label: str, name: str, sixteen: str) -> list:
        return [label, seeds(name), *(final(name, n) for n in (2, 4, 6, 8)), final(sixteen, 16)]

    return [
        ["", "seeds", *(f"{size} agents" for size in BOX_SIZES)],
        row("defaults", "box/default", "box/sixteen"),
        row("`--algo mappo`, grown 2, 4, 8", "box/mappo", "box/mappo"),
        row("`.paper()`, full length", "box/paper_full", "box/paper_full"),
        *([label, "", *cells] for label, *cells in box_baselines()[1:]),
    ]


def large_teams() -> list[list]:
    name, sizes = "box/large", (2, 4, 8, 16, 32)
    return [
        ["", *(f"{size} agents" for size in sizes)],
        ["return per agent", *(final(name, size) for size in sizes)],
        ["CPU seconds of training so far", *(final(name, n, "cpu_seconds", 0) for n in sizes)],
    ]


def seconds_to(rows: list[Row], goal: float) -> float:
    """The CPU seconds until a team that has trained first scores `goal`; inf if it never does."""
    reached = (row for row in rows if row["env_steps"] and row["return_per_agent"] >= goal)
    return next((row["cpu_seconds"] for row in reached), np.inf)


def time_to_score() -> list[list]:
    """The best watched score of the full-length run at each size, and when each method had it."""

    table: list[list] = [
        ["agents", "best score", "`.paper()` gets there", "`.paper()` ends", "defaults get there"]
    ]
    for size in (2, 4, 6, 8):
        (paper,) = scores("box/paper_full", size, False)
        best = max(row["return_per_agent"] for row in paper)
        ours = (seconds_to(rows, best) for rows in scores("box/default", size, False))
        times = ([seconds_to(paper, best)], [paper[-1]["cpu_seconds"]], ours)
        table.append([size, spread([best]), *(f"{spread(each, 0)} s" for each in times)])
    return table


def curves(name: str, size: int) -> list[np.ndarray]:
    return [np.array([r["return_per_agent"] for r in rows]) for rows in scores(name, size, False)]


def largest_fall(seeds: list[np.ndarray]) -> float:
    return max((np.maximum.accumulate(curve) - curve).max() for curve in seeds)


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
        "box-pushing, MAPPO": [("box/large", size) for size in (4, 8, 16, 32)],
        "box-pushing, five times as long": [("box/long", 8)],
        "Waterworld": [("water/four", 4), ("water/five", 5), ("water/six", 6)],
        "`simple_spread`": [("spread/default", 6)],
        "`simple_spread`, Team DQN": [("discrete/default", 6)],
    }
    for label, name, size in ((label, *stage) for label, own in stages.items() for stage in own):
        if found := curves(name, size):
            ends = (spread(curve[at] for curve in found) for at in (0, -1))
            table.append([label, size, len(found), *ends, f"{largest_fall(found):.1f}"])
    return table


def water() -> list[list]:
    stages = [("water/four", 3), ("water/four", 4), ("water/five", 5), ("water/six", 6)]
    return [
        ["", *(f"{size} agents" for _, size in stages)],
        ["team", *(final(*stage) for stage in stages)],
        ["newcomers", "", *(final(*stage, "newcomer_return") for stage in stages[1:])],
    ]


def simple_spread() -> list[list]:
    def early(rows: list[Row]) -> float:
        goal = rows[0]["env_steps"] + 50_000
        return min(rows, key=lambda row: abs(row["env_steps"] - goal))["return_per_agent"]

    def row(label: str, grown: str, scratch: str) -> list:
        finals = (final(grown, 3), final(grown, 6), final(scratch, 6))
        watched = (map(early, scores(grown, 6, False)), (x[-1] for x in curves(scratch, 6)))
        return [label, f"{seeds(grown)}, {seeds(scratch)}", *finals, *map(spread, watched)]

    finals = ("3 agents", "6, grown", "6, from scratch")
    return [
        ["", "seeds", *finals, "watched: 50,000 steps after growing", "watched: scratch's end"],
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

    table: list[list] = [["", "4 from scratch", "5 from scratch", "5 grown from 4"]]
    for name in (*PUBLISHED_MOVES, "paper"):
        label = "`.paper()`, shared policy" if name == "paper" else f'`"{name}"`, our defaults'
        table.append(
            [label, cell(f"table/{name}", 4), cell(f"table/{name}_5", 5), cell(f"table/{name}", 5)]
        )
    table += [[f'`"{name}"`, as published', *figures] for name, figures in PUBLISHED_MOVES.items()]
    moves = [rule_based_moves(size) for size in (4, 5)]
    table.append(["rule-based team, ours", *(f"{x.mean():.2f} ± {x.std():.2f}" for x in moves), ""])
    table.append(["rule-based team, as published", *PUBLISHED_RULE_BASED, ""])
    return [*table, ["the optimum", *(f"{pursuit_optimum(size):.2f}" for size in (4, 5, 5))]]


def tasks() -> list[list]:
    table: list[list] = [["task", "algorithm", "seeds", "steps", "score", "CPU seconds"]]
    for task, method in FIELD_RUNS:
        if found := runs(f"{task}/{method}"):
            record, last = found[0].read_record(), [run.rows("scores")[-1] for run in found]
            scores = (row["return_per_agent"] * TEAM_SIZES.get(task, 1) for row in last)
            algorithm = f"{record.method}{' (default)' * (method == 'default')}"
            steps, seconds = f"{record.steps[0]:,}", spread((r["cpu_seconds"] for r in last), 0)
            table.append([f"`{record.env}`", algorithm, len(found), steps, spread(scores, 2)])
            table[-1].append(seconds)
    return table


def races() -> Iterator[tuple[str, dict[str, list[list[Row]]]]]:
    """For each task that a peer has run: every seed's scores, by who made them."""
    for task in dict.fromkeys(task for task, _ in FIELD_RUNS):
        logs = {label: runs(f"{task}/{name}") for name, label in RACERS.items()}
        found = {label: [run.rows("scores") for run in own] for label, own in logs.items() if own}
        if len(found) > 1 and OURS in found:
            yield task, found


def peers() -> list[list]:
    table: list[list] = [["task", "peer", "its best score", "it gets there", "we get there"]]
    shares = []  # of the time of each task's best peer
    for task, racers in races():
        ours, env = racers.pop(OURS), runs(f"{task}/default")[0].read_record().env
        by_score = {}
        for label, (rows,) in racers.items():
            best = max(row["return_per_agent"] for row in rows)
            times = [seconds_to(rows, best)], [seconds_to(seed, best) for seed in ours]
            cells = (f"{spread(x, 0)} s" if np.isfinite(x).all() else "not always" for x in times)
            table.append([f"`{env}`", label, spread([best * TEAM_SIZES.get(task, 1)], 2), *cells])
            by_score[best] = np.mean(times[1]) / times[0][0]
        shares.append(by_score[max(by_score)])
    share = f"{np.exp(np.log(shares).mean()):.2f} of its time"
    return [*table, ["geometric mean", "each task's best", "", "", share]]


def draw_races() -> None:
    found = list(races())
    figure = Figure(figsize=(3.4 * len(found), 3), layout="constrained")
    for axes, (task, racers) in zip(figure.subplots(1, len(found)), found, strict=True):
        for label, seeds in racers.items():
            colour = f"C{list(RACERS.values()).index(label)}"
            for seed, rows in enumerate(seeds):
                scores = [row["return_per_agent"] * TEAM_SIZES.get(task, 1) for row in rows]
                seconds = [row["cpu_seconds"] for row in rows]
                axes.plot(seconds, scores, colour, label=None if seed else label)
        title = runs(f"{task}/default")[0].read_record().env
        axes.set(title=title, xlabel="CPU seconds", ylabel="score")
        axes.legend(fontsize=8)
    figure.savefig(DOCS / "figures/peers.png", dpi=120)


def ablations() -> list[list]:
    table: list[list] = [["part", "task", "seeds", "with", "without"]]
    for part, (whole, without) in ABLATIONS.items():
        if found := runs(f"ablation/{without}"):
            record = found[0].read_record()
            cells = (final(x, record.sizes[0], digits=2) for x in (whole, f"ablation/{without}"))
            table.append([part, f"`{record.env}`, {record.method}", len(found), *cells])
    return table


def others() -> list[list]:
    head = ["environment", "algorithm", "size", "steps", "role"]
    table: list[list] = [[*head, "trained", "random", "best constant", "lead"]]
    for run in map(RunFolder, sorted(LOGS.glob("others/*/*"))):
        for row in run.rows("leads"):
            record, steps = run.read_record(), f"{row['env_steps']:,}"
            returns = (spread([row[way]], 2) for way in ("trained", "random", "constant"))
            named = f"`{record.env}`", record.method, row["size"], steps, row["role"]
            table.append([*named, *returns, spread([row["errors_ahead"]])])
    return table


def memory() -> list[list]:
    last = {name: runs(f"sight/{name}")[0].rows("scores")[-1] for name in ("plain", "memory")}
    return [
        ["", "without memory", "with memory"],
        ["team return", *(f"{3 * row['return_per_agent']:.2f}" for row in last.values())],
        ["CPU seconds", *(f"{row['cpu_seconds']:.0f}" for row in last.values())],
    ]


def simulators() -> list[list]:
    table: list[list] = [["simulator", "size", "steps so far", "return per agent", "random play"]]
    for label, name in {"SUMO": "sumo", "MAgent2": "magent"}.items():
        for row in runs(f"simulators/{name}")[0].rows("scores"):
            returns = (spread([row[key]], 2) for key in ("return_per_agent", "random_return"))
            table.append([label, row["size"], f"{row['env_steps']:,}", *returns])
    return table


TABLES: dict[str, list[Callable[[], list[list]]]] = {
    "results.md": [
        *(box, large_teams, time_to_score, dips, water, simple_spread, papers),
        *(pursuit, table_1, tasks, peers, ablations, others, memory, simulators),
    ],
    "environments.md": [box_baselines, pursuit_baselines, water_baselines],
}


def write_tables() -> None:
    """Each table replaces the one under the comment that has its function's name."""
    for page, tables in TABLES.items():
        text = (DOCS / page).read_text(encoding="utf-8")
        for table in tables:
            head, *body = table()
            rows = (head, ["---"] * len(head), *body)
            lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
            mark = f"<!-- {table.__name__} -->"
            text, found = re.subn(rf"{mark}\n(\|.*\n)*", "\n".join([mark, *lines, ""]), text)
            if not found:
                raise ValueError(f"docs/{page} has no line {mark}")
        (DOCS / page).write_text(text, encoding="utf-8")


def draw_figures() -> None:
    (DOCS / "figures").mkdir(exist_ok=True)
    figures = {
        "box_pushing": {"defaults": "box/default"},
        "box_pushing_paper": dict(list(compared("box").items())[:3]),
        "waterworld_paper": dict(list(compared("water").items())[:3]),
    }
    for figure, methods in figures.items():
        if found := {label: runs(name) for label, name in methods.items() if runs(name)}:
            draw_curves(found, DOCS / "figures" / f"{figure}.png")


if __name__ == "__main__":
    keep_logs()
    write_tables()
    draw_figures()
    draw_races()
