"""A network together with its preprocessing and its taps."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rayfsl.data.hashing import mix
from rayfsl.methods.products import linear
from rayfsl.models.spec import BackboneSpec

AVERAGED_TAP_WIDTH, GRID_TAP_WIDTH = 256, 512  # wider taps are projected down, which bounds the cache and the heads


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, spec: BackboneSpec) -> None:
        super().__init__()
        self.network: Any = network
        self.spec = spec
        self.register_buffer("mean", 255 * torch.tensor(spec.preprocessing.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(spec.preprocessing.std).view(3, 1, 1), persistent=False)
        self.eval()  # also while fine-tuning: no dropout, and BatchNorm keeps its statistics

    def normalise(self, pixels: Tensor) -> Tensor:
        """uint8 [n, side, side, 3] gives float [n, 3, side, side] on the backbone's device, channels last."""
        if self.mean.is_cuda:
            pixels = pixels.pin_memory().to(self.mean.device, non_blocking=True)
        return pixels.permute(0, 3, 1, 2).float().sub_(self.mean).div_(self.std)

    def forward(self, images: Tensor) -> Tensor:
        """The final feature, [n, width]."""
        return self.network(images)

    def features_and_taps(self, images: Tensor) -> list[Tensor]:
        """The final feature, the averages of a few earlier stages, and one stage on a 2x2 grid: each [n, its width].

        A network that does not expose its stages has no taps.
        """
        stages = len(getattr(self.network, "feature_info", ()))
        if stages < 2 or not hasattr(self.network, "forward_intermediates"):
            return [self(images).float()]
        if stages > 6:  # a stack of like blocks, as in a ViT
            averaged, grid = [stages // 3 - 1, 2 * stages // 3 - 1, stages - 1], 2 * stages // 3 - 1
        else:
            averaged, grid = list(range(stages - 1))[-4:], stages - 2
        final, maps = self.network.forward_intermediates(images, indices=averaged)
        taps = [narrow(each.mean((2, 3), dtype=torch.float32), AVERAGED_TAP_WIDTH) for each in maps]
        cells = functional.adaptive_avg_pool2d(maps[averaged.index(grid)].float(), 2).flatten(1)
        return [self.network.forward_head(final).float(), *taps, narrow(cells, GRID_TAP_WIDTH)]

    def widths(self) -> tuple[int, ...]:
        size = self.spec.preprocessing.size
        with torch.no_grad():
            return tuple(each.shape[1] for each in self.features_and_taps(self.mean.new_zeros(1, 3, size, size)))


def narrow(features: Tensor, width: int) -> Tensor:
    """[n, wider] gives [n, width], by a fixed orthogonal projection that keeps distances in proportion."""
    if features.shape[1] <= width:
        return features
    with torch.autocast(features.device.type, enabled=False):
        return linear(features, _projection(features.shape[1], width, features.device))


@cache
def _projection(inputs: int, outputs: int, device: torch.device) -> Tensor:
    signs = (mix(np.arange(inputs)[:, None], np.arange(outputs)) & 1).astype(np.float64) * 2 - 1
    with torch.inference_mode(False):
        basis, triangle = torch.linalg.qr(torch.from_numpy(signs))
        return (basis * triangle.diagonal().sign()).T.float().contiguous().to(device)  # the sign makes QR unique
