"""How far a target lies from the source, and how hard it is."""

import math

from torch import Tensor


def domain_distance(source_covariance: Tensor, target_covariance: Tensor) -> float:
    """Eq. 1 of DCS. It grows with the square of the feature scale."""
    difference = source_covariance - target_covariance
    return math.sqrt(_inner(difference, difference) / len(difference))


def scale_free_distance(source_covariance: Tensor, target_covariance: Tensor) -> float:
    """One minus the cosine of the two matrices: 0 for the same shape, 1 for no shared direction."""
    norms = math.sqrt(_inner(source_covariance, source_covariance) * _inner(target_covariance, target_covariance))
    return max(0.0, 1 - _inner(source_covariance, target_covariance) / norms) if norms else 1.0


def _inner(left: Tensor, right: Tensor) -> float:
    """Summed in float64, a few rows at a time."""
    blocks = zip(left.split(256), right.split(256), strict=True)
    return float(sum((first.double() * second).sum() for first, second in blocks))


def difficulty(accuracy: float, classes: int) -> float:
    """Eq. 2 of DCS: 0 when every image is right and 1 at chance, where it is capped."""
    return math.log2(1 / max(accuracy, 1 / classes)) / math.log2(classes)


def novelness_ratio(novel_classes: int, base_classes: int) -> float:
    """Eq. 1 of SHA."""
    return novel_classes / base_classes


def mean_offset(class_means: Tensor, source_mean: Tensor, source_variance: float) -> float:
    """A distance that a few images can tell: the squared one between the two means, over the source's variance.

    Products of different classes alone enter, so that the number of classes and of shots adds no bias.
    """
    ways, shifts = len(class_means), class_means - source_mean
    products = float(shifts.sum(0).square().sum() - shifts.square().sum())
    return max(0.0, products / (ways * (ways - 1)) / source_variance)
