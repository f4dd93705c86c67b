"""Checkpoints as RFS, DeepBDC, FRN and P>M>F save them, told apart by their layout."""

from typing import Any

from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from rayfsl.errors import RayfslError
from rayfsl.methods.heads.reconstruction import Reconstruction
from rayfsl.models.architectures import architecture_spec
from rayfsl.models.spec import BDC_PREFIX, BackboneSpec

State = dict[str, Tensor]

IMAGENET = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
MINI_IMAGENET = {"mean": (0.47214, 0.45331, 0.40996), "std": (0.27718, 0.26775, 0.28449)}
CIFAR = {"mean": (0.5071, 0.4867, 0.4408), "std": (0.2675, 0.2565, 0.2761)}
VIT_SIZES = {192: "tiny", 384: "small", 768: "base", 1024: "large"}


def recognise(
    saved: dict[str, Any], state: State, name: str, architecture: str | None, image_size: int | None
) -> tuple[BackboneSpec, State] | None:
    """The spec, and the state under our keys. `saved` is the whole file, and `state` the state dict in it."""

    def has(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in state)

    def spec_of(default: str, size: int, **preprocessing: Any) -> BackboneSpec:
        spec = architecture_spec(
            default if architecture in (None, default.partition(".")[0]) else str(architecture), image_size or size
        )
        return spec.model_copy(update={"preprocessing": spec.preprocessing.model_copy(update=preprocessing)})

    if has("feature_extractor."):
        if missing := [key for key, count in {"scale": 1, "r": 2}.items() if _numel(state, key) != count]:
            raise RayfslError(f"{name} looks like an FRN checkpoint, but lacks {' and '.join(missing)}.")
        alpha, beta = state["r"].flatten().tolist()
        frn = Reconstruction(640, 640**-0.5, alpha, beta, state["scale"].item())
        spec = spec_of("resnet12.frn", 84, **IMAGENET).model_copy(update={"frn": frn})
        return spec, _renamed(state, {"feature_extractor.": ""}, ("scale", "r", "cat_mat"))

    if "state" in saved and has("feature."):
        reduction = state.get("dcov.conv_dr_block.0.weight")
        width = None if not has("dcov.") else 640 if reduction is None else len(reduction)
        spec = spec_of("resnet12.deepbdc", 84).model_copy(update={"bdc_width": width})
        return spec, _renamed(state, {"feature.": "", "dcov.": BDC_PREFIX}, ("classifier",))

    if has("backbone.") and "scale_cls" in state:
        patches = state.get("backbone.patch_embed.proj.weight")
        if not architecture and (patches is None or len(patches) not in VIT_SIZES):
            raise RayfslError(f"{name} is a P>M>F checkpoint. Name its timm model with --architecture.")
        vit = "" if architecture or patches is None else f"vit_{VIT_SIZES[len(patches)]}_patch{patches.shape[-1]}_224"
        dataset = str(getattr(saved.get("args"), "dataset", ""))
        if "meta" in dataset:
            spec = spec_of(vit, 128, crop_share=128 / 146, **IMAGENET)
        else:
            spec = spec_of(vit, 224, framing="whole", **(CIFAR if "cifar" in dataset else MINI_IMAGENET))
        return spec, _renamed(state, {"backbone.": ""}, ("scale_cls", "bias"))

    if "model" in saved and has("layer1.0.downsample.") and not has("conv1."):
        is_cifar = "cifar" in str(getattr(saved.get("opt"), "dataset", "cifar" * (image_size == 32))).lower()
        spec = spec_of("resnet12.rfs", 32 if is_cifar else 84, crop_share=1.0, **(CIFAR if is_cifar else MINI_IMAGENET))
        return spec, _renamed(state, {}, ("classifier",))
    return None


def _numel(state: State, key: str) -> int:
    return state[key].numel() if key in state else 0


def _renamed(state: State, prefixes: dict[str, str], dropped: tuple[str, ...]) -> State:
    """Keys that are neither renamed nor dropped stay, so that the strict load names them."""

    def rename(key: str) -> str:
        return next((new + key.removeprefix(old) for old, new in prefixes.items() if key.startswith(old)), key)

    return {rename(key): tensor for key, tensor in state.items() if key.partition(".")[0] not in dropped}
