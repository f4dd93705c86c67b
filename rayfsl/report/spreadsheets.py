"""CSV files in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

FORMULA = re.compile(r"\s*(?![-+]\d+(\.\d+)?\Z)[-=+@]")  # a spreadsheet would run it; a signed number is harmless


def as_csv(header: Sequence[str], lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(
        [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in line] for line in lines
    )
    return text.getvalue().encode()


def safe_path(path: str) -> str:
    """The same file, written so that it needs no quote in front."""
    return f"./{path}" if FORMULA.match(path) else path
