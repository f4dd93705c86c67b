"""What every job on workers needs: its device, Ray once it is wanted, and its datasets listed."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import torch

from rayfsl.config.job import JobConfig
from rayfsl.config.locations import Dataset
from rayfsl.data.folders import read_class_folders
from rayfsl.data.index import ImageIndex
from rayfsl.engine.worker import Worker
from rayfsl.errors import RayfslError, some_of
from rayfsl.report.files import output_store
from rayfsl.report.terminal import Reporter


class Session(ExitStack):
    def __init__(self, config: JobConfig, reporter: Reporter) -> None:
        super().__init__()
        self.config, self.reporter = config, reporter
        self.out = output_store(config.out, config.job)

    @cached_property
    def device_type(self) -> str:
        config = self.config
        if config.cluster_address and config.device == "auto":
            from rayfsl.runtime.resources import cluster_has_gpus

            self.ray_folder  # noqa: B018 (joins the cluster)
            return "cuda" if cluster_has_gpus() else "cpu"
        if config.device == "cuda" and not config.cluster_address and not torch.cuda.is_available():
            raise RayfslError("This machine has no GPU that PyTorch can use. Use --device cpu, or join a cluster.")
        return config.device if config.device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"

    @cached_property
    def ray_folder(self) -> Path | None:
        """Starts or joins Ray. The folder is that of an embedded session."""
        from rayfsl.runtime.session import ray_session

        return self.enter_context(ray_session(self.config.cluster_address))

    def own_worker(self) -> Worker:
        """This process, for `--workers 0`."""
        return Worker(torch.device(self.device_type), torch.get_num_threads())

    def list_dataset(self, dataset: Dataset) -> ImageIndex:
        depths = self.config.class_depth
        depth = depths.get(dataset.name, depths.get("*"))
        listing = read_class_folders(dataset.location, depth)
        images, names = listing.images, listing.images.class_names
        found = f"{dataset.name}: {len(images):,} images in {len(names):,} classes ({some_of(names)})"
        if depth is None and "/" in names[0]:
            found += ". The folders are nested: --class-depth sets how many of them name a class"
        if listing.other_files:
            found += f". Not images: {some_of(listing.other_files)}"
        if listing.loose_images:
            found += f". In no class folder, so left out: {some_of(listing.loose_images)}"
        self.reporter.say(f"{found}.")
        return images
