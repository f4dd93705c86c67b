"""Digests of pixels, which find the same picture under another name or in another format."""

import hashlib
from collections.abc import Callable

import numpy as np

from rayfsl.data.decode import decode_batches, whole_frame
from rayfsl.data.index import ImageIndex

SIDE = 96


def pixel_digests(pixels: np.ndarray) -> np.ndarray:
    """uint8 [n, ...] gives uint64 [n]."""
    return np.frombuffer(b"".join(hashlib.sha256(each.tobytes()).digest()[:8] for each in pixels), "<u8")


def fingerprints(
    images: ImageIndex, threads: int, advance: Callable[[int], None] = lambda _: None
) -> tuple[np.ndarray, dict[int, str]]:
    """A digest of each image's size and small copy, 0 where it is unreadable, and the reasons for that by row."""
    digests, unreadable = np.zeros(len(images), np.uint64), {}
    for batch in decode_batches(images, whole_frame(SIDE), 8, threads, exact=True):
        if len(batch.rows):
            digests[batch.rows] = pixel_digests(batch.pixels) ^ pixel_digests(batch.sides)
        unreadable.update(batch.unreadable)
        advance(len(batch.rows) + len(batch.unreadable))
    return digests, unreadable


def shared_rows(first: np.ndarray, second: np.ndarray) -> list[tuple[int, int]]:
    """A pair of rows for each picture that both have."""
    shared, first_rows, second_rows = np.intersect1d(first, second, return_indices=True)
    return sorted(zip(first_rows[shared != 0].tolist(), second_rows[shared != 0].tolist(), strict=True))
