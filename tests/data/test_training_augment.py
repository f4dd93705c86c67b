import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional

from rayfsl.config.training import AugmentSettings
from rayfsl.data.training_augment import augment_for_training, crop_sides, draw_uniform, jitter, resized_crops


@given(st.floats(0.1, 1), st.floats(0.1, 1), st.floats(0, 1), st.floats(0, 1), st.booleans())
def test_a_crop_is_pillows(width, height, x, y, flip):
    pixels = torch.randint(256, (1, 3, 40, 40), dtype=torch.uint8)
    left, top = x * (1 - width), y * (1 - height)
    ours = resized_crops(pixels, *(torch.tensor([each]) for each in (left, top, width, height, flip)), 16)
    box = [min(40, 40 * each) for each in (left, top, left + width, top + height)]
    expected = np.asarray(Image.fromarray(pixels[0].permute(1, 2, 0).numpy()).resize((16, 16), Image.BILINEAR, box))
    np.testing.assert_allclose(ours[0].permute(1, 2, 0), expected[:, ::-1] if flip else expected, atol=1.1)


def test_crops_of_an_oblong_frame_are_distributed_as_torchvisions():
    width, height = crop_sides(torch.full((3000,), 1.5), draw_uniform(3000, 0), 0.08)
    frame = torch.empty(3, 400, 600)
    theirs = torch.tensor([RandomResizedCrop.get_params(frame, (0.08, 1), (3 / 4, 4 / 3))[2:] for _ in range(3000)])
    levels = torch.tensor([0.1, 0.5, 0.9])
    for ours, expected in ((height, theirs[:, 0] / 400), (width, theirs[:, 1] / 600)):
        torch.testing.assert_close(ours.quantile(levels), expected.quantile(levels), atol=0.025, rtol=0)


def test_jitter_is_torchvisions():
    image = torch.rand(1, 3, 8, 8)
    expected = functional.adjust_saturation(
        functional.adjust_contrast(functional.adjust_brightness(image, 1.3), 0.7), 1.4
    )
    torch.testing.assert_close(jitter(255 * image, *torch.tensor([1.3, 0.7, 1.4])) / 255, expected, atol=1e-3, rtol=0)


def test_each_image_has_its_own_draw_whatever_batch_it_is_in():
    pixels, aspects = torch.randint(256, (1, 3, 24, 24), dtype=torch.uint8).repeat(6, 1, 1, 1), torch.ones(6)
    draws, settings = draw_uniform(6, 1), AugmentSettings()
    whole = augment_for_training(pixels, aspects, draws, 16, settings)
    assert len(whole.flatten(1).unique(dim=0)) == 6
    torch.testing.assert_close(augment_for_training(pixels[4:], aspects[4:], draws[4:], 16, settings), whole[4:])
