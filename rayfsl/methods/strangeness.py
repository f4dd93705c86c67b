"""How strange a support set looks to the backbone, and how `auto` answers. It needs no labels.

`benchmarks/fit_auto.py` fits the constants. docs/methods.md says on what.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

BOUND = 2.0  # strangeness lies within this of zero
SPREAD_RANGE = (0.15, 0.9)  # of unit features: what the constants without a source were fitted over
OFFSET_FLOOR = 0.1


class Dial(NamedTuple):
    """A logarithm or a logit that moves with strangeness."""

    middle: float = 0.0
    slope: float = 0.0

    def at(self, strangeness: Tensor) -> Tensor:
        return self.middle + self.slope * strangeness


UNUSED = Dial()


class Evidence(NamedTuple):
    """The weight of each sign in the strangeness."""

    final_bunching: float = 0.0
    final_offset: float = 0.0
    first_tap_offset: float = 0.0
    grid_bunching: float = 0.0


@dataclass(frozen=True)
class AutoConstants:
    evidence: Evidence
    averaged_weight: Dial  # of the averaged taps together, against the final feature
    grid_weight: Dial  # of the last tap, which keeps a 2x2 grid
    within_strength: Dial  # of whitening by the support's covariances
    total_strength: Dial
    separation_power: float
    final_whitening: Dial = UNUSED  # the rest need a source: how far to whiten by its covariance
    tap_whitening: Dial = UNUSED
    own_centre: Dial = UNUSED  # the origin, from the source's mean to the support's


WITH_SOURCE = AutoConstants(
    evidence=Evidence(final_bunching=1.81, final_offset=1.88, first_tap_offset=-0.04, grid_bunching=-0.52),
    averaged_weight=Dial(-3.49, 1.84),
    grid_weight=Dial(-1.36, 0.42),
    within_strength=Dial(-1.18, 3.25),
    total_strength=Dial(0.21, 0.11),
    separation_power=4.21,
    final_whitening=Dial(-1.89, 0.65),
    tap_whitening=Dial(0.48, 2.23),
    own_centre=Dial(2.13, 1.96),
)
SUPPORT_ONLY = AutoConstants(
    evidence=Evidence(final_bunching=1.62),
    averaged_weight=Dial(-3.44, 2.5),
    grid_weight=Dial(-1.48, 1.72),
    within_strength=Dial(-2.3, 4.17),
    total_strength=Dial(0.39, 0.25),
    separation_power=5.39,
)


def strangeness_of(
    variances: Tensor, offsets: Tensor, count: int, source_variances: Tensor | None, weights: Evidence
) -> Tensor:
    """[episodes, 1], from each block's variance and its mean's squared length, both [episodes, blocks].

    A backbone spreads images like its training data widely. It bunches strange ones together, away from the source's
    mean. `source_variances` [blocks] tells that the features are centred on that mean.
    """
    if source_variances is None:
        spread = variances[:, 0].clamp(*SPREAD_RANGE)
        total = weights.final_bunching * ((1 - spread) / spread).log()
    else:
        bunching = (source_variances / variances).log()
        unbiased = (offsets - variances / count).clamp(min=0)
        offset = (unbiased / source_variances + OFFSET_FLOOR).log() + 1
        signs = bunching[:, 0], offset[:, 0], offset[:, min(1, offset.shape[1] - 1)], bunching[:, -1]
        total = sum((weight * sign for weight, sign in zip(weights, signs, strict=True)), variances.new_zeros(()))
    return BOUND * torch.tanh(total[:, None] / BOUND)
