"""Feature maps. Each takes rows [n, width] to rows [n, new width], one image at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from rayfsl.methods.moments import Spectrum
from rayfsl.methods.products import linear

FeatureMap = Callable[[Tensor], Tensor]

CIM_POWER, CIM_GUARD = 1.3, 1e-5


def unchanged(features: Tensor) -> Tensor:
    return features


def unit_length(features: Tensor) -> Tensor:
    return functional.normalize(features, dim=-1)


def unit_length_blocks(features: Tensor, widths: tuple[int, ...]) -> Tensor:
    return torch.cat([unit_length(block) for block in features.split(list(widths), -1)], -1)


def z_score(features: Tensor) -> Tensor:
    """Eq. 3 of SHA: over the components of each vector."""
    return functional.layer_norm(features, features.shape[-1:], eps=1e-12)


def channel_importance(features: Tensor) -> Tensor:
    """The CIM transform of Luo et al. (2022), element by element."""

    def curve(magnitudes: Tensor) -> Tensor:
        return torch.log1p(1 / (magnitudes + CIM_GUARD)) ** -CIM_POWER

    return features.sign() * (curve(features.abs()) - curve(features.new_zeros(())))


@dataclass(frozen=True)
class Projection:
    mean: Tensor  # [width]
    matrix: Tensor  # [components, width]

    def __call__(self, features: Tensor) -> Tensor:
        return linear(features - self.mean.to(features), self.matrix.to(features))


def principal_blocks(features: Tensor, source: Sequence[Spectrum]) -> Tensor:
    """Each block at unit length, in the principal components of the source's like block."""
    blocks = features.split([len(each.mean) for each in source], -1)
    turned = (
        Projection(each.mean, each.directions)(unit_length(block)) for block, each in zip(blocks, source, strict=True)
    )
    return torch.cat([*turned], -1)


def class_feature_subspace(source: Spectrum, components: int) -> Projection:
    """Eq. 5 and 6 of DCS."""
    return Projection(source.mean, source.directions[:components])


def whitening(source: Spectrum, floor: float, exponent: float = 0.5, components: int | None = None) -> Projection:
    """Eq. 8 of DCS. `floor` times the mean variance is added to each variance, since some may be zero."""
    variances = (source.variances + floor * source.variances.mean()).clamp(min=1e-30)
    return Projection(source.mean, (source.directions * variances[:, None] ** -exponent)[:components])


def fuse_with_neighbours(prototypes: Tensor, bank: Tensor, weight: float, neighbours: int) -> Tensor:
    """Eq. 7 of DCS: move prototypes [n, k] towards the mean of their nearest rows, by cosine, of a bank [m, k]."""
    directions = unit_length(bank)
    nearest = [linear(part, directions).topk(min(neighbours, len(bank))).indices for part in prototypes.split(1024)]
    return torch.lerp(functional.embedding_bag(torch.cat(nearest), bank, mode="mean"), prototypes, weight)
