"""From each episode's predictions to accuracies, intervals, paired differences and confusions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from rayfsl.data.episodes import Cell, Episodes
from rayfsl.data.index import ImageIndex
from rayfsl.report.results import Confusion, Row


@dataclass(frozen=True)
class Scores:
    """One strategy's predictions on some of a cell's episodes."""

    strategy: str
    parts: list[tuple[Episodes, np.ndarray]]  # episodes in ascending order, with predictions [episodes, query]
    details: dict[str, Any]  # further fields of its row

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.concatenate([episodes.numbers for episodes, _ in self.parts])


@dataclass(frozen=True)
class CellScores:
    target: str
    cell: Cell
    images: ImageIndex
    batches: list[Episodes]
    classes_left_out: int
    scores: list[Scores] = field(default_factory=list)

    @cached_property
    def accuracies(self) -> dict[str, np.ndarray]:
        """By strategy: one for each episode of the cell, NaN where the strategy did not run."""
        table = {each.strategy: np.full(sum(map(len, self.batches)), np.nan) for each in self.scores}
        for each in self.scores:
            for episodes, predictions in each.parts:
                table[each.strategy][episodes.numbers] = episodes.accuracies(predictions)
        return table

    def rows(self, reference: str) -> list[Row]:
        return [self._row(each, reference) for each in self.scores]

    def _row(self, scores: Scores, reference: str) -> Row:
        own = self.accuracies[scores.strategy]
        accuracy, ci95 = mean_and_interval(own[scores.numbers])
        row = Row(
            target=self.target,
            strategy=scores.strategy,
            **self.cell._asdict(),
            episodes=len(scores.numbers),
            accuracy=accuracy,
            ci95=ci95,
            classes_left_out=self.classes_left_out,
            **scores.details,
        )
        if scores.strategy != reference and reference in self.accuracies:
            differences = own - self.accuracies[reference]
            if (paired := ~np.isnan(differences)).any():
                row.versus = reference
                row.difference, row.difference_ci95 = mean_and_interval(differences[paired])
        if row.finetuning:
            row.finetuning.others_on_same_episodes = {
                name: float(other[scores.numbers].mean())
                for name, other in self.accuracies.items()
                if len(scores.numbers) < len(other) and not np.isnan(other).any()
            }
        return row

    def confusions(self, scores: Scores, count: int) -> list[Confusion]:
        """The pairs of classes that were most often taken for each other."""
        (batch,) = self.batches
        classes, labels = batch.classes[scores.numbers], batch.query_labels
        errors: Counter[tuple[int, int]] = Counter()
        for episode, predictions in zip(classes, np.concatenate([part[1] for part in scores.parts]), strict=True):
            wrong = predictions != labels
            pairs = np.sort([episode[labels[wrong]], episode[predictions[wrong]]], axis=0)
            errors.update(zip(*pairs.tolist(), strict=True))
        return [
            Confusion(
                first=self.images.class_names[first],
                second=self.images.class_names[second],
                errors=number,
                queries=2 * self.cell.queries * int(((classes == first).any(1) & (classes == second).any(1)).sum()),
            )
            for (first, second), number in errors.most_common(count)
        ]


def mean_and_interval(values: Sequence[float] | np.ndarray) -> tuple[float, float | None]:
    """Student's interval, which stays honest for the few episodes that fine-tuning can afford."""
    if len(values) < 2:
        return float(values[0]), None
    return float(np.mean(values)), float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / len(values) ** 0.5)
