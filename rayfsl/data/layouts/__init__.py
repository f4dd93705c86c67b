"""The benchmarks, each in the layout that it is published in."""

import csv
from collections.abc import Callable
from dataclasses import replace

from rayfsl.config.layouts import LAYOUTS, SPLITS
from rayfsl.data.layouts import annotated, foldered, imagenet, packed
from rayfsl.data.layouts.origins import CLASSES, ORIGINS
from rayfsl.data.layouts.splits import Protocol
from rayfsl.data.listing import Listing
from rayfsl.data.tree import NotThereError, Tree
from rayfsl.errors import MissingFileError, RayfslError, describe

READERS: dict[str, Callable[[Tree, Protocol], Listing]] = {
    "mini-imagenet": packed.mini_imagenet,
    "cifar-fs": packed.cifar_fs,
    "quickdraw": packed.quickdraw,
    "omniglot": foldered.omniglot,
    "cub": foldered.cub,
    "dtd": foldered.dtd,
    "gtsrb": foldered.gtsrb,
    "cropdisease": foldered.cropdisease,
    "eurosat": foldered.eurosat,
    "aircraft": annotated.aircraft,
    "fungi": annotated.fungi,
    "flower": annotated.flower,
    "mscoco": annotated.mscoco,
    "isic": annotated.isic,
    "chestx": annotated.chestx,
    "imagenet": imagenet.meta_dataset,
    "imagenet-1k": imagenet.whole,
    "imagenet-21k": imagenet.whole,
    "imagenet-mnc": imagenet.many_novel_classes,
}
# Downloads that would be misread as class folders: a file that tells them, and where their pictures then lie.
SIGNS = {
    "aircraft": (r"images_variant_test\.txt", r"images/\d{7}\.jpg"),
    "flower": (r"imagelabels\.mat", r"jpg/image_\d{5}\.jpg"),
    "mscoco": (r"instances_val2017\.json", r"val2017/\d{12}\.jpg"),
    "isic": (r"ISIC2018_Task3_Training_GroundTruth\.csv", r"ISIC2018_Task3_Training_Input/ISIC_\d+\.jpg"),
    "chestx": (r"Data_Entry_2017[^/]*\.csv", r"images/\d{8}_\d{3}\.png"),
    "fungi": (r"val\.json", r"images/\d+_[A-Z][a-z]+_[^/]+/[^/]+"),
    "cub": (r"image_class_labels\.txt", r"images/\d{3}\.[^/]+/[^/]+"),
    "dtd": (r"labels/train1\.txt", r"images/banded/[^/]+"),
    "gtsrb": (r"GT-\d{5}\.csv", r"(Final_)?Training/(Images/)?\d{5}/[^/]+\.ppm"),
    "mini-imagenet": (r"test\.csv", r"images/n\d{16}\.jpg"),
}
SIGNS_WITHOUT_PICTURES = {
    "mini-imagenet": r"mini-?[iI]mage[nN]et[^/]*\.(pkl|pickle)",
    "cifar-fs": r"cifar-100-python/meta",
    "quickdraw": r"(full_numpy_bitmap_)?(aircraft carrier|The Eiffel Tower)\.npy",
}


def recognise(tree: Tree) -> str | None:
    for name, (file, pictures) in SIGNS.items():
        if tree.matching(file, among_pictures=False) and tree.matching(pictures):
            return name
    if next(tree.pictures(), None):
        return None
    return next((name for name, file in SIGNS_WITHOUT_PICTURES.items() if tree.matching(file, False)), None)


def read_layout(tree: Tree, layout: str, split: str | None, seed: int) -> Listing:
    name, splits = layout.removeprefix("md-"), LAYOUTS[layout]
    if splits.known and not (split := split or splits.default):
        raise RayfslError(
            f"{layout} has the splits {', '.join(splits.known)}. Name one, as in {layout}@test:{tree.location}."
        )
    protocol = Protocol(name, layout != name, split or "all", seed)
    try:
        listing = READERS[name](tree, protocol)
    except (NotThereError, MissingFileError) as error:
        raise RayfslError(f"{error} Expected, for {layout}: {ORIGINS[name].layout}.") from error
    except (KeyError, IndexError, ValueError, TypeError, csv.Error) as error:
        raise RayfslError(
            f"The label files in {tree.location} are not those of {layout}, or are damaged. ({describe(error)})"
        ) from error
    published = (100, 50, 50) if layout == "cub" and split != "all" else CLASSES[layout]
    published = published if isinstance(published, int) else published[SPLITS.index(protocol.split)]
    is_whole = len(listing.images.class_names) == published
    return replace(listing, notes=listing.notes + [f"The benchmark itself has {published:,} classes"] * (not is_whole))
