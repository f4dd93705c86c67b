"""What the plots share: each becomes SVG in a data URL."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

# Names are plain text, and the browser draws them, so any script works.
STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rayfsl",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def as_data_url(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        content = io.BytesIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*arguments, **options).savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"

    return drawn


def panels(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((11 if columns > 1 else 7, 3.4 * rows + 0.6), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def logarithmic_ticks(axes: Axes, ticks: list[float]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks], rotation=60, fontsize=8)
    axes.set_xticks([], minor=True)


def logarithmic(axes: Axes) -> None:
    """With plain labels, since the default ones are mathematics."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:.3g}" if np.ptp(np.log10(axes.get_ylim())) < 1 else "")


def drawable(name: str) -> str:
    """Short, and without the control characters that SVG cannot hold."""
    return "".join(each if each.isprintable() else "?" for each in name[:40])
