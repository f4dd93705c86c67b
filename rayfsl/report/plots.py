"""The plots of evaluation and training."""

from collections import defaultdict
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rayfsl.engine.training.run import Epoch
from rayfsl.methods.routing import Thresholds
from rayfsl.report.drawing import as_data_url, drawable, logarithmic, logarithmic_ticks, panels
from rayfsl.report.results import ClassMap, Row, TargetSummary

COLOURS = 20
REGION_COLOURS = {"near": "#1b7837", "far-easy": "#2166ac", "far-hard": "#b2182b"}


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
        (x, y), name = points[position], drawable(routed[position].name)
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
        axes.set(xlabel="ways", ylabel=label)
        logarithmic_ticks(axes, [*ticks])
    logarithmic(seconds)
    memory.set_ylim(0, memory.get_ylim()[1] * 1.1)
    figure.legend(lines, [*map(drawable, by_strategy)], frameon=False, loc="outside upper center", ncols=5)
    return figure


@as_data_url
def against_shots(rows: list[Row]) -> Figure:
    """Figure 8 of DCS: a panel to a target, at one number of ways."""
    targets, strategies = (list(dict.fromkeys(getattr(row, key) for row in rows)) for key in ("target", "strategy"))
    figure, all_axes = panels(len(targets))
    lines: dict[str, Any] = {}
    for axes, target in zip(all_axes, targets, strict=True):
        for number, strategy in enumerate(strategies):
            line = sorted(
                (row.shots, row.accuracy, row.ci95 or 0)
                for row in rows
                if (row.target, row.strategy) == (target, strategy)
            )
            if line:
                shots, accuracies, intervals = zip(*line, strict=True)
                lines[strategy] = axes.errorbar(
                    shots, accuracies, intervals, marker="o", markersize=4, color=f"C{number}"
                )
        axes.set(title=drawable(target), xlabel="shots", ylabel="accuracy, %")
        logarithmic_ticks(axes, sorted({row.shots for row in rows}))
    figure.legend([*lines.values()], [*map(drawable, lines)], frameon=False, loc="outside upper center", ncols=5)
    return figure


@as_data_url
def against_setting(rows: list[Row], targets: list[TargetSummary]) -> Figure:
    """Figure 9 of DCS: a panel to each strategy and swept setting, in one cell. Near targets are dashed."""
    curves: dict[tuple[str, str], dict[str, dict[float, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        assert row.swept
        curves[row.swept.strategy, row.swept.setting][row.target][row.swept.value] = row.accuracy
    figure, all_axes = panels(len(curves), columns=2)
    lines = {}
    for axes, ((strategy, setting), by_target) in zip(all_axes, curves.items(), strict=True):
        for number, target in enumerate(targets):
            if points := sorted(by_target[target.name].items()):
                style = {"linestyle": "--" if target.region == "near" else "-", "color": _colours(np.array(number))}
                (lines[target.name],) = axes.plot(*zip(*points, strict=True), marker=".", **style)
        axes.set(title=strategy, xlabel=setting, ylabel="accuracy, %")
        if (values := sorted({value for points in by_target.values() for value in points}))[-1] > 20 * values[0] > 0:
            logarithmic_ticks(axes, values)
    figure.legend(lines.values(), [*map(drawable, lines)], frameon=False, loc="outside right upper", fontsize=9)
    return figure


def _colours(numbers: np.ndarray) -> Any:
    return matplotlib.colormaps["tab20"]((2 * numbers + numbers // 10) % COLOURS)  # the strong ones first


@as_data_url
def class_layout(class_map: ClassMap) -> Figure:
    """Coloured by the finest level that has no more clusters than there are colours."""
    level = next((level for level in class_map.levels if max(level) < COLOURS), class_map.levels[-1])
    figure = Figure((8, 6), layout="constrained")
    axes = figure.subplots()
    points = np.array(class_map.layout)
    clusters = np.array(level[: len(points)])
    axes.scatter(points[:, 0], points[:, 1], c=_colours(clusters), s=40 if len(points) < 100 else 12)
    if len(points) <= 40:
        for name, point in zip(class_map.class_names, points, strict=False):
            axes.annotate(drawable(name), point, (5, 3), textcoords="offset points", fontsize=8)
    axes.set(xticks=[], yticks=[], title=f"t-SNE of {len(points):,} class prototypes, in {max(level) + 1} cluster(s)")
    return figure


@as_data_url
def training_curves(epochs: list[Epoch], best_epoch: int | None) -> Figure:
    """Rounds of distillation follow each other along the axis."""
    figure = Figure((11, 6), layout="constrained")
    curves_by_title: dict[str, dict[str, str | None]] = {
        "loss": {"loss": None},
        "accuracy, %": {"accuracy": "training", "validation_accuracy": "validation"},
        "learning rate": {"learning_rate": None},
        "images per second": {"images_per_second": None},
    }
    positions = np.arange(1, len(epochs) + 1)
    for axes, (title, curves) in zip(figure.subplots(2, 2).flat, curves_by_title.items(), strict=True):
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
    logarithmic(rate)
    speed.set_ylim(0, speed.get_ylim()[1] * 1.1)
    return figure
