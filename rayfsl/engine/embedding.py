"""Pass images through a backbone."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rayfsl.data.decode import PixelBatch, decode_batches
from rayfsl.data.index import ImageIndex
from rayfsl.engine.worker import Worker
from rayfsl.errors import MissingFileError, RayfslError
from rayfsl.models.backbone import Backbone
from rayfsl.models.spec import StagedBackbone
from rayfsl.store import Store
from rayfsl.store.artifacts import content_key

# Pixels in a batch. On a CPU a small batch's activations stay in the cache.
BATCH_PIXELS = {"cpu": 32 * 112 * 112, "cuda": 128 * 224 * 224}


def load_backbone(cache: Store, staged: StagedBackbone, device: torch.device, frozen: bool) -> Backbone:
    return prepared(read_backbone(cache, staged), device, frozen)


def prepared(backbone: Backbone, device: torch.device, frozen: bool) -> Backbone:
    from rayfsl.models import speedups  # timm takes seconds to import

    return speedups.for_device(speedups.fold_batch_norm(backbone) if frozen else backbone, device)


def read_backbone(cache: Store, staged: StagedBackbone) -> Backbone:
    from rayfsl.models.checkpoints import load_checkpoint

    try:
        content = cache.read(staged.path)
    except MissingFileError as error:
        raise RayfslError(f"{error} Every worker must see the cache: use S3 or a shared mount.") from error
    if content_key(content) != staged.key:
        cache.delete(staged.path)
        raise RayfslError(f"The cached copy of {staged.name} was damaged, and is now removed. Run the command again.")
    return load_checkpoint(content, staged.name)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, training: bool = False) -> Any:
    """CUDA infers in float16. It trains in bfloat16, which needs no loss scaling, on the GPUs that have it."""
    enabled = device.type == "cuda" and (not training or has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16 if training else torch.float16, enabled=enabled)


def batch_size(device: torch.device, image_size: int) -> int:
    return min(512, max(4, BATCH_PIXELS[device.type] // image_size**2))


@torch.no_grad()
def embed_pixels(backbone: Backbone, pixels: Tensor, with_map: bool = False) -> Tensor:
    """uint8 [n, side, side, 3] gives float32 [n, all widths]: the final feature, the taps, and any map."""
    try:
        return _embed_batch(backbone, pixels, with_map)
    except torch.OutOfMemoryError as error:
        if len(pixels) == 1:
            raise RayfslError("One image does not fit in the GPU's memory. Lower --image-size.") from error
    return torch.cat([embed_pixels(backbone, half, with_map) for half in pixels.tensor_split(2)])


def _embed_batch(backbone: Backbone, pixels: Tensor, with_map: bool) -> Tensor:
    images = backbone.normalise(pixels)
    with mixed_precision(images.device):
        features = torch.cat(backbone.features_and_taps(images, with_map), 1)
    if images.is_cuda and not features.isfinite().all():  # some networks overflow float16
        features = torch.cat(backbone.features_and_taps(images, with_map), 1)
    if not features.isfinite().all():
        raise RayfslError("The backbone gives NaN or infinite features. If it was fine-tuned, lower the learning rate.")
    return features


def embed_images(backbone: Backbone, images: ImageIndex, worker: Worker) -> Iterator[tuple[PixelBatch, Tensor | None]]:
    """Each batch with the features of its readable images, or None when it has none."""
    preprocessing, with_map = backbone.spec.preprocessing, backbone.spec.frn is not None
    for batch in decode_batches(images, preprocessing, batch_size(worker.device, preprocessing.size), worker.threads):
        yield batch, embed_pixels(backbone, torch.from_numpy(batch.pixels), with_map) if len(batch.rows) else None
