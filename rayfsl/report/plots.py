"""Plots, as SVG in data URLs."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from rayfsl.engine.training.run import Epoch
from rayfsl.methods.routing import Thresholds
from rayfsl.report.results import ClassMap, Row, TargetSummary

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
REGION_COLOURS = {"near": "#1b7837", "far-easy": "#2166ac", "far-hard": "#b2182b"}


def as_data_url(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        content = io.BytesIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*arguments, **options).savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"

    return drawn


@as_data_url
def plane(targets: list[TargetSummary], thresholds: Thresholds) -> Figure:
    figure = Figure((9, 5.5), layout="constrained")
    axes = figure.subplots()
    routed = [target for target in targets if target.region]
    points = np.array([(target.routed_distance, target.routed_difficulty) for target in routed])
    for region, colour in REGION_COLOURS.items():
        axes.scatter(*points[[target.region == region for target in routed]].T, color=colour, label=region)
    axes.axvline(thresholds.distance, color="grey", linestyle="--", linewidth=1)
    axes.update_datalim([(thresholds.distance, thresholds.difficulty)])
    axes.margins(0.15, 0.1)
    right = axes.get_xlim()[1]
    axes.plot([thresholds.distance, right], [thresholds.difficulty] * 2, "--", color="grey", linewidth=1, scalex=False)

    # From the bottom up, lift each name clear of those already placed.
    width, height = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    placed: list[tuple[float, float, float]] = []
    for position in points[:, 1].argsort():
        (x, y), name = points[position], _drawable(routed[position].name)
        start, end, level = x + 0.012 * width, x + (0.012 + 0.009 * len(name)) * width, y
        while any(start < stop and begin < end and abs(level - at) < 0.034 * height for begin, stop, at in placed):
            level += 0.01 * height
        placed.append((start, end, level))
        line = {"arrowstyle": "-", "color": "silver", "relpos": (0, 0.5), "shrinkA": 0} if level > y else None
        axes.annotate(name, (x, y), (start, level), fontsize=9, va="center", arrowprops=line)
    is_fixed = thresholds.rule == "fixed"
    axes.set_xlabel("scale-free distance" if is_fixed else "domain distance (Eq. 1)")
    axes.set_ylabel("held-out difficulty" if is_fixed else "difficulty (Eq. 2; held-out for small targets)")
    axes.legend(frameon=False, loc="upper left")
    return figure


@as_data_url
def against_ways(rows: list[Row]) -> Figure:
    """Accuracy, time and memory of one target at one number of shots."""
    figure = Figure((11, 3.8), layout="constrained")
    accuracy, seconds, memory = figure.subplots(1, 3)
    by_strategy = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.ways):
        by_strategy[row.strategy].append(row)
    lines = []
    for line in by_strategy.values():
        ways = [row.ways for row in line]
        intervals = [row.ci95 or 0 for row in line]
        lines.append(accuracy.errorbar(ways, [row.accuracy for row in line], intervals, marker="o", markersize=4))
        seconds.plot(ways, [row.seconds_per_episode for row in line], marker="o", markersize=4)
        memory.plot(ways, [row.peak_memory_mb for row in line], marker="o", markersize=4)
    ticks = sorted({row.ways for row in rows})
    for axes, label in ((accuracy, "accuracy, %"), (seconds, "seconds per episode"), (memory, "peak memory, MB")):
        axes.set(xscale="log", xlabel="ways", ylabel=label)
        axes.set_xticks(ticks, map(str, ticks), rotation=60, fontsize=8)
        axes.xaxis.set_minor_locator(NullLocator())
    _logarithmic(seconds)
    memory.set_ylim(0, memory.get_ylim()[1] * 1.1)
    figure.legend(lines, [*map(_drawable, by_strategy)], frameon=False, loc="outside upper center", ncols=5)
    return figure


@as_data_url
def class_layout(class_map: ClassMap) -> Figure:
    """Coloured by the finest level that has no more clusters than there are colours."""
    colours = matplotlib.colormaps["tab20"]
    level = next((level for level in class_map.levels if max(level) < colours.N), class_map.levels[-1])
    figure = Figure((8, 6), layout="constrained")
    axes = figure.subplots()
    points = np.array(class_map.layout)
    clusters = np.array(level[: len(points)])
    shades = colours((2 * clusters + clusters // 10) % colours.N)  # the strong ones first
    axes.scatter(points[:, 0], points[:, 1], c=shades, s=40 if len(points) < 100 else 12)
    if len(points) <= 40:
        for name, point in zip(class_map.class_names, points, strict=False):
            axes.annotate(_drawable(name), point, (5, 3), textcoords="offset points", fontsize=8)
    axes.set(xticks=[], yticks=[], title=f"t-SNE of {len(points):,} class prototypes, in {max(level) + 1} cluster(s)")
    return figure


@as_data_url
def training_curves(epochs: list[Epoch], best_epoch: int | None) -> Figure:
    """Rounds of distillation follow each other along the axis."""
    figure = Figure((11, 6), layout="constrained")
    panels: dict[str, dict[str, str | None]] = {
        "loss": {"loss": None},
        "accuracy, %": {"accuracy": "training", "validation_accuracy": "validation"},
        "learning rate": {"learning_rate": None},
        "images per second": {"images_per_second": None},
    }
    positions = np.arange(1, len(epochs) + 1)
    for axes, (title, curves) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        for field, label in curves.items():
            if getattr(epochs[0], field) is not None:
                axes.plot(positions, [getattr(each, field) for each in epochs], marker=".", label=label)
        for position, epoch in enumerate(epochs):
            if epoch.round and epoch.epoch == 1:
                axes.axvline(position + 0.5, color="silver", linewidth=1)
        axes.set(xlabel="epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _, accuracy, rate, speed = figure.axes
    if best_epoch:
        accuracy.axvline(best_epoch, color="grey", linestyle="--", linewidth=1, label="kept")
    accuracy.legend(frameon=False)
    _logarithmic(rate)
    speed.set_ylim(0, speed.get_ylim()[1] * 1.1)
    return figure


def _logarithmic(axes: Axes) -> None:
    """With plain labels, since the default ones are mathematics."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:.3g}" if np.ptp(np.log10(axes.get_ylim())) < 1 else "")


def _drawable(name: str) -> str:
    """Short, and without the control characters that SVG cannot hold."""
    return "".join(each if each.isprintable() else "?" for each in name[:40])
