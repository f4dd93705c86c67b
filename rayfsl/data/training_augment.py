"""Random resized crop, flip and colour jitter of a whole batch at once, with each image its own draws."""

import math

import torch
from torch import Tensor

from rayfsl.config.training import AugmentSettings

CROP_TRIES = 10
DRAWS = 2 * CROP_TRIES + 6
MAX_STRETCH = 4 / 3
LUMA = (0.299, 0.587, 0.114)


def draw_uniform(count: int, seed: int) -> Tensor:
    """[count, DRAWS] for a whole batch. Row i belongs to image i, whichever worker or chunk it falls in."""
    return torch.rand(count, DRAWS, generator=torch.Generator().manual_seed(seed))


def augment_for_training(
    pixels: Tensor, aspects: Tensor, draws: Tensor, size: int, settings: AugmentSettings
) -> Tensor:
    """Whole frames squeezed into uint8 [n, 3, side, side] give float [n, 3, size, size], from 0 to 255.

    `aspects` [n] is each frame's width over its height before it was squeezed.
    """
    draws = draws.to(pixels.device, non_blocking=True)
    x, y, flip, *colour = draws[:, 2 * CROP_TRIES :].T
    width, height = crop_sides(aspects, draws, settings.min_area)
    images = resized_crops(pixels, x * (1 - width), y * (1 - height), width, height, (flip < 0.5) & settings.flip, size)
    if settings.jitter == 0:
        return images
    return jitter(images, *((1 + settings.jitter * (2 * each - 1)).view(-1, 1, 1, 1) for each in colour))


def crop_sides(aspects: Tensor, draws: Tensor, min_area: float) -> tuple[Tensor, Tensor]:
    """Shares [n] of the frame's width and height: the first of several tries that fits, or else one cut to fit."""
    areas = min_area + (1 - min_area) * draws[:, :CROP_TRIES]
    ratios = ((2 * draws[:, CROP_TRIES : 2 * CROP_TRIES] - 1) * math.log(MAX_STRETCH)).exp() / aspects[:, None]
    widths, heights = (areas * ratios).sqrt(), (areas / ratios).sqrt()
    first = (torch.maximum(widths, heights) <= 1).byte().argmax(1, keepdim=True)
    width, height = widths.gather(1, first)[:, 0], heights.gather(1, first)[:, 0]
    excess = torch.maximum(width, height).clamp(min=1)
    return width / excess, height / excess


def resized_crops(
    pixels: Tensor, left: Tensor, top: Tensor, width: Tensor, height: Tensor, flip: Tensor, size: int
) -> Tensor:
    """Bilinear with antialiasing, as two batched matrix products. The boxes are in shares of the side."""
    side = pixels.shape[-1]
    across = _resampling(torch.where(flip, left + width, left), torch.where(flip, -width, width), side, size)
    narrowed = (pixels.flatten(1, 2).float() @ across.mT).unflatten(1, (3, side))
    return _resampling(top, height, side, size)[:, None] @ narrowed


def _resampling(start: Tensor, length: Tensor, side: int, size: int) -> Tensor:
    """Weights [n, size, side] of a triangular filter."""
    step = (length * side / size)[:, None, None]
    centres = (start * side)[:, None, None] + (torch.arange(size, device=start.device)[:, None] + 0.5) * step
    offsets = torch.arange(side, device=start.device) + 0.5 - centres
    weights = offsets.abs_().neg_().add_(step.abs().clamp(min=1)).clamp_(min=0)
    return weights.div_(weights.sum(2, keepdim=True))


def jitter(images: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    """In place, by factors [n, 1, 1, 1]."""

    def grey() -> Tensor:
        red, green, blue = images.split(1, 1)
        return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])

    images.mul_(brightness).clamp_(max=255)
    images.lerp_(grey().mean((2, 3), keepdim=True), 1 - contrast).clamp_(0, 255)
    return images.lerp_(grey(), 1 - saturation).clamp_(0, 255)
