"""The exact gradient of a loss on a whole episode's features, over a team and in chunks.

Each member embeds its share without a graph. The team gathers the features, which are small, and every member takes
the loss's gradient with respect to them. Each then embeds its share again, a chunk at a time, and back-propagates
that gradient. One all-reduce sums the result (gradient caching, Gao et al. 2021). The last chunk keeps its graph from
the first pass, so a share that fits in one chunk is embedded once.
"""

import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn

from rayfsl.engine.team import Team
from rayfsl.errors import RayfslError

Value = TypeVar("Value")
Encode = Callable[[slice], Tensor]  # rows of this member's share -> features [rows, views, width]


class ShardedGradient:
    def __init__(self, parameters: Iterable[nn.Parameter], team: Team, chunk_rows: int | None) -> None:
        """Without `chunk_rows` a share is embedded whole and once, so `encode` may talk to the team."""
        self.team, self.is_divisible, self.chunk_rows = team, chunk_rows is not None, chunk_rows or sys.maxsize
        self.parameters = list(parameters)
        sizes = [parameter.numel() for parameter in self.parameters]
        self._flat = self.parameters[0].new_zeros(sum(sizes))  # every gradient is a view of it
        for parameter, part in zip(self.parameters, self._flat.split(sizes), strict=True):
            parameter.grad = part.as_strided(parameter.shape, parameter.stride())

    def backward(self, encode: Encode, loss: Callable[[Tensor], Tensor], shape: tuple[int, int, int]) -> float:
        """Set each parameter's gradient and return the loss, which takes features of `shape` (rows, views, width).

        The loss's own parameters get their whole gradient on every member.
        """
        share = self.team.share(shape[0])
        local = self._flat.new_empty(share.stop - share.start, *shape[1:])
        kept: list[Tensor] = []

        def first_pass() -> None:
            chunks = self.chunks(len(local))
            for chunk in chunks:
                with torch.set_grad_enabled(chunk is chunks[-1]):
                    kept[:] = [encode(chunk)]
                local[chunk] = kept[0].detach()

        self.halving_on_exhaustion(first_pass)
        features = self.team.gather(local, shape[0]).requires_grad_()
        value = loss(features)
        value.backward()
        assert features.grad is not None
        feature_gradient = features.grad[share]

        def second_pass() -> None:
            self._flat.zero_()
            remaining = len(local) - sum(map(len, kept))
            if kept:
                kept.pop().backward(feature_gradient[remaining:])
            for chunk in self.chunks(remaining):
                encode(chunk).backward(feature_gradient[chunk])

        self.halving_on_exhaustion(second_pass)
        self.team.sum_(self._flat)
        return value.item()

    def halving_on_exhaustion(self, work: Callable[[], Value]) -> Value:
        """`work` must not talk to the team, so that a member can repeat it alone."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError as error:
                if not self.is_divisible:
                    raise
                if self.chunk_rows == 1:
                    raise RayfslError(
                        "One image does not fit in the GPU's memory. Lower --image-size, or set --last-blocks."
                    ) from error
            self.chunk_rows //= 2
            torch.cuda.empty_cache()

    def chunks(self, count: int) -> list[slice]:
        """Cut from the end, so that the chunk which keeps its graph is a full one."""
        return [slice(max(0, stop - self.chunk_rows), stop) for stop in range(count, 0, -self.chunk_rows)][::-1]
