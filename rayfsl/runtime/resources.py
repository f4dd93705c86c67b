"""What the cluster has or can grow to, and how many workers of what shape that makes."""

import math
from dataclasses import dataclass

import ray
from ray._private.state import state

from rayfsl.errors import RayfslError

# A worker is a process of about 1 GB. On a large machine, fewer workers with more threads each cost less memory.
USUAL_WORKERS, MAX_THREADS = 8, 8
MAX_GROUP_SIZE = 8
UNLIMITED = 10**6


@dataclass(frozen=True)
class NodeKind:
    cpus: float
    gpus: float
    count: int


@dataclass(frozen=True)
class WorkerShape:
    cpus: int
    gpus: int

    def __str__(self) -> str:
        return f"{self.cpus} CPU(s)" + " and a GPU" * self.gpus

    def capacity(self, nodes: list[NodeKind]) -> int:
        """How many such workers fit."""
        return sum(
            node.count * int(min(node.cpus // self.cpus, node.gpus // self.gpus if self.gpus else math.inf))
            for node in nodes
        )


def live_nodes() -> list[NodeKind]:
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [NodeKind(each.get("CPU", 0), each.get("GPU", 0), 1) for each in resources]


def autoscaler_nodes() -> list[NodeKind]:
    """The most that the autoscaler may start; nothing when there is no autoscaler."""
    config = state.get_cluster_config()
    return [
        NodeKind(group.resources["CPU"], group.resources["GPU"], UNLIMITED if group.max_count < 0 else group.max_count)
        for group in (config.node_group_configs if config else ())
        if group.max_count
    ]


def cluster_has_gpus() -> bool:
    return any(node.gpus for node in live_nodes() + autoscaler_nodes())


def even_group_size(workers: int) -> int:
    """The size of the fewest groups that can share the workers: 12 make two of 6."""
    return max(1, workers // math.ceil(max(1, workers) / MAX_GROUP_SIZE))


def choose_shape(device_type: str, workers: int | None, group_size: int) -> WorkerShape:
    """The most cores to a worker that still fit the workers wanted. Refuses what can never be scheduled."""
    clusters = (live_nodes(), autoscaler_nodes())
    smallest = WorkerShape(1, int(device_type == "cuda"))
    most = max(map(smallest.capacity, clusters))
    needed = max(workers or 1, group_size)
    if needed > most:
        each, option = ("a GPU and a CPU", ", or use --device cpu") if smallest.gpus else ("a CPU", "")
        raise RayfslError(
            f"This job needs {needed} worker(s) with {each} each, but Ray has room for {most} and cannot grow to more. "
            f"Add {needed - most} more, or lower --workers or --group-size{option}."
        )
    wanted = workers or (most if smallest.gpus else max(needed, min(most, USUAL_WORKERS)))
    shapes = (WorkerShape(cpus, smallest.gpus) for cpus in range(MAX_THREADS, 0, -1))
    return next(shape for shape in shapes if max(map(shape.capacity, clusters)) >= wanted)
