"""`auto`: weigh the final feature against the taps, whiten by the support's own covariance, compare by cosine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from rayfsl.methods.heads.linear import LinearClassifier, class_means
from rayfsl.methods.products import pairwise_products

TINY = 1e-6
CHUNK = 4096
SPREAD_RANGE = (0.15, 0.9)  # what the constants were fitted over
MAX_TOTAL_COUNT = 1000  # likewise: a larger support does not whiten its total covariance any harder


@dataclass(frozen=True)
class AutoConstants:
    """Fitted by `benchmarks/fit_auto.py`, on development domains only."""

    averaged_weight: float = 0.09  # of the averaged taps together, against the final feature, at a spread of 1/2
    grid_weight: float = 0.43  # of the last tap, which keeps a 2x2 grid
    spread_power: float = 2.1
    separation_power: float = 5.2
    within_strength: float = 3.8
    total_strength: float = 1.15


def auto_head(
    support: Tensor, labels: Tensor, ways: int, widths: tuple[int, ...], constants: AutoConstants | None = None
) -> LinearClassifier:
    """`support` holds the final feature and then each tap, of the given widths, each at unit length."""
    constants = constants or AutoConstants()
    episodes, count, width = support.shape
    centre = support.mean(1, keepdim=True)
    raw_means, counts = class_means(support, labels, ways)
    means = raw_means - centre

    def residuals() -> Iterator[Tensor]:
        """A chunk at a time, so that a large support is not held twice."""
        for rows, row_labels in zip(support.split(CHUNK, 1), labels.split(CHUNK, 1), strict=True):
            yield raw_means.gather(1, row_labels[..., None].expand(-1, -1, width)).sub_(rows)

    def by_block(squares: Tensor) -> Tensor:
        return torch.stack([block.sum(-1) for block in squares.split(list(widths), -1)], -1)

    within = by_block(torch.stack([torch.linalg.vector_norm(each, dim=1).square() for each in residuals()]).sum(0))
    between = by_block((means.square() * counts[..., None]).sum(1))
    variances = (within + between) / (count - 1) + TINY
    weights = _block_weights(variances, within, count - ways, constants)
    scales = (weights / variances).sqrt().repeat_interleave(torch.tensor(widths, device=support.device), -1)[:, None]

    # The covariance is I + rows.T @ rows: the identity is the prior, and each support image adds to it.
    means = means * scales
    total_strength = constants.total_strength * min(1, MAX_TOTAL_COUNT / count)
    between_rows = (means * (counts[..., None] * total_strength) ** 0.5).split(CHUNK, 1)
    within_scales, within_count = scales * (constants.within_strength + total_strength) ** 0.5, count * (count > ways)
    within_rows = (each.mul_(within_scales) for each in residuals()) if within_count else ()
    directions = _solve_covariance(chain(between_rows, within_rows), ways + within_count, means)
    lengths = (directions * means).sum(-1, keepdim=True).clamp(min=TINY**2).sqrt()
    classifier = directions / lengths * scales
    return LinearClassifier(classifier, -(classifier @ centre.mT).view(episodes, ways))


def _block_weights(variances: Tensor, within: Tensor, freedom: int, constants: AutoConstants) -> Tensor:
    """Shares [episodes, blocks] of the metric, from each block's variance and within-class sum of squares.

    A backbone spreads images like its own training data widely, and bunches strange ones together. So the less the
    final features spread, the more the taps count. With several shots, so do the blocks that separate the classes.
    """
    taps = variances.shape[1] - 1
    if taps == 0:
        return torch.ones_like(variances)
    spread = variances[:, :1].clamp(*SPREAD_RANGE)
    strangeness = ((1 - spread) / spread) ** constants.spread_power
    averaged = [strangeness * constants.averaged_weight / (taps - 1) for _ in range(taps - 1)]
    weights = torch.cat([torch.ones_like(spread), *averaged, strangeness * constants.grid_weight], 1)
    if freedom:
        separation = variances / (within / freedom + 0.05 * variances)
        weights = weights * separation**constants.separation_power
    return weights / weights.sum(1, keepdim=True)


def _solve_covariance(parts: Iterable[Tensor], row_count: int, vectors: Tensor) -> Tensor:
    """`vectors @ inverse(I + rows.T @ rows)` for the rows of all parts, in the smaller of their span and the space."""
    if row_count < vectors.shape[2]:
        rows = torch.cat([*parts], 1)
        solved = _solve_ridge(pairwise_products(rows, rows), pairwise_products(vectors, rows))
        return vectors - pairwise_products(solved, rows.mT)
    scatter = sum((pairwise_products(part.mT, part.mT) for part in parts), vectors.new_zeros(()))
    return _solve_ridge(scatter, vectors)


def _solve_ridge(matrix: Tensor, vectors: Tensor) -> Tensor:
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return torch.cholesky_solve(vectors.mT, torch.linalg.cholesky(matrix + identity)).mT
