"""From an architecture's name to its spec and its untrained network: Conv-4, ResNet-12 or any timm model."""

import re
from typing import Any

import timm
from timm.models import split_model_name_tag
from torch import nn

from rayfsl.config.architectures import VARIANTS, own_architecture
from rayfsl.data.decode import Preprocessing
from rayfsl.errors import RayfslError
from rayfsl.models import networks
from rayfsl.models.spec import BackboneSpec

# Of the DeepBDC codebase, which the DCS paper trained with.
OWN_PREPROCESSING = Preprocessing(
    size=84, crop_share=84 / 92, interpolation="bilinear", mean=(0.472, 0.453, 0.410), std=(0.277, 0.268, 0.285)
)


def is_architecture(name: str) -> bool:
    """A bare name, with no tag, variant or extension."""
    return "." not in name and (name in VARIANTS or timm.is_model(name))


def architecture_spec(name: str, image_size: int | None) -> BackboneSpec:
    if own := own_architecture(name):
        size = image_size or OWN_PREPROCESSING.size
        return BackboneSpec(architecture=own, preprocessing=OWN_PREPROCESSING.model_copy(update={"size": size}))
    name = re.sub(r"^(hf[-_]hub:)?timm/", "", name)
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        config = None
    if config is None:
        close = timm.list_pretrained(f"*{split_model_name_tag(name)[0]}*")[:3] or ["resnet18.a1_in1k"]
        raise RayfslError(
            f"The backbone {name!r} is neither a checkpoint nor a timm model, such as {', '.join(close)}."
        )
    size = image_size or config.input_size[-1]
    preprocessing = {"crop_share": config.crop_pct, "interpolation": config.interpolation}
    return BackboneSpec(
        architecture=f"{config.architecture}.{config.tag}" if config.tag else name,
        arguments={"img_size": size} if config.fixed_input_size else {},
        preprocessing=Preprocessing.model_validate(
            preprocessing | {"size": size, "mean": config.mean, "std": config.std}
        ),
    )


def create_network(spec: BackboneSpec, **timm_options: Any) -> nn.Module:
    """Without a classifier."""
    if own_architecture(spec.architecture):
        family, variant = spec.architecture.split(".")
        return {"conv4": networks.conv4, "resnet12": networks.resnet12}[family](variant)
    return timm.create_model(spec.architecture, num_classes=0, **spec.arguments, **timm_options)
