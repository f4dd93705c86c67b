"""The names of the ways that a dataset can be read. Those that start with `md-` follow Meta-Dataset."""

from typing import NamedTuple

SPLITS = ("train", "val", "test")


class Splits(NamedTuple):
    known: tuple[str, ...] = ()
    default: str | None = None


META_DATASET = ("omniglot", "aircraft", "cub", "dtd", "quickdraw", "fungi", "flower")
LAYOUTS = {
    "folders": Splits(),
    "manifest": Splits(),  # its splits are whatever its `split` column holds
    "mini-imagenet": Splits(SPLITS),
    "cifar-fs": Splits(SPLITS),
    **dict.fromkeys((*META_DATASET, "gtsrb", "mscoco", "cropdisease", "eurosat", "isic", "chestx"), Splits()),
    "cub": Splits(("all", *SPLITS), "all"),
    "imagenet-1k": Splits(),
    "imagenet-21k": Splits(),
    "imagenet-mnc": Splits(("val", "test"), "test"),
    **{f"md-{name}": Splits(SPLITS, "test") for name in (*META_DATASET, "imagenet")},
    "md-gtsrb": Splits(("test",), "test"),
    "md-mscoco": Splits(("val", "test"), "test"),
}
