"""`rllib-ina compare`: train methods over seeds, or read finished runs, and report on them."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.cli import process
from rllib_ina.cli.configs import make_config
from rllib_ina.cli.display import Terminal
from rllib_ina.cli.environment import (
    assignments_from,
    default_algorithm,
    factory_from,
    planned_teams,
    stage_configs,
)
from rllib_ina.cli.main import parser
from rllib_ina.cli.train import scoring_from
from rllib_ina.env.copies import sharing_copies
from rllib_ina.errors import InputError, nearest
from rllib_ina.experiment import Plan
from rllib_ina.experiment.comparison import wording
from rllib_ina.experiment.comparison.report import LEGEND, Report, check_threshold, write_report
from rllib_ina.experiment.comparison.statistics import Comparison
from rllib_ina.spec.sizes import label

EVALS = 10  # in a stage
READING_OPTIONS = ("targets", "out", "threshold", "config")


class Method(NamedTuple):
    algorithm: str
    paper: bool
    scratch: bool


def run(options: Namespace) -> int:
    check_threshold(options.threshold)
    paths, terminal = options.targets, Terminal()
    if len(paths) > 1 or Path(paths[0]).expanduser().is_dir():
        _refuse_training_options(options)
    else:
        plans = _plans(Namespace(**vars(options), env=paths[0]))
        from rllib_ina.experiment import RunsFailed, train_methods

        process.quieten_tune()
        try:
            with terminal:
                paths = train_methods(plans, options.out, seeds=options.seeds, listener=terminal)
        except RunsFailed as error:
            terminal.say(f"There is no report: {error}")
            return 1
    _show(write_report(paths, options.out, threshold=options.threshold), terminal.console)
    return 0


def _refuse_training_options(options: Namespace) -> None:
    defaults = vars(parser().parse_args(["compare", ".", "--out", "."]))
    for name, default in defaults.items():
        if name not in READING_OPTIONS and getattr(options, name) != default:
            raise InputError(
                f"--{name.replace('_', '-')} is for training on one environment. "
                "Given folders, compare only reads their runs."
            )


@sharing_copies()
def _plans(options: Namespace) -> dict[str, Plan]:
    factory = factory_from(options)
    default = default_algorithm(planned_teams(factory, options))
    names = [name.strip() for name in (options.methods or f"{default},scratch").split(",")]
    methods = {name: _parse(name, default) for name in names}
    if len(set(methods.values())) < len(names):
        raise InputError(f"--methods {options.methods} names one method twice.")
    plans, scoring = {}, scoring_from(options)
    scoring.setdefault("evals", EVALS)
    for name, method in methods.items():
        try:
            config = make_config(method.algorithm, method.paper, factory, assignments_from(options))
        except InputError as error:
            error.add_note(f"That is for the method {name}.")
            raise
        plans[name] = Plan(
            config, options.team, options.steps, stage_configs=stage_configs(options), **scoring
        )
    steps = max(plan.stage_steps() for plan in plans.values())  # the same for every method
    plans = {name: replace(plan, steps=steps) for name, plan in plans.items()}
    return {name: x.from_scratch() if methods[name].scratch else x for name, x in plans.items()}


def _parse(name: str, default: str) -> Method:
    known = {"scratch": Method(default, False, True)} | {
        algorithm + "+paper" * paper + "+scratch" * scratch: Method(algorithm, paper, scratch)
        for algorithm in ALGORITHMS
        for paper in (False, True)
        for scratch in (False, True)
    }
    if name not in known:
        raise InputError(
            f"Unknown method {name!r}.{nearest(name, known)} A method is scratch, or one of "
            f"{', '.join(ALGORITHMS)}, which +paper and then +scratch may follow."
        )
    return known[name]


def _show(report: Report, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(
            text.encode(console.encoding, "replace").decode(console.encoding), style=style
        )

    for comparison in report.comparisons:
        _show_table(comparison, console)
        say(f"Did growing to {label(comparison.size)} pay?", "bold")
        say("\n\n".join(wording.answers(comparison)))
    say("\n".join(["", LEGEND, *report.notes]), "dim")
    console.print(f"Report: {report.page}", soft_wrap=True)


def _show_table(comparison: Comparison, console: Console) -> None:
    """A column for each method, in as many tables as the terminal's width needs."""
    rows, names = wording.table(comparison), [method.name for method in comparison.methods]
    if not console.encoding.startswith("utf"):
        signs = str.maketrans({"≥": ">=", "≤": "<="})
        rows = {name: [cell.translate(signs) for cell in row] for name, row in rows.items()}
    widest = max(len(cell) for row in rows.values() for cell in row)
    fitting = max(1, (console.width - max(map(len, rows))) // (widest + 2))
    for start in range(0, len(names), fitting):
        part = slice(start, start + fitting)
        columns = (Column(Text(name), justify="right", overflow="fold") for name in names[part])
        table = Table(Column(no_wrap=True), *columns, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
        for name, row in rows.items():
            table.add_row(name, *map(Text, row[part]))
        console.print(table)
