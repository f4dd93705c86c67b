"""The one image index that every reader yields."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rayfsl.config.methods import SampleSettings
from rayfsl.data.hashing import hash_texts, mix


def image_ids(entries: Iterable[tuple[str, str]]) -> np.ndarray:
    """From each file's path and stamp."""
    return hash_texts(f"{path}\0{stamp}" for path, stamp in entries)


@dataclass(frozen=True)
class ImageIndex:
    """Images in order of class, then path. Each array has one entry per image."""

    location: str
    class_names: tuple[str, ...]
    paths: pa.Array  # relative to `location`
    labels: np.ndarray  # int32 positions in `class_names`
    ids: np.ndarray  # uint64; changes whenever the pixels may have
    turns: np.ndarray  # uint8 quarter turns, anticlockwise

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.class_names))

    def take(self, rows: np.ndarray) -> "ImageIndex":
        return replace(
            self, paths=self.paths.take(rows), labels=self.labels[rows], ids=self.ids[rows], turns=self.turns[rows]
        )

    def of_classes(self, is_kept: np.ndarray) -> "ImageIndex":
        """Only those classes, numbered anew."""
        kept = self.take(np.flatnonzero(is_kept[self.labels]))
        labels = (np.cumsum(is_kept, dtype=np.int32) - 1)[kept.labels]
        return replace(kept, class_names=tuple(compress(self.class_names, is_kept)), labels=labels)

    def is_broken_link(self, row: int) -> bool:
        """As the listing found it, which gives such a file no stamp."""
        identity, turns = image_ids([(self.paths[row].as_py(), "")]), int(self.turns[row])
        return bool(self.ids[row] == (mix(identity, turns) if turns else identity)[0])

    def names(self) -> pa.Array:
        """Each image's path, followed by `#rotate90` or the like when it is turned."""
        suffixes = pa.array(["", "#rotate90", "#rotate180", "#rotate270"], self.paths.type).take(self.turns)
        return pc.binary_join_element_wise(self.paths, suffixes, pa.scalar("", self.paths.type))

    def with_rotations(self) -> "ImageIndex":
        """Four times the classes: each as it is, and turned by 90, 180 and 270 degrees."""
        turned = [f"{name} (rotated {90 * turns})" for turns in (1, 2, 3) for name in self.class_names]
        return ImageIndex(
            self.location,
            (*self.class_names, *turned),
            pa.concat_arrays([self.paths] * 4),
            np.concatenate([self.labels + turns * len(self.class_names) for turns in range(4)]),
            np.concatenate([self.ids, *(mix(self.ids, turns) for turns in (1, 2, 3))]),
            np.repeat(np.arange(4, dtype=np.uint8), len(self)),
        )

    def sample_rows(self, caps: SampleSettings, seed: int) -> np.ndarray:
        """Sorted rows of a seeded sample. Names decide it, so a new or deleted file changes at most one member."""
        present = np.flatnonzero(self.class_sizes)
        class_keys = mix(seed, hash_texts(self.class_names[label] for label in present))
        ends = np.cumsum(self.class_sizes)
        starts = ends - self.class_sizes
        chosen = []
        for label in np.sort(present[np.argsort(class_keys)[: caps.classes]]):
            rows = np.arange(starts[label], ends[label])
            if len(rows) > caps.images_per_class:
                keys = mix(seed, hash_texts(self.paths[rows[0] : rows[-1] + 1].to_pylist()))
                rows = np.sort(rows[np.argsort(keys)[: caps.images_per_class]])
            chosen.append(rows)
        return np.concatenate(chosen)
