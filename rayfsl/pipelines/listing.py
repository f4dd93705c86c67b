"""List a dataset, and tell the user what was found."""

import numpy as np

from rayfsl.config.job import DataConfig
from rayfsl.config.locations import Dataset
from rayfsl.data.folders import read_class_folders
from rayfsl.data.index import ImageIndex
from rayfsl.errors import RayfslError, some_of
from rayfsl.report.terminal import Reporter


def list_dataset(config: DataConfig, dataset: Dataset, reporter: Reporter) -> ImageIndex:
    depth = config.class_depth.get(dataset.name, config.class_depth.get("*"))
    listing = read_class_folders(dataset.location, depth)
    images = listing.images
    if dataset.classes:
        if absent := sorted({*dataset.classes} - {*images.class_names}):
            raise RayfslError(f"{dataset.location} has no class {some_of(absent)}.")
        images = images.of_classes(np.isin(images.class_names, dataset.classes))
    names = images.class_names
    found = f"{dataset.name}: {len(images):,} images in {len(names):,} classes ({some_of(names)})"
    if depth is None and "/" in names[0]:
        found += ". The folders are nested: --class-depth sets how many of them name a class"
    if listing.other_files:
        found += f". Not images: {some_of(listing.other_files)}"
    if listing.loose_images:
        found += f". In no class folder, so left out: {some_of(listing.loose_images)}"
    reporter.say(f"{found}.")
    return images
