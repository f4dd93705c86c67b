"""Results arranged as tables of text, for the terminal and the page alike."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from rayfsl.report.results import Results, Row, Skipped

SHOWN_CLASSES = 30  # in a table for the terminal
FEWER_EPISODES = "* On fewer episodes than the rest of its line: compare by the paired difference, as a mean does."


@dataclass(frozen=True)
class Entry:
    text: str
    tone: str = ""  # "better" or "worse" where a paired interval excludes zero


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Entry]]
    note: str = ""


def cell_title(ways: int, shots: int) -> str:
    return f"{ways:,}-way {shots}-shot" if ways else "Meta-Dataset episodes"


def target_table(results: Results, with_reasons: bool) -> Table | None:
    header = ["target", "classes", "images", "unreadable", "distance", "scale-free", "difficulty", "held-out", "region"]
    rows = []
    for target in results.targets:
        if target.region:
            measures = target.domain_distance, target.scale_free_distance, target.difficulty, target.held_out_difficulty
            texts = [
                target.name,
                *(f"{count:,}" for count in (target.classes, target.images, len(target.unreadable))),
                *(f"{each:.3f}" for each in measures),
            ]
            rows.append(entries(*texts, target.region, *[target.reason] * with_reasons))
    if not rows or not results.thresholds:
        return None
    note = (
        f"Routed by the {results.thresholds.rule} rule: distance {results.thresholds.distance:.3f}, "
        f"difficulty {results.thresholds.difficulty:.3f}."
    )
    return Table("Distance and difficulty", header + ["why"] * with_reasons, rows, note)


def accuracy_tables(results: Results, paired: bool = False) -> list[Table]:
    return accuracy_grids(results.results, results.skipped, results.job == "manyway", paired)


def accuracy_grids(rows: list[Row], skipped: list[Skipped], against_ways: bool, paired: bool) -> list[Table]:
    """A table to a cell with a line to a target; or `against_ways`, a table to a target with a line to the ways."""
    grids: dict[str, dict[str, dict[str, Row]]] = defaultdict(dict)
    against_ways = against_ways and all(row.ways for row in rows)

    def line_of(target: str, ways: int, shots: int) -> dict[str, Row]:
        if not against_ways:
            return grids[cell_title(ways, shots)].setdefault(target, {})
        return grids[f"{target}, {shots}-shot"].setdefault(f"{ways:,}", {})

    for row in rows:
        if not row.swept:  # those are plotted
            line_of(row.target, row.ways, row.shots)[row.strategy] = row
    for each in skipped:
        line_of(each.target, each.ways, each.shots)
    tables = (_accuracy_table(title, lines, against_ways, paired) for title, lines in grids.items())
    return [table for table in tables if len(table.header) > 1]


def _accuracy_table(title: str, lines: dict[str, dict[str, Row]], against_ways: bool, paired: bool) -> Table:
    rows = [row for line in lines.values() for row in line.values() if row.versus or not paired]
    strategies = list(dict.fromkeys(row.strategy for row in rows))
    body = []
    for name, line in lines.items():
        most = max((row.episodes for row in line.values()), default=0)
        cells = [_entry(line[each], paired, most) if each in line else Entry("-") for each in strategies]
        body.append([Entry(name), *(cells if line else [Entry("skipped")] * len(strategies))])
    complete = [
        line
        for line in lines.values()
        if strategies and all(each in line and (line[each].versus or not paired) for each in strategies)
    ]
    if not against_ways and len(complete) > 1:
        means = (_mean(complete, each, paired) for each in strategies)
        body.append(entries(f"mean of {len(complete)}", *means))
    references = {row.versus for row in rows}
    versus = rows[0].versus if len(references) == 1 else "the first run's like-named strategy, or else its first"
    starred = any(entry.text.endswith("*") for line in body for entry in line[1:])
    return Table(
        f"{title}: paired difference from {versus}" if paired else f"{title}: accuracy, %",
        ["ways" if against_ways else "target", *strategies],
        body,
        FEWER_EPISODES if starred else "",
    )


def _entry(row: Row, paired: bool, most_episodes: int) -> Entry:
    tone = ""
    if row.difference is not None and row.difference_ci95 is not None and abs(row.difference) > row.difference_ci95:
        tone = "better" if row.difference > 0 else "worse"
    text = _interval(row.difference, row.difference_ci95, "+") if paired else _interval(row.accuracy, row.ci95)
    return Entry(text + "*" * (row.episodes < most_episodes), tone)


def _mean(lines: list[dict[str, Row]], strategy: str, paired: bool) -> str:
    """A few episodes may be easy or hard ones, so their accuracy counts as the reference's plus the difference."""
    figures, star = [], ""
    for line in lines:
        row = line[strategy]
        is_partial = row.episodes < max(each.episodes for each in line.values())
        star = "*" if is_partial else star
        if paired:
            figures.append(row.difference or 0)
        elif is_partial and row.versus in line and row.difference is not None:
            figures.append(line[row.versus].accuracy + row.difference)
        else:
            figures.append(row.accuracy)
    return f"{fmean(figures):{'+' * paired}.1f}{star}"


def budget_table(results: Results) -> Table | None:
    """DCS's fine-tuning beside the other strategies, all on the episodes that it ran."""
    tuned = [(row, row.finetuning) for row in results.results if row.finetuning and results.job == "run"]
    others = list(dict.fromkeys(name for _, tuning in tuned for name in tuning.others_on_same_episodes))
    rows = [
        entries(
            row.target,
            cell_title(row.ways, row.shots),
            row.episodes,
            tuning.steps,
            f"{row.accuracy:.1f}",
            *(_interval(tuning.others_on_same_episodes.get(name), None) for name in others),
        )
        for row, tuning in tuned
    ]
    header = ["target", "cell", "episodes", "steps", "fine-tuned", *others]
    return Table("Fine-tuned targets: accuracy on the same episodes, %", header, rows) if rows else None


def method_table(results: Results) -> Table:
    rows = {}
    for row in (row for row in results.results if not row.swept):
        how = f"frozen, {row.variant}" if row.variant else "frozen"
        if tuning := row.finetuning:
            part = f"last {tuning.last_blocks} blocks" if tuning.last_blocks else "whole backbone"
            how = f"{tuning.steps} steps of {tuning.optimiser} at {tuning.learning_rate:g}, {part}"
            how += ", Z-score" * tuning.zscore
        rows[row.strategy, how] = entries(row.strategy, row.backbone, row.saw, how)
    return Table("Methods", ["method", "backbone", "target data seen", "training"], list(rows.values()))


def notes(results: Results) -> list[str]:
    """What was skipped or left out, and why."""
    lines = [f"Skipped {each.target} at {cell_title(each.ways, each.shots)}: {each.reason}" for each in results.skipped]
    left_out = {(row.target, row.shots, row.shots + row.queries or 2): row.classes_left_out for row in results.results}
    lines += [
        f"{target}{f' at {shots}-shot' if shots else ''}: left out {count:,} class(es) with fewer than {needed} images"
        f"{', or with too few groups' if any(each.groups for each in results.targets if each.name == target) else ''}."
        for (target, shots, needed), count in left_out.items()
        if count
    ]
    if any(row.variant == "without source statistics" for row in results.results):
        lines.append("auto had no statistics of a source, so it used the support alone.")
    return lines + results.warnings


def _interval(value: float | None, half_width: float | None, sign: str = "") -> str:
    if value is None:
        return "-"
    return f"{value:{sign}.1f}" + ("" if half_width is None else f" ±{half_width:.1f}")


def entries(*texts: object) -> list[Entry]:
    return [Entry(str(text)) for text in texts]
