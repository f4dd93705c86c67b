"""How far a target lies from the source, and how hard it is."""

import math

import torch
from torch import Tensor


def domain_distance(source_covariance: Tensor, target_covariance: Tensor) -> float:
    """Eq. 1 of DCS. It grows with the square of the feature scale."""
    return float(torch.linalg.matrix_norm(source_covariance - target_covariance)) / math.sqrt(len(source_covariance))


def scale_free_distance(source_covariance: Tensor, target_covariance: Tensor) -> float:
    """One minus the cosine of the two matrices: 0 for the same shape, 1 for no shared direction."""
    cosine = torch.cosine_similarity(source_covariance.flatten(), target_covariance.flatten(), dim=0, eps=1e-300)
    return max(0.0, 1 - float(cosine))


def difficulty(accuracy: float, classes: int) -> float:
    """Eq. 2 of DCS: 0 when every image is right and 1 at chance, where it is capped."""
    return math.log2(1 / max(accuracy, 1 / classes)) / math.log2(classes)


def novelness_ratio(novel_classes: int, base_classes: int) -> float:
    """Eq. 1 of SHA."""
    return novel_classes / base_classes
