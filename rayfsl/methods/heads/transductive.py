"""`auto-transductive`: in `auto`'s metric, the queries join the class means by their predicted probabilities."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rayfsl.methods.heads.auto import TINY, Metric
from rayfsl.methods.heads.linear import one_hot
from rayfsl.methods.products import pairwise_products

ROUNDS = 5


@dataclass(frozen=True)
class TransductiveClassifier:
    """It needs all of an episode's queries at once, and assumes nothing about how many each class has."""

    support: Tensor
    labels: Tensor
    ways: int
    metric: Callable[[Tensor, Tensor, int], Metric]
    sharpness: float = 2.0  # these two come from `benchmarks/fit_auto.py`
    query_weight: float = 0.4

    def elements_per_query(self, width: int) -> int:
        return max(width, self.ways)

    def __getitem__(self, episodes: slice) -> "TransductiveClassifier":
        return replace(self, support=self.support[episodes], labels=self.labels[episodes])

    def scores(self, queries: Tensor) -> Tensor:
        metric = self.metric(self.support, self.labels, self.ways)
        counts = one_hot(self.labels, self.ways, queries).sum(2, keepdim=True)
        placed = metric.place(torch.cat([metric.means, queries], 1))
        parts = [self.ways, queries.shape[1]]
        (means, points), (solved_means, solved_points) = placed.split(parts, 1), metric.solve(placed).split(parts, 1)
        own_squares = (points * solved_points).sum(-1, keepdim=True)
        weights = queries.new_zeros(*queries.shape[:2], self.ways)
        for _ in range(ROUNDS + 1):
            sums = counts * means + weights.mT @ points
            solved_sums = counts * solved_means + weights.mT @ solved_points
            # A query is compared with each sum less its own part in it, which would only confirm the last guess.
            products = pairwise_products(points, solved_sums)
            squares = (sums * solved_sums).sum(-1)[:, None] - weights * (2 * products - weights * own_squares)
            scores = (products - weights * own_squares) / squares.clamp(min=TINY**2).sqrt()
            unit = scores.var(2).mean(1).sqrt()[:, None, None] + TINY
            weights = self.query_weight * (self.sharpness * scores / unit).softmax(2)
        return scores
