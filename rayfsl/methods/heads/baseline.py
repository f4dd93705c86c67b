"""The Baseline of Chen et al. (2019): a linear layer trained by SGD on raw features."""

import torch
from torch import Tensor

from rayfsl.methods.heads.linear import LinearClassifier, one_hot

PASSES, BATCH_SIZE = 100, 4
LEARNING_RATE, MOMENTUM, DAMPENING, WEIGHT_DECAY = 0.01, 0.9, 0.9, 1e-3


def baseline_head(support: Tensor, labels: Tensor, ways: int) -> LinearClassifier:
    """The layer starts at zero, so it stays in the support's span, and SGD runs on its coefficients there."""
    gram = support @ support.mT + 1  # the bias is the weight of a constant feature
    targets = one_hot(labels, ways, support).mT.contiguous()
    coefficients, velocity = torch.zeros_like(targets), torch.zeros_like(targets)
    generator = torch.Generator().manual_seed(0)
    share = 1.0  # torch's SGD does not dampen its first step
    for _ in range(PASSES):
        for batch in torch.randperm(support.shape[1], generator=generator).to(support.device).split(BATCH_SIZE):
            errors = (gram[:, batch] @ coefficients).softmax(-1) - targets[:, batch]
            velocity.mul_(MOMENTUM).add_(coefficients, alpha=share * WEIGHT_DECAY)
            velocity.index_add_(1, batch, errors, alpha=share / len(batch))
            coefficients.sub_(velocity, alpha=LEARNING_RATE)
            share = 1 - DAMPENING
    return LinearClassifier(coefficients.mT @ support, coefficients.sum(1))
