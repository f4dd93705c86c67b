"""Episodes as index arrays: a function of the seed, the class sizes, the cell and the episode's number alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rayfsl.data.hashing import mix
from rayfsl.errors import RayfslError

MAX_CELL_IMAGES = 100_000_000  # over all episodes of a cell, whose indices the driver holds


class Cell(NamedTuple):
    ways: int
    shots: int
    queries: int


@dataclass(frozen=True)
class Episodes:
    numbers: np.ndarray  # [episodes]
    classes: np.ndarray  # [episodes, ways] labels of the index
    support: np.ndarray  # [episodes, support] rows of the index
    query: np.ndarray  # [episodes, query] rows of the index
    support_labels: np.ndarray  # [support] positions in an episode's `classes`
    query_labels: np.ndarray  # [query]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice) -> "Episodes":
        return replace(
            self,
            numbers=self.numbers[part],
            classes=self.classes[part],
            support=self.support[part],
            query=self.query[part],
        )

    @property
    def ways(self) -> int:
        return self.classes.shape[1]

    def renumbered(self, new_rows: np.ndarray) -> "Episodes":
        """The same episodes over another index, in which row i has moved to `new_rows[i]`."""
        return replace(self, support=new_rows[self.support], query=new_rows[self.query])

    def accuracies(self, predictions: np.ndarray) -> np.ndarray:
        """Percent right in each episode, from predictions [episodes, query]."""
        return 100 * (predictions == self.query_labels).mean(axis=1)


def eligible_classes(class_sizes: np.ndarray, shots: int, queries: int) -> np.ndarray:
    return np.flatnonzero(class_sizes >= shots + queries)


def too_few_classes(class_sizes: np.ndarray, cell: Cell) -> str | None:
    """Why the cell cannot be drawn, or None when it can."""
    if (eligible := len(eligible_classes(class_sizes, cell.shots, cell.queries))) >= cell.ways:
        return None
    return (
        f"{cell.ways:,} classes need {cell.shots + cell.queries} images each ({cell.shots} shots and {cell.queries} "
        f"queries), but {eligible:,} of {len(class_sizes):,} have as many. "
        f"Lower {'--ways, ' * (eligible > 1)}--shots or --queries."
    )


def require_classes(purpose: str, class_sizes: np.ndarray, cell: Cell) -> None:
    if reason := too_few_classes(class_sizes, cell):
        raise RayfslError(f"{purpose} episodes cannot be drawn. {reason}")


def sample_episodes(class_sizes: np.ndarray, cell: Cell, count: int, seed: int) -> Episodes:
    """Draw classes uniformly among those large enough, then distinct images of each."""
    eligible = eligible_classes(class_sizes, cell.shots, cell.queries)
    starts = np.cumsum(class_sizes) - class_sizes
    per_class = cell.shots + cell.queries
    if (total := count * cell.ways * per_class) > MAX_CELL_IMAGES:
        raise RayfslError(
            f"{count:,} episodes of {cell.ways:,} ways hold {total:,} images, and the limit is {MAX_CELL_IMAGES:,}. "
            "Lower --episodes."
        )
    classes = np.empty((count, cell.ways), np.int32)
    rows = np.empty((count, cell.ways, per_class), np.int32)
    block = max(1, 2**20 // max(len(eligible), cell.ways * per_class))
    for first in range(0, count, block):
        episode_keys = mix(seed, *cell, np.arange(first, min(first + block, count)))[:, None]
        chosen = eligible[np.argsort(mix(episode_keys, 0, eligible), axis=1)[:, : cell.ways]]
        classes[first : first + block] = chosen
        picks = _draw_distinct(class_sizes[chosen], per_class, mix(episode_keys, 1, chosen))
        rows[first : first + block] = starts[chosen][..., None] + picks
    return Episodes(
        np.arange(count),
        classes,
        rows[..., : cell.shots].reshape(count, -1),
        rows[..., cell.shots :].reshape(count, -1),
        np.repeat(np.arange(cell.ways), cell.shots),
        np.repeat(np.arange(cell.ways), cell.queries),
    )


def _draw_distinct(sizes: np.ndarray, count: int, keys: np.ndarray) -> np.ndarray:
    """`count` distinct numbers below each size, in random order: [*sizes.shape, count]. Floyd's algorithm."""
    picks = np.empty((count, *sizes.shape), np.int32)
    for step in range(count):
        newest = sizes - count + step
        draw = (mix(keys, step) % (newest + 1).astype(np.uint64)).astype(np.int32)
        picks[step] = np.where((picks[:step] == draw).any(axis=0), newest, draw)
    order = np.argsort(mix(keys[..., None], count + np.arange(count)), axis=-1)
    return np.take_along_axis(np.moveaxis(picks, 0, -1), order, axis=-1)
