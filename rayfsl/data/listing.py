"""What every reader yields, and the one way from that to an image index."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rayfsl.data.hashing import hash_texts
from rayfsl.data.index import ImageIndex, build_index
from rayfsl.data.loaders import FILES, Loader
from rayfsl.errors import RayfslError


class Item(NamedTuple):
    path: str
    stamp: str  # empty when the file is missing
    label: str
    group: str = ""


@dataclass(frozen=True)
class Listing:
    images: ImageIndex
    missing: list[str]  # named by a label file or a link, and not there
    group_name: str | None = None  # what the index's groups are, if it has any
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # files that are in no class


def listing_of(location: str, items: Iterable[Item], loader: Loader = FILES, group_name: str | None = None) -> Listing:
    classes: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        classes[item.label].append(item)
    if not classes:
        raise RayfslError(f"{location} holds no labelled images.")
    names = sorted(classes)
    ordered = [item for name in names for item in sorted(classes[name])]
    images = build_index(location, names, ordered, [len(classes[name]) for name in names], loader)
    if group_name:
        images = replace(images, groups=hash_texts(item.group for item in ordered).view(np.int64))
    return Listing(images, [item.path for item in ordered if not item.stamp], group_name)
