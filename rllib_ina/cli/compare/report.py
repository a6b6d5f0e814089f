"""What a comparison leaves: a table in the terminal, the curves, a page, and marl-eval's JSON."""

import json
from collections.abc import Iterable
from html import escape
from importlib import resources
from pathlib import Path
from string import Template

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rllib_ina.cli.compare import wording
from rllib_ina.cli.compare.marl_eval import to_marl_eval
from rllib_ina.cli.compare.runs import Study
from rllib_ina.cli.compare.statistics import Comparison, compare
from rllib_ina.cli.plots import draw_curves

LEGEND = "Interquartile means over seeds, with 95% bootstrap intervals. Scores are per agent."


def report(study: Study, threshold: float | None, out: Path, console: Console) -> None:
    comparisons = compare(study, threshold)
    notes = study.notes + wording.cautions(comparisons)
    folders = {name: [run.folder for run in runs] for name, runs in study.methods.items()}
    out.mkdir(parents=True, exist_ok=True)
    for name in ("curves.png", "curves.svg"):
        draw_curves(folders, out / name, title=study.env)
    page = _page(study, comparisons, notes, (out / "curves.svg").read_text(encoding="utf-8"))
    (out / "report.html").write_text(page, encoding="utf-8")
    (out / "marl_eval.json").write_text(json.dumps(to_marl_eval(study)), encoding="utf-8")

    def say(text: str, style: str = "") -> None:
        console.print(
            text.encode(console.encoding, "replace").decode(console.encoding), style=style
        )

    for comparison in comparisons:
        _print_table(comparison, console)
        say(f"Did growing to {comparison.size} pay?", "bold")
        say("\n\n".join(wording.answers(comparison)))
    say("\n".join(["", LEGEND, *notes]), "dim")
    console.print(f"Report: {out / 'report.html'}", soft_wrap=True)


def _print_table(comparison: Comparison, console: Console) -> None:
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


def _page(study: Study, comparisons: list[Comparison], notes: list[str], svg: str) -> str:
    runs = [
        (name, x.plan["seed"], x.steps, f"{x.final:.4g}", x.scores[-1]["episodes"], x.folder.path)
        for name, seeds in study.methods.items()
        for x in seeds
    ]
    heads = ["Method", "Seed", "Steps", "Final score", "Episodes", "Folder"]
    template = (resources.files(__package__) / "report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        env=escape(study.env),
        answers=_tags("p", (text for each in comparisons for text in wording.answers(each))),
        notes=_tags("li", notes),
        curves=svg[svg.index("<svg") :],
        legend=LEGEND,
        tables="".join(map(_figures_table, comparisons)),
        runs=_table(heads, runs),
    )


def _figures_table(comparison: Comparison) -> str:
    heads = [f"Team of {comparison.size}", *(method.name for method in comparison.methods)]
    return _table(heads, ([name, *row] for name, row in wording.table(comparison).items()))


def _table(heads: list[str], rows: Iterable[Iterable[object]]) -> str:
    body = "".join(f"<tr>{_tags('td', row)}</tr>\n" for row in rows)
    return f"<table><thead><tr>{_tags('th', heads)}</tr></thead>\n<tbody>{body}</tbody></table>\n"


def _tags(tag: str, texts: Iterable[object]) -> str:
    return "".join(f"<{tag}>{escape(str(text))}</{tag}>" for text in texts)
