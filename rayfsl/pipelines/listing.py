"""List a dataset, and tell the user what was found."""

from rayfsl.config.job import DataConfig
from rayfsl.config.locations import Dataset
from rayfsl.data.index import ImageIndex
from rayfsl.data.manifests import Columns
from rayfsl.data.reading import read_dataset
from rayfsl.errors import RayfslError, some_of
from rayfsl.report.terminal import Reporter


def list_dataset(config: DataConfig, dataset: Dataset, reporter: Reporter) -> ImageIndex:
    depth = config.class_depth.get(dataset.name, config.class_depth.get("*"))
    is_only_source = dataset == getattr(config, "source", None) and dataset not in getattr(config, "targets", ())
    group = config.group_column.get(dataset.name, None if is_only_source else config.group_column.get("*"))
    listing = read_dataset(dataset, depth, Columns(config.path_column, config.label_column, group))
    images, names = listing.images, listing.images.class_names
    if len(listing.missing) > config.max_unreadable * len(images):
        raise RayfslError(
            f"{len(listing.missing):,} of {len(images):,} images are missing, or are broken links: "
            f"{some_of(listing.missing)}. Paths start at {images.location}. Restore them, or raise --max-unreadable."
        )
    found = f"{dataset.name}: {len(images):,} images in {len(names):,} classes ({some_of(names)})"
    grouped = [f"Grouped by {listing.group_name}"] if listing.group_name else []
    reporter.say(f"{'. '.join([found, *grouped, *listing.notes])}.")
    return images
