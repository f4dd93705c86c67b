"""Where a job's work runs: its device, and Ray and a pool of workers once they are wanted."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import torch

from rayfsl.config.job import Device, WorkerConfig
from rayfsl.engine.worker import InProcessPool, Pool, Worker
from rayfsl.errors import RayfslError
from rayfsl.report.terminal import Reporter


def local_worker(device: Device) -> Worker:
    """This process."""
    if device == "cuda" and not torch.cuda.is_available():
        raise RayfslError("This machine has no GPU that PyTorch can use. Use --device cpu, or join a cluster.")
    return Worker(
        torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"), torch.get_num_threads()
    )


class Machines(ExitStack):
    def __init__(self, config: WorkerConfig, reporter: Reporter) -> None:
        super().__init__()
        self.config, self.reporter = config, reporter
        self.group_size: int | None = 1  # takes effect when the workers start

    @cached_property
    def device_type(self) -> str:
        config = self.config
        if config.cluster_address and config.device == "auto":
            from rayfsl.runtime.resources import cluster_has_gpus

            self.ray_folder  # noqa: B018 (joins the cluster)
            return "cuda" if cluster_has_gpus() else "cpu"
        return config.device if config.cluster_address else local_worker(config.device).device.type

    @cached_property
    def ray_folder(self) -> Path | None:
        """Starts or joins Ray. The folder is that of an embedded session."""
        from rayfsl.runtime.session import ray_session

        return self.enter_context(ray_session(self.config.cluster_address))

    @cached_property
    def pool(self) -> Pool:
        """Started by the first task that is not cached, so a finished job runs again without Ray."""
        if self.config.workers == 0:
            return InProcessPool(local_worker(self.config.device))
        from rayfsl.runtime.pool import ActorPool

        pool = ActorPool(self.device_type, self.config.workers, self.group_size, self.ray_folder, self.reporter.say)
        self.callback(pool.close)
        self.reporter.say(f"Ray: {pool.size} worker(s), each with {pool.shape}.")
        return pool

    def release_workers(self) -> None:
        """Idle actors hold their cores. The next task starts new ones."""
        if "pool" in vars(self):
            self.pool.close()
