"""The few-shot literature's own networks, with the part of timm's interface that a backbone uses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

SLOPE = 0.1
DROP_RATE, DROP_RAMP_STEPS = 0.1, 40_000


class StagedNetwork(nn.Module):
    """Four stages, named as in the published checkpoints."""

    def __init__(self, stages: Sequence[nn.Module], channels: int, flatten: bool) -> None:
        super().__init__()
        for number, stage in enumerate(stages, 1):
            self.add_module(f"layer{number}", nn.Sequential(stage))
        self.feature_info, self.num_features, self.flatten = range(len(stages)), channels, flatten

    def forward_intermediates(self, images: Tensor, indices: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
        maps = []
        for number, stage in enumerate(self.children()):
            images = stage(images)
            maps += [images] * (number in indices)
        return images, maps

    def forward_features(self, images: Tensor) -> Tensor:
        return self.forward_intermediates(images, ())[0]

    def forward_head(self, final_map: Tensor) -> Tensor:
        return final_map.flatten(1) if self.flatten else final_map.mean((2, 3))

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


def conv4(variant: str) -> StagedNetwork:
    """`baseline` flattens the last map. `rfs` leaves out the last pooling, and averages.

    Here and in ResNet-12, pooling comes before the activation: the same result from a quarter of the values.
    """

    def stage(inputs: int, pools: bool) -> nn.Module:
        pool = nn.MaxPool2d(2) if pools else nn.Identity()
        return nn.Sequential(nn.Conv2d(inputs, 64, 3, padding=1), nn.BatchNorm2d(64), pool, nn.ReLU())

    stages = [stage(3, True), stage(64, True), stage(64, True), stage(64, variant != "rfs")]
    return StagedNetwork(stages, 64, flatten=variant != "rfs")


def resnet12(variant: str) -> StagedNetwork:
    """`deepbdc` leaves out the last pooling. `rfs` has dropout, then DropBlock. All have the same parameters."""
    drops = ["units", "units", "blocks", "blocks"] if variant == "rfs" else [None] * 4
    widths = [3, 64, 160, 320, 640]
    stages = [ResidualStage(widths[i], widths[i + 1], i < 3 or variant != "deepbdc", drops[i]) for i in range(4)]
    network = StagedNetwork(stages, widths[-1], flatten=False)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out")
    return network


class ResidualStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, pools: bool, drops: str | None) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (
            nn.Conv2d(width, outputs, 3, padding=1, bias=False) for width in (inputs, outputs, outputs)
        )
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm2d(outputs) for _ in range(3))
        self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
        self.pools, self.drops = pools, drops

    def forward(self, inputs: Tensor) -> Tensor:
        maps = functional.leaky_relu_(self.bn1(self.conv1(inputs)), SLOPE)
        maps = functional.leaky_relu_(self.bn2(self.conv2(maps)), SLOPE)
        maps = self.bn3(self.conv3(maps)).add_(self.downsample(inputs))
        maps = functional.leaky_relu(functional.max_pool2d(maps, 2) if self.pools else maps, SLOPE)
        if not self.training or self.drops is None:
            return maps
        if self.drops == "units":
            return functional.dropout(maps, DROP_RATE)
        assert self.bn1.num_batches_tracked is not None  # counts the steps so far, and is saved with the weights
        return drop_blocks(maps, DROP_RATE * (self.bn1.num_batches_tracked / DROP_RAMP_STEPS).clamp(max=1))


def drop_blocks(maps: Tensor, rate: Tensor) -> Tensor:
    """Zero squares of maps [n, channels, side, side] that cover about `rate` of them, and scale up the rest."""
    side = maps.shape[-1]
    block = min(side, 5 if side >= 5 else 2)
    places = side - block + 1
    seeds = torch.rand(*maps.shape[:2], places, places, device=maps.device) < rate * side**2 / (block * places) ** 2
    kept = 1 - functional.max_pool2d(functional.pad(seeds.float(), (block - 1,) * 4), block, 1)
    return maps * (kept / kept.mean().clamp(min=1e-6)).to(maps.dtype)
