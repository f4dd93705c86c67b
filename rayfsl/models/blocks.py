"""Cut a backbone into a frozen front and its last few blocks."""

from collections.abc import Callable

from timm.models import ConvNeXt, ResNet, VisionTransformer
from torch import Tensor, nn

from rayfsl.errors import RayfslError
from rayfsl.models.backbone import Backbone
from rayfsl.models.networks import StagedNetwork


class _Step(nn.Module):
    """One of the network's methods as a layer. It owns no parameters, so it must only use frozen ones."""

    def __init__(self, step: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.step = step

    def forward(self, inputs: Tensor) -> Tensor:
        return self.step(inputs)


def split_backbone(backbone: Backbone, last_blocks: int | None) -> tuple[nn.Module, nn.Module]:
    """The frozen front and the trainable rest, which in turn compute the final feature. None trains everything."""
    network = backbone.network
    if last_blocks is None:
        return nn.Identity(), backbone
    kind = type(network)
    stem: list[nn.Module]
    tail: list[nn.Module]
    if kind is StagedNetwork:
        stem, blocks, tail = [], list(network.children()), [_Step(network.forward_head)]
    elif kind is VisionTransformer and network.attn_pool is None:
        stem = [network.patch_embed, _Step(network._pos_embed), network.norm_pre]
        blocks, tail = list(network.blocks), [network.norm, _Step(network.pool), network.fc_norm]
    elif kind is ResNet:
        stem = [network.conv1, network.bn1, network.act1, network.maxpool]
        blocks, tail = [*network.layer1, *network.layer2, *network.layer3, *network.layer4], [network.global_pool]
    elif kind is ConvNeXt:
        stem, tail, blocks = [network.stem], [network.norm_pre, network.head], []
        for stage in network.stages:
            blocks += [nn.Sequential(stage.downsample, stage.blocks[0]), *stage.blocks[1:]]
    else:
        raise RayfslError(
            f"Only ViTs, ResNets, ConvNeXts and Conv-4 can be tuned in part, not {backbone.spec.architecture}. "
            "Leave out --last-blocks."
        )
    if backbone.bdc:
        tail = [*tail[:-1], backbone.bdc]
    if last_blocks > len(blocks):
        raise RayfslError(f"{backbone.spec.architecture} has {len(blocks)} blocks, so --last-blocks cannot be larger.")
    return nn.Sequential(*stem, *blocks[:-last_blocks]), nn.Sequential(*blocks[-last_blocks:], *tail)
