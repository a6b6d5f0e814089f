"""What a comparison leaves: the curves, a page, and marl-eval's JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources
from pathlib import Path
from string import Template

from rllib_ina.errors import InputError
from rllib_ina.experiment.comparison import wording
from rllib_ina.experiment.comparison.marl_eval import to_marl_eval
from rllib_ina.experiment.comparison.runs import Study, read_study
from rllib_ina.experiment.comparison.statistics import Comparison, compare
from rllib_ina.experiment.folder import Location
from rllib_ina.experiment.plots import draw_curves
from rllib_ina.spec.sizes import label

LEGEND = "Interquartile means over seeds, with 95% bootstrap intervals. Scores are per agent."


@dataclass(frozen=True)
class Report:
    comparisons: list[Comparison]  # one for each last size
    notes: list[str]
    page: Path

    @property
    def answers(self) -> list[str]:
        """Whether growing paid, for each method that grew."""
        return [text for each in self.comparisons for text in wording.answers(each)]


def write_report(
    paths: Sequence[Location], out: Location, *, threshold: float | None = None
) -> Report:
    """Compare the runs in or below `paths`, and write the report's files into `out`."""
    check_threshold(threshold)
    study, out = read_study(paths), Path(out).expanduser().absolute()
    comparisons = compare(study, threshold)
    report = Report(comparisons, study.notes + wording.cautions(comparisons), out / "report.html")
    folders = {name: [run.folder for run in runs] for name, runs in study.methods.items()}
    out.mkdir(parents=True, exist_ok=True)
    for name in ("curves.png", "curves.svg"):
        draw_curves(folders, out / name, title=study.env)
    page = _page(study, report, (out / "curves.svg").read_text(encoding="utf-8"))
    report.page.write_text(page, encoding="utf-8")
    (out / "marl_eval.json").write_text(json.dumps(to_marl_eval(study)), encoding="utf-8")
    return report


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite number, not {threshold}.")


def _page(study: Study, report: Report, svg: str) -> str:
    runs = [
        (name, x.record.seed, x.steps, f"{x.final:.4g}", x.scores[-1]["episodes"], x.folder.path)
        for name, seeds in study.methods.items()
        for x in seeds
    ]
    heads = ["Method", "Seed", "Steps", "Final score", "Episodes", "Folder"]
    template = (resources.files(__package__) / "report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        env=escape(study.env),
        answers=_tags("p", report.answers),
        notes=_tags("li", report.notes),
        curves=svg[svg.index("<svg") :],
        legend=LEGEND,
        tables="".join(map(_figures_table, report.comparisons)),
        runs=_table(heads, runs),
    )


def _figures_table(comparison: Comparison) -> str:
    heads = [f"Team of {label(comparison.size)}", *(method.name for method in comparison.methods)]
    return _table(heads, ([name, *row] for name, row in wording.table(comparison).items()))


def _table(heads: list[str], rows: Iterable[Iterable[object]]) -> str:
    body = "".join(f"<tr>{_tags('td', row)}</tr>\n" for row in rows)
    return f"<table><thead><tr>{_tags('th', heads)}</tr></thead>\n<tbody>{body}</tbody></table>\n"


def _tags(tag: str, texts: Iterable[object]) -> str:
    return "".join(f"<{tag}>{escape(str(text))}</{tag}>" for text in texts)
