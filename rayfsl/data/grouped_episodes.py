"""Episodes in which no group, such as a patient, has images in both the support and the queries."""

from collections.abc import Sequence

import numpy as np

from rayfsl.data.hashing import mix

ATTEMPTS = 30  # for one episode, where classes share groups
FREE, SUPPORT, QUERY = 0, 1, 2


class GroupedClasses:
    def __init__(self, class_sizes: np.ndarray, groups: np.ndarray, shots: int, queries: int) -> None:
        self.starts, self.shots, self.queries = np.cumsum(class_sizes) - class_sizes, shots, queries
        distinct, groups = np.unique(groups, return_inverse=True)
        self.group_count = len(distinct)
        # Of each class: its groups, each image's position among them, and their sizes.
        self.classes = [
            np.unique(each, return_inverse=True, return_counts=True) for each in np.split(groups, self.starts[1:])
        ]

    def eligible(self) -> np.ndarray:
        splits = (
            _support_groups(sizes.tolist(), self.shots, sizes.sum() - self.queries, 0) for *_, sizes in self.classes
        )
        return np.flatnonzero([each is not None for each in splits])

    def draw(self, key: np.ndarray, eligible: np.ndarray, ways: int) -> tuple[list[int], list[np.ndarray]] | None:
        """Classes, and for each its support rows and then its query rows. None when the groups allow no episode."""
        for attempt in range(ATTEMPTS):
            sides, drawn = np.full(self.group_count, FREE, np.uint8), {}
            for label in eligible[mix(key, attempt, eligible).argsort()].tolist():
                if (rows := self._draw_class(label, sides, mix(key, attempt, label, 1))) is not None:
                    drawn[label] = self.starts[label] + rows
                if len(drawn) == ways:
                    return list(drawn), list(drawn.values())
        return None

    def _draw_class(self, label: int, sides: np.ndarray, key: np.ndarray) -> np.ndarray | None:
        """The class's groups are shared between the sides as the shots and queries are. `sides` records those used."""
        groups, positions, sizes = self.classes[label]
        own = sides[groups]
        free = np.flatnonzero(own == FREE)
        free = free[mix(key, 0, free).argsort()]
        held = int(sizes[own == SUPPORT].sum())
        most = int(sizes[own != SUPPORT].sum()) - self.queries
        fair = round(len(positions) * self.shots / (self.shots + self.queries)) - held
        if (
            chosen := _support_groups(sizes[free].tolist(), self.shots - held, min(most, sizes[free].sum()), fair)
        ) is None:
            return None
        own[free], own[free[chosen]] = QUERY, SUPPORT
        shuffled = mix(key, 1, np.arange(len(positions))).argsort()
        support = shuffled[own[positions[shuffled]] == SUPPORT][: self.shots]
        query = shuffled[own[positions[shuffled]] == QUERY][: self.queries]
        sides[groups[positions[support]]], sides[groups[positions[query]]] = SUPPORT, QUERY
        return np.concatenate([support, query])


def _support_groups(sizes: Sequence[int], least: int, most: int, fair: int) -> list[int] | None:
    """Positions of groups with from `least` to `most` images in all: early ones, and up to about `fair`."""
    if most < max(least, 0):
        return None
    subsets: dict[int, list[int]] = {0: []}  # by their total; only the last may reach `least`
    for position, size in enumerate(sizes):
        if max(subsets) >= least:
            break
        subsets = {
            total + size: [*subset, position] for total, subset in subsets.items() if total + size <= most
        } | subsets
    if (total := max(subsets)) < least:
        return None
    chosen = subsets[total]
    for position in range(max(chosen, default=-1) + 1, len(sizes)):
        if total + sizes[position] > min(most, fair):
            break
        chosen.append(position)
        total += sizes[position]
    return chosen
