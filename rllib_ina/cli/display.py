"""What the terminal shows: a progress bar and a table of scores."""

import math
from collections.abc import Callable
from typing import Self

from rich import box, progress
from rich.console import Console
from rich.table import Table

from rllib_ina.experiment.listener import Listener
from rllib_ina.experiment.record import Row
from rllib_ina.spec.sizes import Size, label


class Terminal(Listener):
    """Shows a progress bar inside `with`. A log file gets a line every tenth instead."""

    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,.0f}/{task.total:,.0f} steps"),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=120,
            disable=not self.console.is_terminal,
        )
        self.tenths_shown = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def advance(
        self, done: int, total: int, size: Size | None = None, recent_return: float | None = None
    ) -> None:
        text = "all runs" if size is None else f"team of {label(size)}"
        if recent_return is not None and math.isfinite(recent_return):
            text += f", return {recent_return:.{decimals(recent_return)}f}"
        if not self.bar.tasks:
            self.bar.add_task(text, total=total, completed=done)
            self.bar.start()
        task = self.bar.tasks[0]
        self.bar.update(task.id, description=text, completed=done)
        if not self.console.is_terminal and 10 * done // total > self.tenths_shown:
            self.tenths_shown = 10 * done // total
            self.say(f"{text}, {done:,}/{total:,} steps, {task.time_remaining or 0:.0f} s left")

    def show_scores(self, rows: list[Row], max_episode_steps: int) -> None:
        self.console.print(_score_table(rows))
        if any(row.get("capped_share") for row in rows):
            self.say(
                f"A capped episode had not ended after {max_episode_steps:,} steps, and counts "
                "with its return until then. --max-episode-steps sets that limit."
            )


def decimals(value: float, standard_error: float = 0.0) -> int:
    """As many as give the standard error two digits or, where there is none, the value three."""
    if standard_error > 1e-6 * abs(value):  # less is rounding error
        return max(1, 1 - math.floor(math.log10(standard_error)))
    return max(1, 2 - math.floor(math.log10(abs(value)))) if 0 < abs(value) < math.inf else 1


def _score_table(rows: list[Row]) -> Table:
    def shown(row: Row, name: str) -> str:
        digits = decimals(row["return_per_agent"] or 0, row["standard_error"] or 0)
        return "" if row.get(name) is None else f"{row[name]:z.{digits}f}"

    columns: dict[str, Callable[[Row], str]] = {
        "team": lambda row: label(row["size"]),
        "steps": lambda row: f"{row['env_steps']:,}",
        "return per agent": lambda row: (
            f"{shown(row, 'return_per_agent')} ± {shown(row, 'standard_error')}"
        ),
    }
    if any("random_return" in row for row in rows):
        columns["random"] = lambda row: shown(row, "random_return")
    if any(row["newcomer_return"] is not None for row in rows):
        columns["newcomers"] = lambda row: shown(row, "newcomer_return")
    if any(row["terminated_share"] for row in rows):
        columns["episode length"] = lambda row: f"{row['episode_length']:.3f}"
        columns["terminated"] = lambda row: f"{row['terminated_share']:.2%}"
    if any(row.get("capped_share") for row in rows):
        columns["capped"] = lambda row: f"{row.get('capped_share', 0):.2%}"
    if any("is_success" in row.get("info", {}) for row in rows):
        columns["success"] = lambda row: f"{row.get('info', {}).get('is_success', math.nan):.1%}"
    table = Table(box=box.SIMPLE_HEAD, caption=f"{rows[-1]['episodes']:,} fresh episodes each")
    for name in columns:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*(cell(row) for cell in columns.values()))
    return table
