"""What a job prints when it ends."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from rayfsl.report import tables
from rayfsl.report.comparison import Comparison
from rayfsl.report.results import Results
from rayfsl.report.text import plain
from rayfsl.report.training import TrainingResults

Outcome = Results | TrainingResults | Comparison
TONES = {"better": "green", "worse": "red", "": ""}


def print_outcome(outcome: Outcome | dict[str, Outcome]) -> None:
    """Of a chain, the last stage in full."""
    if isinstance(outcome, dict):
        *earlier, last = outcome.items()
        _print([], [f"{name}: {each.config['out']}/report.html" for name, each in earlier])
        outcome = last[1]
    out = outcome.config["out"]
    report = [f"Report: {out}/report.html"] if out else []
    if isinstance(outcome, TrainingResults):
        _print([], [*outcome.summary(), *report, f"Use it with: --backbone {out}"])
    elif isinstance(outcome, Comparison):
        _print(outcome.tables(), [*outcome.notes, *report])
    else:
        accuracies = tables.accuracy_tables(outcome)
        is_uneven = any(table.note for table in accuracies)
        differences = tables.accuracy_tables(outcome, paired=True) if is_uneven else []
        shown = tables.target_table(outcome, False), *accuracies, *differences, tables.budget_table(outcome)
        _print(filter(None, shown), [*tables.notes(outcome), *report, f"Results: {out}/results.json"])


def _print(shown: Iterable[tables.Table], lines: list[str]) -> None:
    console = Console(soft_wrap=True)
    for table in shown:
        drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
        for position, heading in enumerate(table.header):
            drawn.add_column(plain(heading), justify="right" if position else "left", no_wrap=True)
        for row in table.rows:
            drawn.add_row(*(plain(entry.text, TONES[entry.tone]) for entry in row))
        console.print(plain(f"\n{table.title}", "bold"))
        Console(width=10_000).print(drawn)  # a figure is never cut to fit the window
        if table.note:
            console.print(plain(table.note))
    console.print(plain("\n".join(["", *lines])))
