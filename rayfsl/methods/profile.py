"""All that the strategies know of the source."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from rayfsl.methods.moments import Spectrum

PARTS = [field.name for field in fields(Spectrum)]


@dataclass(frozen=True)
class SourceProfile:
    spectrum: Spectrum  # of the final features
    bank: Tensor  # [n, width] final features, which fusion searches
    blocks: tuple[Spectrum, ...] = ()  # of the final feature and of each tap, at unit length, for `auto`

    def arrays(self) -> dict[str, np.ndarray]:
        spectra = enumerate((self.spectrum, *self.blocks))
        tensors = {f"source.{number}.{part}": getattr(each, part) for number, each in spectra for part in PARTS}
        return {name: tensor.cpu().numpy() for name, tensor in (tensors | {"source.bank": self.bank}).items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], device: torch.device) -> "SourceProfile":
        def tensor(name: str) -> Tensor:
            return torch.from_numpy(arrays[f"source.{name}"]).to(device)

        count = sum(name.startswith("source.") and name.endswith(".mean") for name in arrays)
        first, *blocks = (Spectrum(*(tensor(f"{number}.{part}") for part in PARTS)) for number in range(count))
        return cls(first, tensor("bank"), tuple(blocks))
