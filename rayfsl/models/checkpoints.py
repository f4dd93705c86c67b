"""Backbones from timm's hub or from files, and our own checkpoint: safetensors, with the spec among the tensors."""

import argparse
import io
import re
from typing import Any

import safetensors.torch
import timm
import torch
from pydantic import ValidationError
from timm.data import ImageNetInfo
from timm.models import clean_state_dict, split_model_name_tag
from torch import Tensor

from rayfsl.data.decode import Preprocessing
from rayfsl.errors import RayfslError, describe
from rayfsl.models.backbone import Backbone
from rayfsl.models.spec import BackboneSpec

SPEC_KEY = "rayfsl.spec"


def save_checkpoint(backbone: Backbone) -> bytes:
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in backbone.network.state_dict().items()}
    spec = torch.frombuffer(bytearray(backbone.spec.model_dump_json().encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors | {SPEC_KEY: spec})


def load_checkpoint(
    content: bytes, name: str, architecture: str | None = None, image_size: int | None = None
) -> Backbone:
    """Our own checkpoint, or a bare state dict of the timm model `architecture`. No pickled code runs."""
    state = _read_state(content, name)
    if SPEC_KEY in state:
        try:
            spec = BackboneSpec.model_validate_json(state.pop(SPEC_KEY).numpy().tobytes())
        except ValidationError as error:
            raise RayfslError(f"{name} is damaged, or comes from a newer release of rayfsl.") from error
        size = image_size or spec.preprocessing.size
        arguments = spec.arguments | ({"img_size": size} if "img_size" in spec.arguments else {})
        preprocessing = spec.preprocessing.model_copy(update={"size": size})
        spec = spec.model_copy(update={"arguments": arguments, "preprocessing": preprocessing})
    elif architecture is None:
        raise RayfslError(f"{name} holds bare weights. Name their timm model with --architecture, such as resnet18.")
    else:
        spec = _timm_spec(architecture, image_size)
    return Backbone(_network_with_weights(spec, state, name), spec)


def load_pretrained(name: str, image_size: int | None) -> Backbone:
    spec = _timm_spec(name, image_size)
    try:
        network = timm.create_model(spec.architecture, pretrained=True, num_classes=0, **spec.arguments)
    except Exception as error:  # the hub's client and timm raise many types
        raise RayfslError(
            f"Cannot load the pretrained weights of {name}. Check the connection to huggingface.co, or give a "
            f"checkpoint's path. ({describe(error).splitlines()[0]})"
        ) from error
    return Backbone(network, spec.model_copy(update=_training_data(spec.architecture)))


def _timm_spec(name: str, image_size: int | None) -> BackboneSpec:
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


def _training_data(name: str) -> dict[str, Any]:
    """What timm's tag says that the weights have seen. The widest ImageNet wins."""
    tag = split_model_name_tag(name)[1]
    for subset, pattern in {"22k": "in2[12]k", "12k": "in12k", "1k": "in1k|^dino$|^mae$"}.items():
        if re.search(pattern, tag):
            info = ImageNetInfo(f"imagenet-{subset}")
            classes = {wnid: info.label_name_to_description(wnid) for wnid in info.label_names()}
            return {"training_data": f"ImageNet-{subset}", "training_classes": classes}
    return {}


def _read_state(content: bytes, name: str) -> dict[str, Tensor]:
    try:
        if content[8:9] == b"{":
            return clean_state_dict(safetensors.torch.load(content))
        with torch.serialization.safe_globals([argparse.Namespace]):
            state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        return clean_state_dict(state.get("state_dict") or state.get("model") or state)
    except Exception as error:  # the unpickler raises many types
        raise RayfslError(
            f"{name} is not a state dict in safetensors or torch format, or it holds pickled code, which is never "
            "run. Save the model's state_dict() alone."
        ) from error


def _network_with_weights(spec: BackboneSpec, state: dict[str, Tensor], name: str) -> torch.nn.Module:
    """A strict load, apart from the classifier. timm resamples a ViT's position embedding to the image size."""
    network: Any = timm.create_model(spec.architecture, num_classes=0, **spec.arguments)
    classifiers = network.pretrained_cfg["classifier"] or ()
    prefixes = tuple(f"{each}." for each in ((classifiers,) if isinstance(classifiers, str) else classifiers))
    state = {key: tensor for key, tensor in state.items() if not key.startswith(prefixes)}
    expected = network.state_dict()
    missing = [key for key in expected if key not in state and not key.endswith("num_batches_tracked")]
    unexpected = [key for key in state if key not in expected]
    misfits = [key for key in state if key in expected and state[key].shape != expected[key].shape]
    problems = {"missing": missing, "unexpected": unexpected, "of another shape": misfits}
    if misfits and "img_size" in spec.arguments and not missing and not unexpected:
        try:
            overlay = {"state_dict": state, "num_classes": 0, "custom_load": False}
            return timm.create_model(
                spec.architecture, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **spec.arguments
            )
        except RuntimeError:
            pass
    if any(problems.values()):
        listed = "; ".join(f"{len(keys)} {kind} ({', '.join(keys[:4])})" for kind, keys in problems.items() if keys)
        raise RayfslError(f"{name} does not fit {spec.architecture}. Its keys: {listed}.")
    network.load_state_dict(state)
    return network
