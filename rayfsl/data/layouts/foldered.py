"""Benchmarks whose folders name the classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rayfsl.data.index import Hierarchy
from rayfsl.data.layouts.splits import Protocol, found
from rayfsl.data.listing import Item, Listing
from rayfsl.data.loaders import Inverted
from rayfsl.data.tree import Tree, folder_of
from rayfsl.errors import RayfslError

CUB_SPLITS = ("train", "val", "train", "test")  # 100, 50 and 50 classes, by position


def classes_under(tree: Tree, pattern: str) -> Iterator[Item]:
    """`pattern` ends in the class's folder, which is its group.

    The depth with the most pictures counts, so neither a stray picture nor a copy within the tree does.
    """
    matches = tree.matching(f"{pattern}/[^/]+")
    depths = Counter(match.string.count("/") for match in matches)
    depth = max(sorted(depths), key=depths.__getitem__, default=0)
    matches = [match for match in matches if match.string.count("/") == depth]
    refuse_copies(tree, ((match[1], folder_of(match.string)) for match in matches))
    return (tree.item(match.string, match[1]) for match in matches)


def refuse_copies(tree: Tree, places: Iterable[tuple[str, str]]) -> None:
    """`places` pairs classes with where they lie."""
    first: dict[str, str] = {}
    for label, place in places:
        if first.setdefault(label, place) != place:
            raise RayfslError(
                f"{tree.location} has {label} twice, in {first[label]} and {place}. Keep or name one copy."
            )


def omniglot(tree: Tree, protocol: Protocol) -> Listing:
    part = "evaluation" if protocol.split == "test" else "background"
    items = classes_under(tree, rf"images_{part}/([^/]+/character\d+)")
    if not protocol.is_meta_dataset:
        return found(tree, items)
    kept = (item for item in items if part == "evaluation" or protocol.keeps(item.label.partition("/")[0]))
    listing = found(tree, (item._replace(path=f"{item.path}#inverted") for item in kept), Inverted())
    alphabets = defaultdict(list)
    for name in listing.images.class_names:
        alphabets[name.partition("/")[0]].append(name)
    hierarchy = Hierarchy(tuple(map(tuple, alphabets.values())), draws_ways=True)
    return replace(listing, images=replace(listing.images, hierarchy=hierarchy))


def cub(tree: Tree, protocol: Protocol) -> Listing:
    def keeps(number: int) -> bool:
        return (
            protocol.keeps(number)
            if protocol.is_meta_dataset
            else protocol.split in ("all", CUB_SPLITS[(number - 1) % 4])
        )

    return found(tree, (item for item in classes_under(tree, r"images/(\d{3}\.[^/]+)") if keeps(int(item.label[:3]))))


def dtd(tree: Tree, protocol: Protocol) -> Listing:
    return found(tree, (item for item in classes_under(tree, "images/([^/]+)") if protocol.keeps(item.label)))


def gtsrb(tree: Tree, protocol: Protocol) -> Listing:
    """A track is the thirty frames of one physical sign. torchvision's archive is the smaller `Training`."""
    items = list(classes_under(tree, r"Final_Training/Images/(\d{5})")) or classes_under(tree, r"Training/(\d{5})")
    tracks = (item._replace(group=re.sub(r"_\d+\.\w+$", "", item.path)) for item in items)
    return found(tree, tracks, group_name="track")


def cropdisease(tree: Tree, protocol: Protocol) -> Listing:
    return found(tree, classes_under(tree, "train/([^/]+___[^/]+)"))


def eurosat(tree: Tree, protocol: Protocol) -> Listing:
    """The RGB version: the one with all bands is in TIFF."""
    return found(tree, (item for item in classes_under(tree, "([A-Z][A-Za-z]+)") if item.path.endswith(".jpg")))
