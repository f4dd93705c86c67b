"""Messages and progress bars."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from rayfsl.report.text import duration, plain

LOG_INTERVAL_SECONDS = 20  # between progress lines, where bars cannot be drawn


class Reporter:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, soft_wrap=True)

    def say(self, message: str) -> None:
        self.console.print(plain(message))

    @contextmanager
    def stage(self, title: str, total: int, unit: str, logs: bool = True) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number of units just finished. `logs` prints where no bar is drawn."""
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
            if logs and not is_live and now - logged > LOG_INTERVAL_SECONDS and done < total:
                logged = now
                self.say(f"{title}: {done:,}/{total:,} {unit}, {duration((now - start) * (total / done - 1))} left")

        bars.start()
        try:
            yield advance
        finally:
            if is_live:
                bars.stop()
        self.say(f"{title}: {bars.tasks[0].completed:,} {unit} in {duration(time.monotonic() - start)}")
