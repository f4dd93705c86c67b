"""Benchmarks that often come as arrays, and otherwise as class folders."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rayfsl.data.arrays import picture_array, read_pickle
from rayfsl.data.layouts.foldered import classes_under, refuse_copies
from rayfsl.data.layouts.splits import Protocol, found
from rayfsl.data.listing import Item, Listing
from rayfsl.data.loaders import ArrayRows
from rayfsl.data.tree import Tree, folder_of
from rayfsl.store.artifacts import content_key

MAX_DRAWINGS = 3000  # of a class's 100,000 or more, evenly spaced: a million in all
MINI_IMAGENET_PICKLES = {
    "train": r"(miniImageNet_category_split_train_phase_train\.pickle|mini-imagenet-cache-train\.pkl)",
    "val": r"(miniImageNet_category_split_val\.pickle|mini-imagenet-cache-val(idation)?\.pkl)",
    "test": r"(miniImageNet_category_split_test\.pickle|mini-imagenet-cache-test\.pkl)",
}


def mini_imagenet(tree: Tree, protocol: Protocol) -> Listing:
    """Class folders, a CSV beside flat `images/`, or a pickle."""
    if items := list(_class_folders(tree, protocol, r"(n\d{8})")):
        return found(tree, items)
    if tree.matching(pattern := MINI_IMAGENET_PICKLES[protocol.split], among_pictures=False):
        return _rows(tree, _pickled(tree, tree.find(pattern)))
    file = tree.find(rf"{protocol.split}\.csv")
    rows = csv.DictReader(tree.lines(file))
    return found(tree, (tree.item(f"{folder_of(file)}images/{row['filename']}", row["label"]) for row in rows))


def cifar_fs(tree: Tree, protocol: Protocol) -> Listing:
    """Class folders, RFS's pickles, or CIFAR-100's own files regrouped by class."""
    if items := list(_class_folders(tree, protocol, "([a-z_]+)")):
        return found(tree, items)
    if tree.matching(pattern := rf"{protocol.split}\.pickle", among_pictures=False):
        return _rows(tree, _pickled(tree, tree.find(pattern)))
    folder = folder_of(tree.find("meta"))
    names = read_pickle(tree.store.locate(f"{folder}meta"))["fine_label_names"]
    items = [item for part in ("train", "test") for item in _pickled(tree, f"{folder}{part}", dict(enumerate(names)))]
    return _rows(tree, (item for item in items if protocol.keeps(item.label)))


def quickdraw(tree: Tree, protocol: Protocol) -> Listing:
    """Google's bitmaps, or DomainNet's class folders, whose names have underscores for spaces."""
    if not (files := tree.matching(r"(?:full_numpy_bitmap_)?([^/]+)\.npy", among_pictures=False)):
        return found(
            tree, (item for item in classes_under(tree, "([^/]+)") if protocol.keeps(item.label.replace("_", " ")))
        )

    refuse_copies(tree, ((file[1], file.string) for file in files))

    def drawings(file: str, name: str) -> Iterator[Item]:
        count = len(picture_array(tree.store.locate(file), tree.stamps[file]))
        rows = np.linspace(0, count - 1, min(count, MAX_DRAWINGS)).astype(int)
        return (tree.item(file, name, fragment=str(row)) for row in rows.tolist())

    listing = _rows(
        tree, (item for file in files if protocol.keeps(file[1]) for item in drawings(file.string, file[1]))
    )
    return replace(listing, notes=[f"At most {MAX_DRAWINGS:,} drawings of a class are used"])


def _class_folders(tree: Tree, protocol: Protocol, pattern: str) -> Iterator[Item]:
    """The published lists decide the split, whichever folder a class lies in."""
    return (item for item in classes_under(tree, pattern) if protocol.keeps(item.label))


def _pickled(tree: Tree, file: str, names: dict[int, str] | None = None) -> list[Item]:
    saved = read_pickle(tree.store.locate(file))
    if "class_dict" in saved:
        pairs = [(int(row), name) for name, rows in saved["class_dict"].items() for row in rows]
    else:
        names = names or {int(label): name for name, label in saved.get("catname2label", {}).items()}
        labels = map(int, saved["labels"] if "labels" in saved else saved["fine_labels"])
        pairs = [(row, names.get(label, f"{label:03d}")) for row, label in enumerate(labels)]
    count = len(saved["data"] if "data" in saved else saved["image_data"])
    if not all(0 <= row < count for row, _ in pairs) or len(set(pairs)) != count:
        raise ValueError(f"{file} has {count:,} pictures and {len(pairs):,} labels")
    return [tree.item(file, name, fragment=str(row)) for row, name in pairs]


def _rows(tree: Tree, items: Iterable[Item]) -> Listing:
    items = list(items)
    return found(tree, items, ArrayRows(content_key(sorted({item.stamp for item in items}))))
