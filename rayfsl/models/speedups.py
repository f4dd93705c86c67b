"""Rewrite a backbone so that it computes the same features faster."""

import copy
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from rayfsl.methods.products import linear
from rayfsl.models.backbone import Backbone


class FastLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


def for_device(backbone: Backbone, device: torch.device) -> Backbone:
    """Channels last and the fastest matrix product, in place. The result can still be trained."""
    for module in backbone.modules():
        if type(module) is nn.Linear:
            module.__class__ = FastLinear
    return backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@torch.no_grad()
def fold_batch_norm(backbone: Backbone) -> Backbone:
    """A copy in which each BatchNorm that follows a convolution is part of it.

    A trial pass finds the pairs, so this needs no knowledge of the architecture. Where a convolution's output also
    feeds something else the features would change; then the backbone is returned as it is.
    """
    if not any(isinstance(module, nn.BatchNorm2d) for module in backbone.modules()):
        return backbone
    folded = copy.deepcopy(backbone)
    size = backbone.spec.preprocessing.size
    trial = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0)).to(backbone.mean.device)
    names = {module: name for name, module in folded.named_modules()}
    last: dict[str, Any] = {}
    pairs: list[tuple[Any, Any]] = []

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if type(module) is nn.Conv2d:
            last.update(convolution=module, output=output)
        elif inputs[0] is last.get("output"):
            pairs.append((last["convolution"], module))

    watched = (nn.Conv2d, nn.BatchNorm2d, BatchNormAct2d)
    hooks = [module.register_forward_hook(watch) for module in names if type(module) in watched]
    expected = torch.cat(folded.features_and_taps(trial), 1)
    for hook in hooks:
        hook.remove()
    for convolution, norm in pairs:
        folded.set_submodule(names[convolution], fuse_conv_bn_eval(convolution, norm))
        folded.set_submodule(names[norm], getattr(norm, "act", nn.Identity()))
    error = (torch.cat(folded.features_and_taps(trial), 1) - expected).norm()
    return folded if error <= 1e-3 * expected.norm() else backbone
