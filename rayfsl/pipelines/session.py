"""What every job on datasets and workers has: its machines, its output folder and its datasets."""

from rayfsl.config.job import JobConfig
from rayfsl.config.locations import Dataset
from rayfsl.data.index import ImageIndex
from rayfsl.pipelines.listing import list_dataset
from rayfsl.pipelines.machines import Machines
from rayfsl.report.files import output_store
from rayfsl.report.terminal import Reporter


class Session(Machines):
    config: JobConfig

    def __init__(self, config: JobConfig, reporter: Reporter) -> None:
        super().__init__(config, reporter)
        self.out = output_store(config.out, config.job)

    def list_dataset(self, dataset: Dataset) -> ImageIndex:
        return list_dataset(self.config, dataset, self.reporter)
