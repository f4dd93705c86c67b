"""Read a tree of class folders, on disk or in S3."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from rayfsl.config.locations import is_s3
from rayfsl.data.listing import Listing, listing_of
from rayfsl.data.tree import Tree
from rayfsl.errors import RayfslError, some_of
from rayfsl.store.base import is_clutter

MOST_SPLITS = 4
SPLITS = r"(train(ing)?|val(id(ation|ate)?)?|test(ing)?)"
SPLIT_NAME = re.compile(rf"{SPLITS}[-_ ]?(set|data|images|split|\d*)", re.I)
SPLIT_WORD = re.compile(rf"(?<![a-z])({SPLITS}|eval|novel)(?![a-z])", re.I)  # also in `bullet_train`, so it is a hint


def read_class_folders(tree: Tree | str, class_depth: int | None = None) -> Listing:
    """A class is the folder that an image lies in, or the first `class_depth` folders of its path."""
    tree = tree if isinstance(tree, Tree) else Tree(tree)
    location, folders = tree.location, defaultdict(list)
    for path in tree.pictures():
        folders[path.rpartition("/")[0]].append(path)
    loose_images = sorted(folders.pop("", ()))
    if not folders:
        found = "its images are not in class folders" if loose_images else "it does not exist, or holds no images"
        raise RayfslError(f"No classes in {location}: {found}. Expected {location}/<class>/<image>, or a manifest.")
    parts = [folder.split("/") for folder in sorted(folders)]
    _refuse_splits(location, parts, class_depth)
    if class_depth is None:
        _refuse_uneven_depths(location, parts)
    labels = {folder: "/".join(folder.split("/")[:class_depth]) for folder in folders}
    listing = listing_of(location, (tree.item(path, labels[folder]) for folder in folders for path in folders[folder]))
    is_nested = class_depth is None and "/" in listing.images.class_names[0]
    notes = ["The folders are nested: --class-depth sets how many of them name a class"] * is_nested
    left_out = {"Not images": tree.other_files, "In no class folder, so left out": loose_images}
    empty = [] if is_s3(location) else sorted(_top_folders(location) - {each[0] for each in parts})
    for title, paths in (left_out | {"Without images, so no class": empty}).items():
        notes += [f"{title}: {some_of(map(escaped, paths))}"] if paths else []
    return replace(listing, notes=notes, left_out=[escaped(path) for paths in left_out.values() for path in paths])


def _top_folders(location: str) -> set[str]:
    return {each.name for each in Path(location).iterdir() if each.is_dir() and not is_clutter(each.name)}


def escaped(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def _refuse_splits(location: str, parts: list[list[str]], class_depth: int | None) -> None:
    """A given depth pools the splits below it, and may call the last folders classes whatever their names."""
    for level in range(max(len(each[:class_depth]) for each in parts)):
        inside: dict[str, set[str]] = defaultdict(set)
        for each in (each for each in parts if len(each) > level):
            inside[each[level]].update(each[level + 1 : level + 2])
        # One such name among others is a class: QuickDraw and COCO have "train".
        splits = {name for name in inside if SPLIT_NAME.fullmatch(name)}
        for name in (name for name in inside if inside[name] and SPLIT_WORD.search(name)):
            twins = {other for other in inside if inside[other] & inside[name]}
            splits |= twins if 1 < len(twins) == len(inside) <= MOST_SPLITS else set()
        if len(splits) > 1 and (class_depth is None or any(inside[name] for name in splits)):
            remedy = f"Use one of them, such as {location}/{max(sorted(splits), key=lambda name: len(inside[name]))}"
            if level:
                remedy = f"Use --class-depth {level} to pool them within each class, or name a deeper folder"
            raise RayfslError(
                f"{location} holds the splits {', '.join(sorted(splits))}, which are not classes. {remedy}. "
                f"If they are classes, say so with {'a manifest' if any(map(inside.get, splits)) else '--class-depth'}."
            )


def _refuse_uneven_depths(location: str, parts: list[list[str]]) -> None:
    shallow, deep = min(parts, key=len), max(parts, key=len)
    if len(shallow) != len(deep):
        raise RayfslError(
            f"Images in {location} lie at different depths, as in {'/'.join(shallow)!r} and {'/'.join(deep)!r}. "
            f"Say how many folders name a class: --class-depth {len(shallow)} pools the deeper folders, "
            f"and --class-depth {len(deep)} keeps them apart."
        )
