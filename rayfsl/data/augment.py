"""The augmentation of P>M>F, which SHA also uses, on normalised images."""

import torch
from torch import Tensor
from torch.nn import functional

APPLY_PROBABILITY = 0.9
DRAWS = 7


def draw_augmentations(count: int, seed: int) -> Tensor:
    """Uniform draws [count, DRAWS] for one view of a support set.

    Row i belongs to image i, so its pixels do not depend on the worker or the chunk that it falls in.
    The first two columns, whether to augment and whether to flip, are common to the view.
    """
    draws = torch.rand(count, DRAWS, generator=torch.Generator().manual_seed(seed))
    draws[:, :2] = draws[0, :2].clone()
    return draws


def augment(images: Tensor, draws: Tensor) -> Tensor:
    """Flip, brightness, saturation, contrast and translation of images [n, 3, side, side], by draws [n, DRAWS]."""
    if len(images) == 0 or draws[0, 0] >= APPLY_PROBABILITY:
        return images
    if draws[0, 1] < 0.5:
        images = images.flip(-1)
    draws = draws.to(images.device)
    brightness, saturation, contrast = draws[:, 2:5].T[..., None, None, None]
    images = images + (brightness - 0.5)
    images = torch.lerp(images.mean(1, keepdim=True), images, 2 * saturation)
    images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast + 0.5)

    side = images.shape[-1]
    reach = round(side / 8)
    padded = functional.pad(images.permute(0, 2, 3, 1), (0, 0, reach, reach, reach, reach))
    rows, columns = (draws[:, 5:].T * (2 * reach + 1)).long()[..., None] + torch.arange(side, device=images.device)
    image_numbers = torch.arange(len(images), device=images.device)[:, None, None]
    return padded[image_numbers, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)
