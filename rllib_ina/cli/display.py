"""What the terminal shows: a progress bar and a table of scores."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table

from rllib_ina.cli.folder import Row

Show = Callable[[int, int, float | None], None]


@contextmanager
def progress_bar(console: Console, total: int) -> Iterator[Show]:
    """Yields `show(size, steps done, recent return)`. A log file gets a line every tenth."""
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f}/{task.total:,.0f} steps"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    bar = progress.Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=120,
        disable=not console.is_terminal,
    )
    task, printed = bar.add_task("starting", total=total), 0

    def show(size: int, done: int, recent: float | None) -> None:
        nonlocal printed
        text = f"team of {size}"
        if recent is not None and not math.isnan(recent):
            text += f", return {recent:.1f}"
        bar.update(task, description=text, completed=done)
        if not console.is_terminal and 10 * done // total > printed:
            printed, left = 10 * done // total, bar.tasks[0].time_remaining or 0
            console.print(f"{text}, {done:,}/{total:,} steps, {left:.0f} s left")

    with bar:
        yield show


def score_table(rows: list[Row]) -> Table:
    columns: dict[str, Callable[[Row], str]] = {
        "team": lambda row: str(row["size"]),
        "steps": lambda row: f"{row['env_steps']:,}",
        "return per agent": lambda row: (
            f"{row['return_per_agent']:.1f} ± {row['standard_error']:.1f}"
        ),
    }
    if any(row["newcomer_return"] is not None for row in rows):
        columns["newcomers"] = lambda row: (
            "" if (x := row["newcomer_return"]) is None else f"{x:.1f}"
        )
    if any(row["terminated_share"] for row in rows):
        columns["episode length"] = lambda row: f"{row['episode_length']:.3f}"
        columns["terminated"] = lambda row: f"{row['terminated_share']:.2%}"
    table = Table(box=box.SIMPLE_HEAD, caption=f"{rows[-1]['episodes']:,} fresh episodes each")
    for name in columns:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*(cell(row) for cell in columns.values()))
    return table
