"""Messages, progress bars and closing tables."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable

from rayfsl.report import tables
from rayfsl.report.results import Results
from rayfsl.report.text import duration, plain

LOG_INTERVAL_SECONDS = 20  # between progress lines, where bars cannot be drawn
TONES = {"better": "green", "worse": "red", "": ""}


class Reporter:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, soft_wrap=True)

    def say(self, message: str) -> None:
        self.console.print(plain(message))

    @contextmanager
    def stage(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number of units just finished."""
        columns = (
            progress.TextColumn(title),
            progress.BarColumn(),
            progress.TextColumn(f"{{task.completed:,}}/{total:,} {unit}"),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
        )
        is_live = self.console.is_terminal
        bars = progress.Progress(
            *columns, console=self.console, transient=True, disable=not is_live, speed_estimate_period=3600
        )
        bar = bars.add_task(title, total=total)
        start = logged = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal logged
            bars.advance(bar, amount)
            done, now = bars.tasks[0].completed, time.monotonic()
            if not is_live and now - logged > LOG_INTERVAL_SECONDS and done < total:
                logged = now
                self.say(f"{title}: {done:,}/{total:,} {unit}, {duration((now - start) * (total / done - 1))} left")

        bars.start()
        try:
            yield advance
        finally:
            if is_live:
                bars.stop()
        self.say(f"{title}: {bars.tasks[0].completed:,} {unit} in {duration(time.monotonic() - start)}")


def print_results(results: Results) -> None:
    console = Console()
    shown = [
        tables.target_table(results, with_reasons=False),
        *tables.accuracy_tables(results),
        tables.budget_table(results),
    ]
    for table in filter(None, shown):
        drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
        for position, heading in enumerate(table.header):
            drawn.add_column(plain(heading), justify="right" if position else "left", no_wrap=True)
        for row in table.rows:
            drawn.add_row(*(plain(entry.text, TONES[entry.tone]) for entry in row))
        console.print(plain(f"\n{table.title}", "bold"), soft_wrap=True)
        Console(width=10_000).print(drawn)  # a figure is never cut to fit the window
        if table.note:
            console.print(plain(table.note), soft_wrap=True)
    console.print()
    for note in tables.notes(results):
        console.print(plain(note), soft_wrap=True)
    out = results.config["out"]
    console.print(plain(f"Report: {out}/report.html\nResults: {out}/results.json"), soft_wrap=True)
