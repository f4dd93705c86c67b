"""What `fit` and `predict` report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rayfsl.engine.model import Label, ModelCard, Predictions
from rayfsl.errors import RayfslError, some_of
from rayfsl.report.spreadsheets import as_csv, safe_path
from rayfsl.report.tables import SHOWN_CLASSES, Table, entries
from rayfsl.store import Store

FAR = 0.2  # a far domain begins here: on the development domains, ordinary photos stay below it
FIRST_COLUMNS = ("path", "label", "confidence", "unfamiliar")


@dataclass(frozen=True)
class FitResults:
    card: ModelCard
    config: dict[str, Any]

    def tables(self) -> list[Table]:
        return []

    def summary(self) -> list[str]:
        card, fewest, most = self.card, min(self.card.shots), max(self.card.shots)
        lines = [
            f"Fitted {card.strategy} on {card.backbone} at {card.image_size} px: {len(card.classes):,} classes, "
            f"{fewest:,}{f' to {most:,}' if most > fewest else ''} image(s) each.",
            *card.notes,
        ]
        if card.distance is None:
            lines.append("How far the domain is cannot be said without source statistics: give --source.")
        else:
            where = "far from" if card.distance >= FAR else "near"
            lines.append(f"The domain is {where} {card.source}: distance {card.distance:.2f}, and far is from {FAR}.")
        if card.expected_accuracy:
            accuracy, low, high = card.expected_accuracy
            lines.append(f"Expect about {accuracy:.0f}% right ({low:.0f} to {high:.0f}), on images like these.")
            if lone := [str(name) for name, count in zip(card.classes, card.shots, strict=True) if count == 1]:
                lines.append(f"That leaves out the classes of one image: {some_of(lone)}.")
        else:
            lines.append(
                "To estimate the accuracy, give ten images, and two of each class: from two groups, if there are any."
            )
        return [*lines, f"Model: {self.config['out']}"]


@dataclass(frozen=True, slots=True)
class LabelledImage:
    path: str
    label: Label | None  # None when it cannot be read
    confidence: float | None
    unfamiliar: bool
    others: tuple[tuple[Label, float], ...]  # the next likeliest labels, with their confidences
    problem: str | None


@dataclass(frozen=True)
class LabelledImages:
    rows: list[LabelledImage]
    top_k: int
    config: dict[str, Any]

    def csv(self, **more: Sequence[object]) -> bytes:
        ranks = range(2, self.top_k + 1)
        header = [
            *FIRST_COLUMNS,
            *(f"{name}_{rank}" for rank in ranks for name in ("label", "confidence")),
            "problem",
        ]

        def line(number: int, row: LabelledImage) -> list[object]:
            if row.confidence is None:
                cells: list[object] = [None] * (len(header) - 2)
            else:
                others = (cell for label, confidence in row.others for cell in (label, round(confidence, 4)))
                cells = [row.label, round(row.confidence, 4), str(row.unfamiliar).lower(), *others]
            return [safe_path(row.path), *cells, row.problem, *(column[number] for column in more.values())]

        return as_csv([*header, *more], (line(*each) for each in enumerate(self.rows)))

    def tables(self) -> list[Table]:
        counts = Counter(row.label for row in self.rows if not row.problem)
        unfamiliar = Counter(row.label for row in self.rows if row.unfamiliar)
        lines = [
            entries(label, f"{count:,}", f"{unfamiliar[label]:,}") for label, count in counts.most_common(SHOWN_CLASSES)
        ]
        note = f"And {len(counts) - len(lines):,} rarer labels." if len(counts) > len(lines) else ""
        return [Table("Labels", ["label", "images", "unlike every class"], lines, note)] if lines else []

    def summary(self) -> list[str]:
        unreadable = [f"{row.path} ({row.problem})" for row in self.rows if row.problem]
        return [
            *(
                [f"{len(unreadable):,} image(s) cannot be read, and have no label: {some_of(unreadable)}."]
                if unreadable
                else []
            ),
            *([f"Contact sheet: {self.config['sheet']}"] if self.config.get("sheet") else []),
            f"Labels: {self.config['out']}",
        ]


def labelled_images(
    names: Sequence[str], classes: Sequence[Label], found: Predictions, config: dict[str, Any]
) -> LabelledImages:
    rows = []
    for row, name in enumerate(names):
        if problem := found.unreadable.get(row):
            rows.append(LabelledImage(name, None, None, False, (), problem))
            continue
        labels = (classes[position] for position in found.classes[row].tolist())
        best, *others = zip(labels, found.confidences[row].tolist(), strict=True)
        rows.append(LabelledImage(name, *best, bool(found.unfamiliar[row]), tuple(others), None))
    return LabelledImages(rows, found.classes.shape[1], config)


def refuse_to_write_over(store: Store, name: str) -> None:
    """Earlier predictions may go, but any other CSV file could be labels that took hours."""
    start = ",".join(FIRST_COLUMNS).encode()
    if store.stamp(name) and store.read(name, len(start)) not in (start, b""):
        raise RayfslError(f"{store.locate(name)} exists, and is not a file of predictions. Use another --out.")
