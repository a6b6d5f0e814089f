"""Learning curves: the whole team above, its newcomers below, and each growth marked."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rllib_ina.errors import InputError
from rllib_ina.experiment.folder import Location, RunFolder
from rllib_ina.experiment.record import Record, Row, team_of
from rllib_ina.spec import sizes

Log = Literal["scores", "progress"]

PANELS = {"return_per_agent": "Whole team", "newcomer_return": "Newcomers"}
# Okabe and Ito's colours, less the yellow. Dashes tell the methods apart in grey print too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", (0, (6, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1, 1)), (0, (4, 1, 1, 1, 1, 1)))
GREY = "#444444"
BASELINE: Row = {"color": GREY, "linestyle": (0, (3, 1.5))}
MOST_POINTS = 150  # in a stage; a longer log is averaged in bins
STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E8E8E8",
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "rllib-ina",
}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def draw_run(folder: RunFolder) -> None:
    """Write `curve.png` in a run's folder."""
    record, progress, scores = folder.read_record(), folder.rows("progress"), folder.rows("scores")
    layers: dict[str, tuple[list[Row], Row]] = {
        "training, with exploration": (progress, {"color": COLOURS[5], "linewidth": 1.2}),
        "scored, without exploration": (
            [row for row in scores if not row["final"]],
            {"color": COLOURS[0], "marker": "o", "markersize": 3},
        ),
        "final score": (
            [row for row in scores if row["final"]],
            {"color": COLOURS[1], "marker": "D", "markersize": 5, "linestyle": ""},
        ),
    }
    title = f"{record.method} on {record.env}, seed {record.seed}"
    with _figure(progress + scores, title, "return per agent") as (figure, panels):
        legend = {}
        for label, (rows, style) in layers.items():
            for key, axes in panels.items():
                for steps, returns in _stages(rows, key).values():
                    lone: Row = {"marker": "."} if len(steps) == 1 else {}
                    (legend[label],) = axes.plot(steps, returns, clip_on=False, **lone | style)
        for stage, row in enumerate(row for row in scores if row["final"]):
            if (level := row.get("random_return")) is not None:
                span, axes = record.bounds[stage : stage + 2], panels["return_per_agent"]
                (legend["random play"],) = axes.plot(span, [level] * 2, linewidth=1, **BASELINE)
        _finish(figure, panels, legend, {_schedule(record): GREY})
        figure.savefig(folder.path / "curve.png")


def draw_curves(
    runs: Mapping[str, Sequence[Location]],
    file: Location,
    title: str | None = None,
    log: Log | None = None,
) -> None:
    """Write each method's interquartile mean over its runs, with a 95% band, as PNG or SVG.

    The default `log` is "scores" if every run was scored as it trained, else "progress".
    The default `title` is the environment's name.
    """
    file = Path(file).expanduser()
    kind = file.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg"):
        raise InputError(f"Curves are drawn as .png or .svg, not as {file.name}.")
    if not (runs and all(runs.values())):
        raise InputError("Curves need at least one method, and a run for each.")
    methods = {name: [RunFolder(path) for path in paths] for name, paths in runs.items()}
    log = log or ("scores" if all(map(_was_watched, methods.values())) else "progress")
    logs = {name: [folder.rows(log) for folder in folders] for name, folders in methods.items()}
    if log == "scores":  # a final score comes from other episodes, and would put a kink in a curve
        logs = {name: [_watched(rows) or rows for rows in seeds] for name, seeds in logs.items()}
    records = {name: folders[0].read_record() for name, folders in methods.items()}
    grown = [name for name, record in records.items() if record.grew]
    styles = _styles(runs, baselines=[name for name in runs if grown and name not in grown])
    title = next(iter(records.values())).env if title is None else title
    unit = "return per agent" if log == "scores" else "training return per agent"
    every_row = (row for seeds in logs.values() for rows in seeds for row in rows)
    with _figure(every_row, title, unit) as (figure, panels):
        legend = {}
        for name, seeds in logs.items():
            for key, axes in panels.items():
                _draw_bands(axes, [_stages(rows, key) for rows in seeds], styles[name])
            size = "" if name in grown else f"team of {sizes.label(records[name].sizes[0])}, "
            label = f"{name} ({size}{len(seeds)} seed{'s' * (len(seeds) > 1)})"
            legend[label] = Line2D([], [], **styles[name])
        schedules = {_schedule(records[name]): styles[name]["color"] for name in reversed(grown)}
        if len(schedules) == 1:
            schedules = dict.fromkeys(schedules, GREY)
        _finish(figure, panels, legend, schedules)
        figure.savefig(file, metadata=NO_METADATA if kind == "svg" else None)


def _watched(scores: list[Row]) -> list[Row]:
    return [row for row in scores if not row["final"]]


def _was_watched(folders: list[RunFolder]) -> bool:
    return all(_watched(folder.rows("scores")) for folder in folders)


def _styles(names: Iterable[str], baselines: list[str]) -> dict[str, Row]:
    """The first from-scratch baseline is grey, and the other methods take the colours in turn."""
    styles: dict[str, Row] = dict.fromkeys(baselines[:1], BASELINE)
    others = [name for name in names if name not in styles]
    for name, colour, dashes in zip(others, cycle(COLOURS), cycle(DASHES), strict=False):
        styles[name] = {"color": colour, "linestyle": dashes}
    return styles


def _stages(rows: list[Row], key: str) -> dict[str, np.ndarray]:
    """For each stage, [steps, returns]. No line joins two, which are two different tasks."""
    points: dict[str, dict[int, float]] = {}
    for row in rows:
        if row[key] is not None:
            points.setdefault(team_of(row), {})[row["env_steps"]] = row[key]
    return {size: _thinned(np.array(list(stage.items()))).T for size, stage in points.items()}


def _thinned(points: np.ndarray) -> np.ndarray:
    bins = np.array_split(points, min(len(points), MOST_POINTS))
    return np.array([part.mean(0) for part in bins])


def _draw_bands(axes: Axes, seeds: list[dict[str, np.ndarray]], style: Row) -> None:
    """Each stage is drawn over the steps that all the seeds in it have logged."""
    from rllib_ina.experiment.estimates import band  # one run's curve needs no SciPy

    for size in dict.fromkeys(size for stages in seeds for size in stages):
        curves = [stages[size] for stages in seeds if size in stages]
        first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
        steps = np.unique(np.clip(curves[0][0], min(first, last), last))
        middle, low, high = band(np.array([np.interp(steps, *curve) for curve in curves]))
        axes.fill_between(steps, low, high, color=style["color"], alpha=0.18, linewidth=0)
        axes.plot(steps, middle, marker="o" if len(steps) == 1 else "", **style)


def _schedule(record: Record) -> tuple[tuple[str, int, int], ...]:
    """(size, first step, last step) for each stage."""
    return tuple(
        zip(map(sizes.label, record.sizes), record.bounds, record.bounds[1:], strict=False)
    )


@contextmanager
def _figure(rows: Iterable[Row], title: str, unit: str) -> Iterator[tuple[Figure, dict[str, Axes]]]:
    """A figure, and its panels by the logged figure that each shows."""
    keys = list(PANELS)[: 1 + any(row["newcomer_return"] is not None for row in rows)]
    with matplotlib.rc_context(STYLE):
        inches = (2.5, 1.6)[: len(keys)]
        figure = Figure(figsize=(7, 1.2 + sum(inches)), layout="constrained")
        column = figure.subplots(len(keys), sharex=True, squeeze=False, height_ratios=inches)[:, 0]
        for key, axes in zip(keys, column, strict=True):
            axes.set_ylabel(f"{PANELS[key]}\n{unit}")
        column[-1].set_xlabel("Environment steps")
        column[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
        figure.align_ylabels()
        if title:
            figure.suptitle(textwrap.fill(title, 80), fontsize=11)
        yield figure, dict(zip(keys, column, strict=True))


def _finish(
    figure: Figure, panels: dict[str, Axes], legend: dict[str, Any], schedules: dict[Any, str]
) -> None:
    """Mark the growths of each schedule in its colour, name the sizes, and add the legend."""
    top = panels["return_per_agent"]
    for line, (stages, colour) in enumerate(schedules.items()):
        span = stages[-1][2] - stages[0][1]
        for size, begin, end in stages:
            top.annotate(
                f"team of {size}" if end - begin > span / 9 else size,
                ((begin + end) / 2, 1),
                (0, 4 + 11 * line),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="center",
                color=colour,
            )
            for axes in panels.values() if begin else ():
                axes.axvline(begin, color=colour, linewidth=0.7, alpha=0.6, zorder=1)
    top.margins(x=0.01)
    top.update_datalim([(stages[0][1], 0) for stages in schedules], updatey=False)
    columns = max(1, min(len(legend), 110 // (max(map(len, legend), default=0) + 9)))
    figure.set_figheight(figure.get_figheight() + 0.19 * (len(legend) // columns - 1))
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=columns)
