"""The papers' published accuracies, beside ours.

`papers.json` holds them by table, target, strategy and `WAYSxSHOTS`, under the names that the recipes use.
"""

import json
from collections import defaultdict
from functools import cache
from importlib.resources import files

from rayfsl.report.results import Row
from rayfsl.report.tables import Table, cell_title, entries

NOTE = "The paper's figures are from its own data, weights and settings, so they compare only where this run has those."


def paper_tables(paper: str | None, rows: list[Row], backbone: str = "") -> list[Table]:
    if paper is None:
        return []
    lines = defaultdict(list)
    for row in rows:
        columns = _figures()[paper].get(row.target, {})
        names = (f"{backbone}/{row.strategy}", row.strategy, row.strategy.rpartition("/")[2])
        column = next((columns[name] for name in names if name in columns), {})
        if figure := column.get(f"{row.ways}x{row.shots}"):
            figures = f"{row.accuracy:.1f}", f"{figure:.1f}", f"{row.accuracy - figure:+.1f}"
            lines[row.target].append(entries(cell_title(row.ways, row.shots), row.strategy, *figures))
    header = ["episodes", "strategy", "ours", "paper", "difference"]
    if not lines:
        return [
            Table(
                "Beside the paper",
                header,
                [],
                f"Nothing here is in {paper}, whose targets are named {', '.join(_figures()[paper])}.",
            )
        ]
    return [Table(f"{target}: beside the paper", header, each, NOTE) for target, each in lines.items()]


@cache
def _figures() -> dict[str, dict[str, dict[str, dict[str, float]]]]:
    return json.loads((files(__package__) / "papers.json").read_text())
