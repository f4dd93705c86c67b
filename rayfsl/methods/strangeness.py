"""Signs of how strange a support set looks to the backbone, and how `auto` answers them.

`benchmarks/fit_auto.py` fits the constants. docs/methods.md says on what.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

# Each sign is held within what the constants were fitted over.
SPREAD_RANGE, RELATIVE_BUNCHING_RANGE, MAX_OFFSET = (0.15, 0.9), (-1, 2), 1.5
OFFSET_FLOOR = 0.1


class Dial(NamedTuple):
    """A logarithm or a logit: the weight of each sign in it."""

    base: float = 0.0
    several_shots: float = 0.0
    bunching: float = 0.0
    relative_bunching: float = 0.0  # these two need a source
    offset: float = 0.0

    def at(self, signs: Tensor) -> Tensor:
        """[episodes, signs] gives [episodes, 1]."""
        return sum((weight * sign for weight, sign in zip(self, signs.T, strict=True)), signs.new_zeros(()))[:, None]


UNUSED = Dial()


@dataclass(frozen=True)
class AutoConstants:
    separation_power: float
    averaged_weight: Dial  # of the averaged taps together, against the final feature
    grid_weight: Dial  # of the last tap, which keeps a 2x2 grid
    within_strength: Dial  # of whitening by the support's covariances
    total_strength: Dial
    final_whitening: Dial = UNUSED  # the rest need a source: how far to whiten by its covariance
    tap_whitening: Dial = UNUSED
    own_centre: Dial = UNUSED  # the origin, from the source's mean to the support's


WITH_SOURCE = AutoConstants(
    separation_power=4.06,
    averaged_weight=Dial(-2.44, 0.95, 1.42, -0.75, 1.65),
    grid_weight=Dial(-0.72, 0.54, 1.57, -1.03, -0.04),
    within_strength=Dial(0.19, 0.19, 1.07, 0.29, 0.87),
    total_strength=Dial(0.33, 0.03, 0.13, -0.16, 0.56),
    final_whitening=Dial(-1.52, 0.26, 0.64, -0.1, 0.36),
    tap_whitening=Dial(0.25, -0.11, -0.23, 0.25, 1.58),
    own_centre=Dial(2.02, 0.74, 0.47, 0.69, 1.87),
)
SUPPORT_ONLY = AutoConstants(
    separation_power=3.85,
    averaged_weight=Dial(-3.45, 1.17, 2.65),
    grid_weight=Dial(-1.58, -0.26, 2.13),
    within_strength=Dial(0.18, 0.18, 2.14),
    total_strength=Dial(1.2, -1.27, 0.06),
)


def signs_of(spread: Tensor, centre: Tensor, count: int, ways: int, source_spread: Tensor | None) -> Tensor:
    """[episodes, signs], from the final features at unit length: their variance, and their mean [episodes, width].

    A backbone spreads images like its training data widely. It bunches strange ones together, away from the source's
    mean. With `source_spread`, the source's own variance, the features are centred on that mean.
    """
    ones = torch.ones_like(spread)
    signs = [ones, ones * (count > ways), -spread.clamp(*SPREAD_RANGE).logit()]
    if source_spread is None:
        return torch.stack([*signs, 0 * ones, 0 * ones], 1)
    relative_bunching = (source_spread / spread).log().clamp(*RELATIVE_BUNCHING_RANGE)
    unbiased = (centre.square().sum(1) - spread / count).clamp(min=0)
    offset = ((unbiased / source_spread + OFFSET_FLOOR).log() + 1).clamp(max=MAX_OFFSET)
    return torch.stack([*signs, relative_bunching, offset], 1)
