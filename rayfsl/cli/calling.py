"""From a command's flags to its Python function."""

from collections.abc import Callable
from typing import Any

from rayfsl.cli.printing import report_outcome
from rayfsl.errors import RayfslError


def call(job: Callable[..., Any], flags: dict[str, Any], keys: dict[str, str] | None = None) -> None:
    """`keys` has the dotted key of each flag that stands for a setting inside a section."""

    def with_settings() -> Any:
        assignments = flags.pop("set_keys", None) or ()
        settings = {(keys or {}).get(name, name): value for name, value in flags.items() if value not in (None, [])}
        for assignment in assignments:
            key, separator, value = assignment.partition("=")
            if not separator:
                raise RayfslError(f"--set takes KEY=VALUE, such as near.components=64, not {assignment!r}.")
            settings[key] = value
        return job(**settings)

    report_outcome(with_settings)
