"""Actors that are scheduled together, and live or die together."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
import torch
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from rayfsl.engine.team import Team
from rayfsl.engine.worker import Failure, Task, Worker
from rayfsl.runtime.meeting import Meeting, Place
from rayfsl.runtime.resources import WorkerShape
from rayfsl.store.artifacts import Artifact

# By default glibc hands each layer's activations back to the system, and every step faults them in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


class RayfslWorker:
    def __init__(self, device_type: str, threads: int) -> None:
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = True
        self.worker = Worker(torch.device(device_type), threads)
        self.team, self.meeting = Team(), Meeting()

    def host(self, size: int, file: str | None) -> Place:
        return self.meeting.host(size, file)

    def join(self, place: Place, rank: int, size: int) -> None:
        self.team = self.meeting.join(place, rank, size, self.worker.device)

    def attempt(self, task: Task, sharded: bool) -> Artifact | Failure:
        result = task.attempt(replace(self.worker, team=self.team) if sharded else self.worker)
        return Artifact() if sharded and self.team.rank and isinstance(result, Artifact) else result


class Group:
    def __init__(self, size: int, shape: WorkerShape, device_type: str, folder: Path | None) -> None:
        self.placement = placement_group([{"CPU": shape.cpus, "GPU": shape.gpus}] * size, strategy="PACK")
        environment = {"env_vars": KEEP_FREED_MEMORY}
        actor_class: Any = ray.remote(num_cpus=shape.cpus, num_gpus=shape.gpus, runtime_env=environment)(RayfslWorker)
        self.actors = [
            actor_class.options(scheduling_strategy=PlacementGroupSchedulingStrategy(self.placement, rank)).remote(
                device_type, shape.cpus
            )
            for rank in range(size)
        ]
        meeting = self.actors[0].host.remote(size, str(folder / secrets.token_hex(8)) if folder else None)
        self.joining = [actor.join.remote(meeting, rank, size) for rank, actor in enumerate(self.actors)]

    def close(self) -> None:
        for actor in self.actors:
            ray.kill(actor)
        remove_placement_group(self.placement)
