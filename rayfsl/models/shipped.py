"""The source profile that comes with the classifier's default backbone: means and covariances, and no images."""

from dataclasses import dataclass
from importlib.resources import files

import safetensors.torch
import torch

from rayfsl.config.classifier import DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE
from rayfsl.data.decode import Preprocessing
from rayfsl.methods.moments import Spectrum
from rayfsl.methods.profile import SourceProfile
from rayfsl.store.artifacts import content_key

FILE = files("rayfsl.models") / "default_profile.safetensors"


@dataclass(frozen=True)
class ShippedProfile:
    path: str  # a digest of the file, for the cache's keys

    def load(self, device: torch.device) -> SourceProfile:
        tensors = safetensors.torch.load(FILE.read_bytes())
        spectra = []
        for number in range(len(tensors) // 2):
            mean = tensors[f"{number}.mean"].to(device, torch.float64)
            covariance = mean.new_zeros(len(mean), len(mean))
            covariance[_lower_triangle(covariance)] = tensors[f"{number}.covariance"].to(mean)
            spectra.append(Spectrum.of(mean, covariance))
        return SourceProfile(spectra[0], torch.empty(0, len(spectra[0].mean), device=device), tuple(spectra[1:]))


def shipped_profile(backbone: str, preprocessing: Preprocessing) -> ShippedProfile | None:
    """Its statistics hold only for the weights and the preprocessing that they were taken with."""
    fits = (backbone, preprocessing.size, preprocessing.framing) == (DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE, "whole")
    return ShippedProfile(content_key(FILE.read_bytes())) if fits else None


def packed(profile: SourceProfile) -> bytes:
    """The file's content."""
    tensors = {}
    for number, each in enumerate((profile.spectrum, *profile.blocks)):
        tensors[f"{number}.mean"] = each.mean.float()
        tensors[f"{number}.covariance"] = each.covariance[_lower_triangle(each.covariance)].float()
    return safetensors.torch.save(tensors, {"format": "1"})


def _lower_triangle(matrix: torch.Tensor) -> torch.Tensor:
    return torch.ones_like(matrix, dtype=torch.bool).tril()
