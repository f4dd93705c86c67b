"""Small pieces of wording."""

from collections.abc import Iterable
from datetime import timedelta

from rich.text import Text


def plain(text: str, style: str = "") -> Text:
    """Text that a terminal shows as it is: no markup, and no control characters from a file's name."""
    return Text("".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text), style)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def some_of(names: Iterable[str], shown: int = 3) -> str:
    names = list(names)
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")
