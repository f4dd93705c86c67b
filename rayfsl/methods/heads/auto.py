"""`auto`: weigh the final feature against the taps, whiten by the source and by the support, compare by cosine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from rayfsl.methods.heads.linear import LinearClassifier, class_means
from rayfsl.methods.products import pairwise_products
from rayfsl.methods.strangeness import SUPPORT_ONLY, WITH_SOURCE, AutoConstants, signs_of

TINY = 1e-6
CHUNK = 4096
SOURCE_FLOOR = 0.03  # added to each of the source's variances, as a share of its block's mean variance
MAX_STRENGTH = 300  # keeps the covariance of a large support within float32
MAX_TOTAL_COUNT = 1000  # about what the constants were fitted up to: more images do not whiten the total any harder


@dataclass(frozen=True)
class Metric:
    """An episode's inner product: of `a` and `b` it is `solve(place(a)) @ place(b)`."""

    origin: Tensor  # [episodes, 1, width]
    scales: Tensor  # [episodes, 1, width]
    solve: Callable[[Tensor], Tensor]
    means: Tensor  # [episodes, ways, width] of the classes, not yet placed

    def place(self, features: Tensor) -> Tensor:
        return (features - self.origin).mul_(self.scales)


def auto_head(
    support: Tensor,
    labels: Tensor,
    ways: int,
    widths: tuple[int, ...],
    source: Tensor | None = None,
    constants: AutoConstants | None = None,
) -> LinearClassifier:
    """`support` holds the final feature and then each tap, of the given widths, each at unit length.

    With `source`, the variances [width] of each block's principal components, it is in those components.
    """
    metric = auto_metric(support, labels, ways, widths, source, constants)
    means = metric.place(metric.means)
    directions = metric.solve(means)
    lengths = (directions * means).sum(-1, keepdim=True).clamp(min=TINY**2).sqrt()
    classifier = (directions / lengths).mul_(metric.scales)
    return LinearClassifier(classifier, -(classifier @ metric.origin.mT)[..., 0])


def auto_metric(
    support: Tensor,
    labels: Tensor,
    ways: int,
    widths: tuple[int, ...],
    source: Tensor | None,
    constants: AutoConstants | None = None,
) -> Metric:
    constants = constants or (SUPPORT_ONLY if source is None else WITH_SOURCE)
    _, count, width = support.shape
    sizes = torch.tensor(widths, device=support.device)
    blocks = functional.one_hot(torch.repeat_interleave(sizes)).to(support)  # [width, blocks]
    centre = support.mean(1, keepdim=True)
    means, counts = class_means(support, labels, ways)

    def deviations() -> Iterator[Tensor]:
        for part, part_counts in zip(means.split(CHUNK, 1), counts.split(CHUNK, 1), strict=True):
            yield (part - centre) * part_counts[..., None].sqrt()

    def residuals() -> Iterator[Tensor]:
        """A chunk at a time, so that a large support is not held twice."""
        for rows, row_labels in zip(support.split(CHUNK, 1), labels.split(CHUNK, 1), strict=True):
            if count > ways:
                yield means.gather(1, row_labels[..., None].expand(-1, -1, width)).sub_(rows)

    within, between = (
        sum((each.square().sum(1) for each in parts), torch.zeros_like(centre[:, 0]))
        for parts in (residuals(), deviations())
    )
    variances = (within + between) / (count - 1)
    source_variances = None if source is None else source.to(support) @ blocks + TINY
    source_spread = None if source_variances is None else source_variances[0]
    signs = signs_of(variances[:, : widths[0]].sum(1) + TINY, centre[:, 0, : widths[0]], count, ways, source_spread)

    origin, whitening = centre, torch.ones_like(variances)
    if source is not None and source_variances is not None:
        origin = centre * constants.own_centre.at(signs).sigmoid()[..., None]
        dials = constants.final_whitening, *[constants.tap_whitening] * (len(widths) - 1)
        powers = torch.cat([dial.at(signs) for dial in dials], 1).sigmoid()
        relative = source.to(support) / (blocks @ (source_variances / sizes)) + SOURCE_FLOOR
        whitening = (powers @ (blocks.T * -relative.log())).exp()
    block_variances = (variances * whitening) @ blocks + TINY
    block_within = (within * whitening) @ blocks / (count - ways) if count > ways else None
    shares = _block_shares(block_variances, block_within, signs, constants)
    scales = (whitening * ((shares / block_variances) @ blocks.T)).sqrt()[:, None]

    # The covariance is I + rows.T @ rows: the identity is the prior, and each support image adds to it.
    total = constants.total_strength.at(signs).exp().clamp(max=MAX_STRENGTH) * min(1, MAX_TOTAL_COUNT / count)
    between_scales = scales * total.sqrt()[..., None]
    within_scales = (
        scales * (total + constants.within_strength.at(signs).exp().clamp(max=MAX_STRENGTH)).sqrt()[..., None]
    )

    def solve(vectors: Tensor) -> Tensor:
        rows = chain(
            (each * between_scales for each in deviations()), (each.mul_(within_scales) for each in residuals())
        )
        return _solve_covariance(rows, ways + count * (count > ways), vectors)

    return Metric(origin, scales, solve, means)


def _block_shares(variances: Tensor, within: Tensor | None, signs: Tensor, constants: AutoConstants) -> Tensor:
    """Shares [episodes, blocks] of the metric. With several shots, a block that separates the classes gains."""
    if (taps := variances.shape[1] - 1) == 0:
        return torch.ones_like(variances)
    averaged = [constants.averaged_weight.at(signs).exp() / (taps - 1) for _ in range(taps - 1)]
    weights = torch.cat([torch.ones_like(signs[:, :1]), *averaged, constants.grid_weight.at(signs).exp()], 1)
    if within is not None:
        weights = weights * (variances / (within + 0.05 * variances)) ** constants.separation_power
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
