"""Read a tree of class folders, on disk or in S3."""

from collections import defaultdict
from dataclasses import dataclass

from rayfsl.data.formats import is_picture
from rayfsl.data.index import ImageIndex, build_index
from rayfsl.errors import RayfslError
from rayfsl.store import Entry, open_store

SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclass(frozen=True)
class Listing:
    images: ImageIndex
    other_files: list[str]  # not pictures, by their names
    loose_images: list[str]  # pictures outside every class folder


def read_class_folders(location: str, class_depth: int | None = None) -> Listing:
    """A class is the folder that an image lies in, or the first `class_depth` folders of its path."""
    folders: dict[str, list[Entry]] = defaultdict(list)
    other_files = []
    for entry in open_store(location).walk():
        if is_picture(entry.path):
            folders[entry.path.rpartition("/")[0]].append(entry)
        else:
            other_files.append(entry.path)
    loose_images = [entry.path for entry in folders.pop("", ())]
    if not folders:
        found = "its images are not in class folders" if loose_images else "it does not exist, or holds no images"
        raise RayfslError(f"No classes in {location}: {found}. Expected {location}/<class>/<image>.")
    if class_depth is None:
        _refuse_ambiguous_tree(location, sorted(folders))

    classes: dict[str, list[Entry]] = defaultdict(list)
    for folder, entries in folders.items():
        classes["/".join(folder.split("/")[:class_depth])] += entries
    class_names = tuple(sorted(classes))
    entries = [entry for name in class_names for entry in sorted(classes[name])]
    images = build_index(location, class_names, entries, [len(classes[name]) for name in class_names])
    return Listing(images, sorted(map(escaped, other_files)), sorted(map(escaped, loose_images)))


def escaped(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


def _refuse_ambiguous_tree(location: str, folders: list[str]) -> None:
    parts = [folder.split("/") for folder in folders]
    for level, names in enumerate(zip(*parts, strict=False)):
        splits = sorted({name for name in names if name.lower() in SPLIT_NAMES})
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
