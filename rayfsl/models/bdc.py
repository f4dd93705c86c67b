"""DeepBDC's pooling (Xie et al., 2022): the Brownian distance covariance between a map's channels."""

import math

import torch
from torch import Tensor, nn

GUARD = 1e-5


class BdcPooling(nn.Module):
    def __init__(self, channels: int, width: int, positions: int) -> None:
        super().__init__()
        reduction = [nn.Conv2d(channels, width, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
        self.conv_dr_block = nn.Sequential(*reduction * (width != channels))  # named as in the published checkpoints
        self.temperature = nn.Parameter(torch.full((1, 1), math.log(1 / (2 * positions))))

    def forward(self, maps: Tensor) -> Tensor:
        """[n, channels, height, width] gives [n, m (m + 1) / 2] for m reduced channels."""
        channels = self.conv_dr_block(maps).flatten(2)
        with torch.autocast(maps.device.type, enabled=False):
            return distance_covariance(channels.to(self.temperature.dtype), self.temperature)


def distance_covariance(channels: Tensor, temperature: Tensor) -> Tensor:
    """The upper triangle of the double-centred distances between the rows of each [m, positions] matrix."""
    products = channels @ channels.mT
    lengths = products.diagonal(dim1=1, dim2=2)
    distances = ((lengths[:, :, None] + lengths[:, None] - 2 * products).relu() * temperature.exp() + GUARD).sqrt()
    means = distances.mean(2, keepdim=True)
    centred = distances - means - means.mT + means.mean(1, keepdim=True)
    rows, columns = torch.triu_indices(*centred.shape[1:], device=centred.device)
    return centred.flatten(1).index_select(1, rows * centred.shape[2] + columns)
