"""Backbones from timm's hub or from files, and our own checkpoint: safetensors, with the spec among the tensors."""

import argparse
import io
import re
from contextlib import suppress
from typing import Any

import safetensors.torch
import torch
from pydantic import ValidationError
from timm.data import ImageNetInfo
from timm.models import clean_state_dict, split_model_name_tag
from torch import Tensor

from rayfsl.config.architectures import own_architecture
from rayfsl.errors import RayfslError, describe
from rayfsl.models.architectures import architecture_spec, create_network
from rayfsl.models.backbone import Backbone
from rayfsl.models.published import recognise
from rayfsl.models.spec import BDC_PREFIX, BackboneSpec

SPEC_KEY = "rayfsl.spec"


def save_checkpoint(backbone: Backbone) -> bytes:
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in _weights(backbone).items()}
    spec = torch.frombuffer(bytearray(backbone.spec.model_dump_json(exclude_none=True).encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors | {SPEC_KEY: spec})


def load_checkpoint(
    content: bytes, name: str, architecture: str | None = None, image_size: int | None = None
) -> Backbone:
    """Our own checkpoint, a published one, or a bare state dict of `architecture`. No pickled code runs."""
    saved, state = _read_state(content, name)
    if SPEC_KEY in state:
        try:
            spec = BackboneSpec.model_validate_json(state.pop(SPEC_KEY).numpy().tobytes())
        except ValidationError as error:
            raise RayfslError(f"{name} is damaged, or comes from a newer release of rayfsl.") from error
        size = image_size or spec.preprocessing.size
        arguments = spec.arguments | ({"img_size": size} if "img_size" in spec.arguments else {})
        preprocessing = spec.preprocessing.model_copy(update={"size": size})
        spec = spec.model_copy(update={"arguments": arguments, "preprocessing": preprocessing})
    elif published := recognise(saved, state, name, architecture, image_size):
        spec, state = published
    elif architecture is None:
        raise RayfslError(
            f"{name} holds bare weights. Name their model with --architecture, such as resnet18 or resnet12.rfs."
        )
    else:
        spec = architecture_spec(architecture, image_size)
    return _with_weights(spec, state, name)


def load_pretrained(name: str, image_size: int | None) -> Backbone:
    if own_architecture(name):
        raise RayfslError(f"{name} has no pretrained weights. Train it with `rayfsl pretrain`, and give that --out.")
    spec = architecture_spec(name, image_size)
    try:
        network = create_network(spec, pretrained=True)
    except Exception as error:  # the hub's client and timm raise many types
        raise RayfslError(
            f"Cannot load the pretrained weights of {name}. Check the connection to huggingface.co, or give a "
            f"checkpoint's path. ({describe(error).splitlines()[0]})"
        ) from error
    return Backbone(network, spec.model_copy(update=_training_data(spec.architecture)))


def _training_data(name: str) -> dict[str, Any]:
    """What timm's tag says that the weights have seen. The widest ImageNet wins."""
    tag = split_model_name_tag(name)[1]
    for subset, pattern in {"22k": "in2[12]k", "12k": "in12k", "1k": "in1k|^dino$|^mae$"}.items():
        if re.search(pattern, tag):
            info = ImageNetInfo(f"imagenet-{subset}")
            classes = {wnid: info.label_name_to_description(wnid) for wnid in info.label_names()}
            return {"training_data": f"ImageNet-{subset}", "training_classes": classes}
    return {}


def _weights(backbone: Backbone) -> dict[str, Tensor]:
    """The tensors themselves, under a checkpoint's keys."""
    return backbone.network.state_dict() | (backbone.bdc.state_dict(prefix=BDC_PREFIX) if backbone.bdc else {})


def _read_state(content: bytes, name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The whole file, and the state dict in it."""
    saved: dict[str, Any]
    try:
        if content[8:9] == b"{":
            saved = safetensors.torch.load(content)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):
                saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        nested: list[Any] = [saved.get(key) for key in ("state_dict", "model", "state")]
        state = next((each for each in nested if isinstance(each, dict)), saved)
        return saved, {key: tensor.detach() for key, tensor in clean_state_dict(state).items()}
    except Exception as error:  # the unpickler raises many types
        raise RayfslError(
            f"{name} is not a state dict in safetensors or torch format, or it holds pickled code, which is never "
            "run. Save the model's state_dict() alone."
        ) from error


def _with_weights(spec: BackboneSpec, state: dict[str, Tensor], name: str) -> Backbone:
    """A strict load, apart from the classifier. timm resamples a ViT's position embedding to the image size."""
    backbone = Backbone(create_network(spec), spec)
    classifiers = getattr(backbone.network, "pretrained_cfg", {}).get("classifier", "classifier") or ()
    prefixes = tuple(f"{each}." for each in ((classifiers,) if isinstance(classifiers, str) else classifiers))
    state = {key: tensor for key, tensor in state.items() if not key.startswith(prefixes)}
    expected = _weights(backbone)
    missing = [key for key in expected if key not in state and not key.endswith("num_batches_tracked")]
    unexpected = [key for key in state if key not in expected]
    misfits = [key for key in state if key in expected and state[key].shape != expected[key].shape]
    problems = {"missing": missing, "unexpected": unexpected, "of another shape": misfits}
    if misfits and "img_size" in spec.arguments and not missing and not unexpected:
        with suppress(RuntimeError):
            overlay = {"state_dict": state, "num_classes": 0, "custom_load": False}
            return Backbone(create_network(spec, pretrained=True, pretrained_cfg_overlay=overlay), spec)
    if any(problems.values()):
        listed = "; ".join(f"{len(keys)} {kind} ({', '.join(keys[:4])})" for kind, keys in problems.items() if keys)
        raise RayfslError(f"{name} does not fit {spec.architecture}. Its keys: {listed}.")
    for key, tensor in state.items():
        expected[key].copy_(tensor)
    return backbone
