"""Episodes as index arrays: a function of the seed, the class sizes, the cell and the episode's number alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rayfsl.data.grouped_episodes import GroupedClasses
from rayfsl.data.hashing import mix
from rayfsl.data.index import ImageIndex
from rayfsl.errors import RayfslError

MAX_CELL_IMAGES = 100_000_000  # over all episodes of a cell, whose indices the driver holds


class TangledGroupsError(RayfslError):
    """Each class could give its shots and queries from different groups, but not all at once."""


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

    def blocks(self, most_images: int) -> Iterator["Episodes"]:
        """Of one episode or more."""
        size = max(1, most_images // (self.support.shape[1] + self.query.shape[1]))
        return (self[first : first + size] for first in range(0, len(self), size))

    def renumbered(self, new_rows: np.ndarray) -> "Episodes":
        """The same episodes over another index, in which row i has moved to `new_rows[i]`."""
        return replace(self, support=new_rows[self.support], query=new_rows[self.query])

    def accuracies(self, predictions: np.ndarray) -> np.ndarray:
        """Percent right in each episode, from predictions [episodes, query]."""
        return 100 * (predictions == self.query_labels).mean(axis=1)


def eligible_classes(class_sizes: np.ndarray, shots: int, queries: int, groups: np.ndarray | None = None) -> np.ndarray:
    """`groups` has one for each image."""
    if groups is not None:
        return GroupedClasses(class_sizes, groups, shots, queries).eligible()
    return np.flatnonzero(class_sizes >= shots + queries)


def too_few_classes(class_sizes: np.ndarray, cell: Cell, groups: np.ndarray | None = None) -> str | None:
    """Why the cell cannot be drawn, or None when it can."""
    if (eligible := len(eligible_classes(class_sizes, cell.shots, cell.queries, groups))) >= cell.ways:
        return None
    return (
        f"{cell.ways:,} classes need {cell.shots + cell.queries} images each ({cell.shots} shots and {cell.queries} "
        f"queries{'' if groups is None else ', from different groups'}), but {eligible:,} of {len(class_sizes):,} "
        f"have as many. Lower {'--ways, ' * (eligible > 1)}--shots or --queries."
    )


def require_classes(purpose: str, images: ImageIndex, cell: Cell) -> None:
    if reason := too_few_classes(images.class_sizes, cell, images.groups):
        raise RayfslError(f"{purpose} episodes cannot be drawn. {reason}")


def sample_episodes(
    class_sizes: np.ndarray, cell: Cell, count: int, seed: int, groups: np.ndarray | None = None
) -> Episodes:
    """Draw classes uniformly among those large enough, then distinct images of each."""
    if (total := count * cell.ways * (cell.shots + cell.queries)) > MAX_CELL_IMAGES:
        raise RayfslError(
            f"{count:,} episodes of {cell.ways:,} ways hold {total:,} images, and the limit is {MAX_CELL_IMAGES:,}. "
            "Lower --episodes."
        )
    keys = mix(seed, *cell, np.arange(count))[:, None]
    classes, rows = _draw(class_sizes, cell, keys) if groups is None else _draw_grouped(class_sizes, groups, cell, keys)
    return Episodes(
        np.arange(count),
        classes,
        rows[..., : cell.shots].reshape(count, -1),
        rows[..., cell.shots :].reshape(count, -1),
        np.repeat(np.arange(cell.ways), cell.shots),
        np.repeat(np.arange(cell.ways), cell.queries),
    )


def compacted(batches: Sequence[Episodes], count: int, also: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows, of `count`, that the episodes use or that are `also` wanted; and each row's place among those."""
    is_used = np.zeros(count, bool)
    for each in batches:
        is_used[each.support] = is_used[each.query] = True
    if also is not None:
        is_used[also] = True
    return np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - 1


def _draw(class_sizes: np.ndarray, cell: Cell, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Classes [episodes, ways] and rows [episodes, ways, shots and queries]."""
    eligible = eligible_classes(class_sizes, cell.shots, cell.queries)
    starts, per_class = np.cumsum(class_sizes) - class_sizes, cell.shots + cell.queries
    classes = np.empty((len(keys), cell.ways), np.int32)
    rows = np.empty((len(keys), cell.ways, per_class), np.int32)
    block = max(1, 2**20 // max(len(eligible), cell.ways * per_class))
    for part in (slice(first, first + block) for first in range(0, len(keys), block)):
        classes[part] = chosen = eligible[np.argsort(mix(keys[part], 0, eligible), axis=1)[:, : cell.ways]]
        rows[part] = starts[chosen][..., None] + _draw_distinct(
            class_sizes[chosen], per_class, mix(keys[part], 1, chosen)
        )
    return classes, rows


def _draw_grouped(
    class_sizes: np.ndarray, groups: np.ndarray, cell: Cell, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    grouped = GroupedClasses(class_sizes, groups, cell.shots, cell.queries)
    eligible, classes, rows = grouped.eligible(), [], []
    for key in keys:
        if (drawn := grouped.draw(key, eligible, cell.ways)) is None:
            raise TangledGroupsError(
                f"Its classes share groups, and no way was found to keep {cell.ways:,} classes' {cell.shots} shots "
                f"apart from their {cell.queries} queries. Lower --ways, --shots or --queries."
            )
        classes.append(drawn[0])
        rows.append(np.array(drawn[1], np.int32))
    return np.array(classes, np.int32), np.array(rows)


def _draw_distinct(sizes: np.ndarray, count: int, keys: np.ndarray) -> np.ndarray:
    """`count` distinct numbers below each size, in random order: [*sizes.shape, count]. Floyd's algorithm."""
    picks = np.empty((count, *sizes.shape), np.int32)
    for step in range(count):
        newest = sizes - count + step
        draw = (mix(keys, step) % (newest + 1).astype(np.uint64)).astype(np.int32)
        picks[step] = np.where((picks[:step] == draw).any(axis=0), newest, draw)
    order = np.argsort(mix(keys[..., None], count + np.arange(count)), axis=-1)
    return np.take_along_axis(np.moveaxis(picks, 0, -1), order, axis=-1)
