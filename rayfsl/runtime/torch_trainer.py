"""One attempt at a run with Ray Train's `TorchTrainer`."""

from functools import partial
from pathlib import PurePosixPath

import ray.train
import torch
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from rayfsl.engine.training.run import TrainingRun
from rayfsl.engine.worker import Failure, Worker
from rayfsl.errors import RayfslError, describe
from rayfsl.runtime.meeting import Meeting
from rayfsl.runtime.resources import WorkerShape


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


class _OwnRendezvous(TorchConfig):
    """Ray's own listens on every interface, so the workers meet as a group of actors does."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoRendezvous


def fit(run: TrainingRun, workers: int, shape: WorkerShape, file: str | None, folder: str) -> Failure | None:
    """The loop keeps its checkpoints in the run's own store, so `folder` gets only Ray Train's bookkeeping."""
    resources = {"CPU": shape.cpus} | ({"GPU": shape.gpus} if shape.gpus else {})
    trainer = TorchTrainer(
        partial(_train_member, run, shape, file),
        torch_config=_OwnRendezvous(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu=bool(shape.gpus), resources_per_worker=resources
        ),
        run_config=ray.train.RunConfig(
            name=f"{run.config.job}-{run.config.method}-{PurePosixPath(run.store.location).name}", storage_path=folder
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        causes = list(getattr(error, "worker_failures", {}).values()) or [error]
        if mistake := next((cause for cause in causes if isinstance(cause, RayfslError)), None):
            return Failure(str(mistake))
        return Failure(describe(causes[0]).strip().splitlines()[0], str(error), may_retry=True)
    return None


def _train_member(run: TrainingRun, shape: WorkerShape, file: str | None) -> None:
    from rayfsl.engine.training.loop import train  # timm takes seconds to import, and only workers need it

    torch.set_num_threads(shape.cpus)
    torch.backends.cudnn.benchmark = True
    context, meeting = ray.train.get_context(), Meeting()
    rank, size = context.get_world_rank(), context.get_world_size()
    device = get_device() if shape.gpus else torch.device("cpu")
    place = broadcast_from_rank_zero(meeting.host(size, file) if rank == 0 else None)
    worker = Worker(device, shape.cpus, meeting.join(place, rank, size, device))
    train(run, worker, lambda epoch: ray.train.report(epoch.model_dump(exclude_none=True)))
