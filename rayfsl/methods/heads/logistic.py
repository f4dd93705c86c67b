"""Multinomial logistic regression, with scikit-learn's objective: |W|^2 / 2 + C * summed cross-entropy."""

from collections.abc import Callable

import torch
from torch import Tensor

from rayfsl.methods.heads.linear import LinearClassifier, one_hot
from rayfsl.methods.products import pairwise_products

TOLERANCE = 3e-4  # on the gradient's norm, relative to the first one
MAX_STEPS = 1000


def logistic_regression(support: Tensor, labels: Tensor, ways: int, c: float = 1.0) -> LinearClassifier:
    """Nonlinear conjugate gradients on coefficients A [episodes, ways, support], where W = A @ support.

    A step costs one product with the support's Gram matrix. Centring the support changes no prediction, since the
    intercept has no penalty, and makes the intercept almost independent of the weights.
    """
    if ways == 2:
        c /= 2  # scikit-learn fits a single sigmoid here, which equals a softmax at twice its C
    mean = support.mean(1, keepdim=True)
    centred = support - mean
    times_gram = _gram_product(centred)
    targets = one_hot(labels, ways, support)
    intercept_scale = ways / (c * support.shape[1])  # the inverse of its curvature at the start

    coefficients, logits, direction, change = (torch.zeros_like(targets) for _ in range(4))
    intercept, intercept_direction = (targets.new_zeros(len(targets), ways, 1) for _ in range(2))
    for step in range(MAX_STEPS):
        probabilities = (logits + intercept).softmax(1)
        errors = (probabilities - targets).mul_(c)
        gradient, intercept_gradient = errors + coefficients, errors.sum(2, keepdim=True)
        gram_gradient, intercept_step = times_gram(gradient), intercept_gradient * intercept_scale
        size = _dot(gradient, gram_gradient) + _dot(intercept_gradient, intercept_step)
        if step == 0:
            small_enough = size * (TOLERANCE / max(c, 1)) ** 2
            previous = (gram_gradient, intercept_step, size)
        unfinished = size > small_enough
        if not unfinished.any():
            break

        # Polak-Ribiere. `change` is what a unit step along `direction` does to the logits.
        overlap = _dot(gradient, previous[0]) + _dot(intercept_gradient, previous[1])
        memory = ((size - overlap) / previous[2]).nan_to_num_(0, 0, 0).clamp_(min=0)
        previous = (gram_gradient, intercept_step, size)
        direction = torch.addcmul(gradient, memory, direction)
        change = torch.addcmul(gram_gradient, memory, change)
        intercept_direction = torch.addcmul(intercept_step, memory, intercept_direction)

        # One Newton step along the line, kept short enough for the curvature to hold.
        shift = change + intercept_direction
        shift -= (probabilities * shift).sum(1, keepdim=True)
        curvature = _dot(direction, change) + c * _dot(probabilities * shift, shift)
        slope = _dot(gradient, change) + _dot(intercept_gradient, intercept_direction)
        longest = 2 / shift.abs().amax((1, 2), keepdim=True)
        length = torch.where(unfinished & (curvature > 0), (slope / curvature).clamp(-longest, longest), 0)
        coefficients.addcmul_(length, direction, value=-1)
        logits.addcmul_(length, change, value=-1)
        intercept.addcmul_(length, intercept_direction, value=-1)

    weights = pairwise_products(coefficients, centred.mT)
    return LinearClassifier(weights, (intercept - weights @ mean.mT).squeeze(-1))


def _gram_product(support: Tensor) -> Callable[[Tensor], Tensor]:
    """A -> A @ support @ support.T, in the smaller of the support's span and the feature space."""
    if support.shape[1] > 2 * support.shape[2]:
        return lambda rows: pairwise_products(pairwise_products(rows, support.mT), support)
    gram = pairwise_products(support, support)
    return lambda rows: pairwise_products(rows, gram.mT)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum((1, 2), keepdim=True)
