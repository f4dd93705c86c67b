"""A mean and covariance that accumulate shard by shard, and the principal components that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rayfsl.methods.products import linear

WIDE = 2048  # features wider than this, such as DeepBDC's, get float32: half the memory and a quarter of the time


class Moments:
    """Holds one [width, width] matrix, however many rows it has seen."""

    def __init__(self, width: int, device: torch.device | None = None) -> None:
        self.count = 0
        self.mean = torch.zeros(width, dtype=torch.float32 if width > WIDE else torch.float64, device=device)
        self._scatter = self.mean.new_zeros(width, width)

    def add(self, features: Tensor) -> "Moments":
        """Merge rows [n, width], by the pairwise update of Chan et al."""
        for rows in features.split(4096) if len(features) else ():
            rows = rows.to(self.mean)
            mean, total = rows.mean(0), self.count + len(rows)
            centred, shift = rows - mean, mean - self.mean
            self._scatter.add_(linear(centred.T, centred.T)).addr_(shift, shift, alpha=self.count * len(rows) / total)
            self.mean += shift * (len(rows) / total)
            self.count = total
        return self

    @property
    def covariance(self) -> Tensor:
        return self._scatter / max(self.count - 1, 1)

    def spectrum(self) -> "Spectrum":
        return Spectrum.of(self.mean, self.covariance)


@dataclass(frozen=True)
class Spectrum:
    """Principal components (Eq. 3 and 4 of DCS), largest first."""

    mean: Tensor  # [width]
    variances: Tensor  # [width]
    directions: Tensor  # [width, width], one to a row

    @classmethod
    def of(cls, mean: Tensor, covariance: Tensor) -> "Spectrum":
        """Only the lower triangle of `covariance` is read."""
        variances, directions = torch.linalg.eigh(covariance)
        return cls(mean, variances.flip(0).clamp(min=0), directions.flip(1).T.contiguous())

    @cached_property
    def covariance(self) -> Tensor:
        return linear(self.directions.T * self.variances, self.directions.T)

    def components_holding(self, share: float) -> int:
        held = self.variances.cumsum(0)
        return int((held < share * held[-1]).sum()) + 1
