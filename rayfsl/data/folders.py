"""Read a tree of class folders, on disk or in S3."""

import re
from collections import defaultdict
from dataclasses import replace

from rayfsl.data.listing import Listing, listing_of
from rayfsl.data.tree import Tree
from rayfsl.errors import RayfslError, some_of

SPLIT_NAME = re.compile(r"(seg[-_])?(train(ing)?|val(id(ation)?)?|test(ing)?)([-_ ]?(set|data|images)|\d{4})?", re.I)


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
    if class_depth is None:
        _refuse_ambiguous_tree(location, sorted(folders))
    labels = {folder: "/".join(folder.split("/")[:class_depth]) for folder in folders}
    listing = listing_of(location, (tree.item(path, labels[folder]) for folder in folders for path in folders[folder]))
    is_nested = class_depth is None and "/" in listing.images.class_names[0]
    notes = ["The folders are nested: --class-depth sets how many of them name a class"] * is_nested
    for title, paths in (("Not images", tree.other_files), ("In no class folder, so left out", loose_images)):
        notes += [f"{title}: {some_of(map(escaped, paths))}"] if paths else []
    return replace(listing, notes=notes)


def escaped(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def _refuse_ambiguous_tree(location: str, folders: list[str]) -> None:
    parts = [folder.split("/") for folder in folders]
    for level, names in enumerate(zip(*parts, strict=False)):
        splits = sorted({name for name in names if SPLIT_NAME.fullmatch(name)})
        # One such name among others is a class: QuickDraw and COCO have "train".
        if len(splits) > 1:
            remedy = f"Use one of them, such as {location}/{splits[0]}"
            if level:
                remedy = f"Use --class-depth {level} to pool them within each class, or name a deeper folder"
            raise RayfslError(
                f"{location} holds the splits {', '.join(splits)}, which are not classes. {remedy}. "
                "If they are classes, say so with --class-depth."
            )
    shallow, deep = min(parts, key=len), max(parts, key=len)
    if len(shallow) != len(deep):
        raise RayfslError(
            f"Images in {location} lie at different depths, as in {'/'.join(shallow)!r} and {'/'.join(deep)!r}. "
            f"Say how many folders name a class: --class-depth {len(shallow)} pools the deeper folders, "
            f"and --class-depth {len(deep)} keeps them apart."
        )
