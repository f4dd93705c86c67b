"""Actors that are scheduled together, and live or die together."""

import secrets
import socket
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
import torch
import torch.distributed as distributed
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from rayfsl.engine.team import Team, join_team
from rayfsl.engine.worker import Failure, Task, Worker
from rayfsl.runtime.resources import WorkerShape
from rayfsl.store.artifacts import Artifact

# By default glibc hands each layer's activations back to the system, and every step faults them in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


class RayfslWorker:
    def __init__(self, device_type: str, threads: int) -> None:
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = True
        self.worker = Worker(torch.device(device_type), threads)
        self.team = Team()
        self.store: distributed.Store | None = None

    def host(self, size: int, file: str | None) -> str | tuple[str, int]:
        """Where the group meets: a file under embedded Ray, and otherwise a port on this node's own address."""
        if file or size == 1:
            return file or ""
        address = ray.util.get_node_ip_address()
        listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        port = listener.getsockname()[1]
        self.store = distributed.TCPStore(
            address, port, size, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return address, port

    def join(self, meeting: str | tuple[str, int], rank: int, size: int) -> None:
        if size > 1:
            self.store = self.store or (
                distributed.FileStore(meeting, size)
                if isinstance(meeting, str)
                else distributed.TCPStore(*meeting, size)
            )
            self.team = join_team(self.store, rank, size, self.worker.device)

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
