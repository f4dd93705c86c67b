"""A mean and covariance that accumulate shard by shard, and the principal components that follow from them."""

from dataclasses import dataclass

import torch
from torch import Tensor


class Moments:
    """Holds one float64 [width, width] matrix, however many rows it has seen."""

    def __init__(self, width: int, device: torch.device | None = None) -> None:
        self.count = 0
        self.mean = torch.zeros(width, dtype=torch.float64, device=device)
        self._scatter = torch.zeros(width, width, dtype=torch.float64, device=device)

    def add(self, features: Tensor) -> "Moments":
        """Merge rows [n, width], by the pairwise update of Chan et al."""
        for rows in features.split(4096) if len(features) else ():
            rows = rows.to(self.mean)
            mean, total = rows.mean(0), self.count + len(rows)
            centred, shift = rows - mean, mean - self.mean
            self._scatter.addmm_(centred.T, centred).addr_(shift, shift, alpha=self.count * len(rows) / total)
            self.mean += shift * (len(rows) / total)
            self.count = total
        return self

    @property
    def covariance(self) -> Tensor:
        return self._scatter / max(self.count - 1, 1)

    def spectrum(self) -> "Spectrum":
        variances, directions = torch.linalg.eigh(self.covariance)
        return Spectrum(self.mean, variances.flip(0).clamp(min=0), directions.flip(1).T.contiguous())


@dataclass(frozen=True)
class Spectrum:
    """Principal components (Eq. 3 and 4 of DCS), largest first."""

    mean: Tensor  # [width]
    variances: Tensor  # [width]
    directions: Tensor  # [width, width], one to a row

    @property
    def covariance(self) -> Tensor:
        return self.directions.T * self.variances @ self.directions

    def components_holding(self, share: float) -> int:
        held = self.variances.cumsum(0)
        return int((held < share * held[-1]).sum()) + 1
