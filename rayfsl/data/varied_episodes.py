"""Meta-Dataset's episodes (Triantafillou et al.): each has its own ways, and each class its own shots."""

import math

import numpy as np

from rayfsl.data.episodes import Cell, Episodes
from rayfsl.data.hashing import mix
from rayfsl.data.index import ImageIndex

VARIED = Cell(0, 0, 0)  # stands for them wherever results are kept by cell
MIN_WAYS, MAX_WAYS, MAX_QUERIES, MAX_SUPPORT, MAX_SHARE_OF_A_CLASS = 5, 50, 10, 500, 100


def class_sets(images: ImageIndex) -> list[np.ndarray]:
    """The sets that an episode's classes may come from. A class needs two images."""
    is_usable = images.class_sizes >= 2
    sets = [np.flatnonzero(is_usable)]
    if images.hierarchy:
        sets = [np.flatnonzero(is_usable & np.isin(images.class_names, names)) for names in images.hierarchy.sets]
    return [labels for labels in sets if len(labels) >= MIN_WAYS]


def sample_varied_episodes(images: ImageIndex, count: int, seed: int) -> list[Episodes]:
    """A batch to an episode, since no two have one shape."""
    sets, class_sizes, episodes = class_sets(images), images.class_sizes, []
    starts = np.cumsum(class_sizes) - class_sizes
    for number in range(count):
        key = mix(seed, *VARIED, number)
        which, how_many, beta = _uniform(key, 0, 3)
        labels = sets[int(which * len(sets))]
        ways = min(MAX_WAYS, len(labels))
        if images.hierarchy is None or images.hierarchy.draws_ways:
            ways = MIN_WAYS + int(how_many * (ways - MIN_WAYS + 1))
        classes = labels[mix(key, 1, labels).argsort()[:ways]]

        sizes = class_sizes[classes]
        queries = min(MAX_QUERIES, int(sizes.min()) // 2)
        total = min(
            MAX_SUPPORT, int(((beta * np.minimum(MAX_SHARE_OF_A_CLASS, sizes - queries)).astype(int) + 1).sum())
        )
        weights = sizes * np.exp((2 * _uniform(key, 2, ways) - 1) * math.log(2))
        shots = np.minimum((weights / weights.sum() * (total - ways)).astype(int) + 1, sizes - queries)

        picks = [
            starts[label] + _distinct(size, wanted, mix(key, 3, label))
            for label, size, wanted in zip(classes, sizes, shots + queries, strict=True)
        ]
        support, query = (
            np.concatenate([each[part] for each in picks])[None].astype(np.int32)
            for part in (slice(queries, None), slice(queries))
        )
        positions = np.arange(ways)
        episodes.append(
            Episodes(
                np.array([number]), classes[None], support, query, positions.repeat(shots), positions.repeat(queries)
            )
        )
    return episodes


def _uniform(key: np.ndarray, purpose: int, count: int) -> np.ndarray:
    return (mix(key, purpose, np.arange(count)) >> 11) / 2**53


def _distinct(size: int, count: int, key: np.ndarray) -> np.ndarray:
    return mix(key, np.arange(size)).argsort()[:count]
