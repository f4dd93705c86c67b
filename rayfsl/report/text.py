"""Small pieces of wording."""

import json
from datetime import timedelta
from typing import Any

from rich.text import Text


def plain(text: str, style: str = "") -> Text:
    """Text that a terminal shows as it is: no markup, and no control characters from a file's name."""
    return Text("".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text), style)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def settings_text(config: dict[str, Any]) -> str:
    """JSON, which is also YAML."""
    return json.dumps(config, indent=2, ensure_ascii=False)
