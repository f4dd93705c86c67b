import io

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image
from support import preprocessing
from torchvision.transforms.v2 import functional

from rayfsl.data.decode import UnreadableImageError, decode_all, decode_image
from rayfsl.data.folders import read_class_folders

PHOTO = Image.fromarray(load_sample_image("china.jpg")).resize((96, 64))
GREY = PHOTO.convert("L")


def saved(image, format="PNG", **options):
    image.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def pixels(content, **changes):
    return decode_image(content, preprocessing(**changes))[0].astype(int)


def turned_with_exif(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(PHOTO.transpose(Image.Transpose.ROTATE_90), format, exif=exif)


SIXTEEN_BIT = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
LIT = np.where(np.asarray(GREY) > 200, 255, np.asarray(GREY)).astype(np.uint8)
SAME_PICTURES = {
    **{format: (saved(PHOTO, format), PHOTO) for format in ("TIFF", "BMP", "PPM")},
    **{f"16-bit {format}": (saved(SIXTEEN_BIT, format), GREY) for format in ("PNG", "TIFF", "PPM")},
    **{f"EXIF {format}": (turned_with_exif(format), PHOTO) for format in ("PNG", "TIFF")},
    **{
        f"{bits} bits in 16": (
            saved(Image.fromarray((np.asarray(GREY) / 255 * (2**bits - 1)).round().astype(np.uint16))),
            GREY,
        )
        for bits in (8, 10, 12, 14)
    },
    "float past white": (
        saved(Image.fromarray(np.float32(np.where(LIT == 255, 1.02, LIT / 255))), "TIFF"),
        Image.fromarray(LIT),
    ),
    "WebP": (saved(PHOTO, "WEBP", lossless=True), PHOTO),
    "RGBA": (saved(PHOTO.convert("RGBA")), PHOTO),
    "CMYK": (saved(PHOTO.convert("CMYK"), "TIFF"), PHOTO),
    "palette": (saved(PHOTO.quantize(), "GIF"), PHOTO.quantize().convert("RGB")),
    "grey": (saved(GREY), GREY.convert("RGB")),
    "1-bit": (saved(GREY.convert("1")), GREY.convert("1").convert("RGB")),
    "float": (saved(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY),
}


@pytest.mark.parametrize("name", SAME_PICTURES)
def test_a_picture_saved_another_way_gives_the_same_pixels(name):
    content, clean = SAME_PICTURES[name]
    assert np.array_equal(pixels(content), pixels(saved(clean)))


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_ground_stays_visible(ink):
    drawing = Image.new("LA", (32, 32), (ink, 0))
    drawing.paste((ink, 255), (8, 8, 24, 24))
    decoded = pixels(saved(drawing))
    assert (decoded[16, 16, 0], decoded[0, 0, 0]) == (ink, 255 - ink)


def test_framing_matches_torchvision():
    cropped = functional.center_crop(functional.resize(PHOTO, [40], Image.Resampling.BICUBIC), [32])
    assert np.abs(pixels(saved(PHOTO), crop_share=0.8) - np.asarray(cropped)).mean() < 0.5
    assert np.array_equal(pixels(saved(PHOTO), crop_share=0.8, framing="whole"), PHOTO.resize((32, 32)))


def test_a_large_jpeg_is_decoded_small_and_stays_close():
    content = saved(Image.fromarray(load_sample_image("china.jpg")).resize((2400, 1600)), "JPEG", quality=90)
    assert 0 < np.abs(pixels(content) - pixels(saved(Image.open(io.BytesIO(content))))).mean() < 1


@pytest.mark.parametrize("size", [(1, 1), (3000, 2)])
def test_tiny_and_oblong_images_decode(size):
    assert (pixels(saved(Image.new("RGB", size, (9, 9, 9))), crop_share=0.9) == 9).all()


@pytest.mark.parametrize("content", [b"", b"<html>", saved(PHOTO, "JPEG")[:900], saved(PHOTO)[:900]], ids=len)
def test_damaged_files_are_unreadable(content):
    with pytest.raises(UnreadableImageError):
        pixels(content)


def test_rotations_are_new_classes_with_turned_pixels(drawn_data):
    plain = read_class_folders(str(drawn_data / "digits")).images
    images = plain.with_rotations()
    assert len(set(images.class_names)) == 40 and len(set(images.ids)) == 4 * len(plain)
    both = images.take(np.array([0, len(plain)]))
    upright, turned = decode_all(both, preprocessing(), threads=1).pixels
    assert np.array_equal(turned, np.rot90(upright))
    assert both.names().to_pylist() == ["digit_0/00000.png", "digit_0/00000.png#rotate90"]
