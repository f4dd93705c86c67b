"""The workers that share one episode, over `torch.distributed`."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as distributed
from torch import Tensor

# A dead peer is noticed at once. This only bounds the wait for one that lives but is slower, or stuck.
COLLECTIVE_TIMEOUT = timedelta(hours=2)


class PeerLostError(RuntimeError):
    """Another member of the team is gone, so the task can be tried again with a new team."""


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def share(self, count: int) -> slice:
        """This member's part of `count` items. Parts differ by at most one item, and may be empty."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum_(self, tensor: Tensor) -> Tensor:
        """Add up the members' tensors, in place."""
        if self.size > 1:
            try:
                distributed.all_reduce(tensor)
            except RuntimeError as error:
                raise PeerLostError(str(error)) from error
        return tensor

    def gather(self, part: Tensor, count: int) -> Tensor:
        """All `count` rows, from each member's `share` of them. A sum over zeros needs no equal parts."""
        whole = part.new_zeros(count, *part.shape[1:])
        whole[self.share(count)] = part
        return self.sum_(whole)


def join_team(store: distributed.Store, rank: int, size: int, device: torch.device) -> Team:
    backend = "nccl" if device.type == "cuda" else "gloo"
    with _new_threads_wait_their_turn() if backend == "gloo" and sys.platform == "linux" else nullcontext():
        distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=COLLECTIVE_TIMEOUT)
    return Team(rank, size)


@contextmanager
def _new_threads_wait_their_turn() -> Iterator[None]:
    """With every core busy, gloo's reader preempts the thread that holds its lock, and then spins on that lock."""
    with ExitStack() as stack:
        with suppress(OSError):  # some sandboxes refuse
            before = os.sched_getscheduler(0), os.sched_getparam(0)
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            stack.callback(os.sched_setscheduler, 0, *before)
        yield
