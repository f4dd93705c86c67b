import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from support import preprocessing
from torchvision.transforms.v2 import functional

from rayfsl import FewShotClassifier
from rayfsl.data.decode import UnreadableImageError, decode_all, decode_image, with_white_level
from rayfsl.data.folders import read_class_folders
from rayfsl.data.formats import open_picture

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
    "dark 16-bit": (
        saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) // 8 * 257)),
        GREY.point(lambda level: level // 8),
    ),
    "LA": (saved(GREY.convert("LA")), GREY),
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


def test_odd_alpha_exif_and_tiff_tags_do_not_spoil_a_picture():
    drawing = Image.new("LA", (32, 32), (255, 0))
    drawing.paste((255, 255), (8, 8, 24, 24))
    drawing.putpixel((0, 31), (0, 1))
    assert pixels(saved(drawing))[[0, 16], [0, 16], 0].tolist() == [0, 255]
    unused_alpha = PHOTO.convert("RGBA")
    unused_alpha.putalpha(0)
    for content in (saved(unused_alpha), saved(PHOTO, exif=b"Exif\0\0damaged")):
        assert np.array_equal(pixels(content), pixels(saved(PHOTO)))
    assert np.array_equal(pixels(saved(SIXTEEN_BIT, "TIFF", tiffinfo={262: 0})), pixels(saved(ImageOps.invert(GREY))))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_matches_pillows(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(PHOTO, exif=exif)
    assert np.array_equal(pixels(content), pixels(saved(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))))


def test_a_dataset_has_one_white_and_a_hot_pixel_does_not_set_it(tmp_path):
    (tmp_path / "a").mkdir()
    for level in (1020, 1030, 4000):
        values = np.full((64, 64), level, np.uint16)
        values[0, 0] = 65535
        Image.fromarray(values).save(tmp_path / f"a/{level}.tif")
    images = with_white_level(read_class_folders(str(tmp_path)).images)
    assert decode_all(images, preprocessing(), 1).pixels[:, 16, 16, 0].tolist() == [64, 64, 249]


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


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_a_picture_past_the_limit_is_refused_by_its_header(side):
    with pytest.raises(UnreadableImageError, match="limit of 250,000,000 pixels"):
        pixels(b"P5 %d %d 255 " % (side, side))


def test_a_phones_200_megapixels_are_within_the_limit():
    assert open_picture(b"P5 16320 12240 255 ").size == (16320, 12240)


def test_heic_is_named_without_its_plug_in(monkeypatch):
    monkeypatch.setattr("rayfsl.data.formats.DECODERS", ("PNG",))
    with pytest.raises(UnreadableImageError, match="pip install pillow-heif"):
        pixels(b"\0\0\0\x18ftypheic" + bytes(40))


def test_heic_is_read_with_it():
    assert np.abs(pixels(saved(PHOTO, "HEIF", quality=100)) - pixels(saved(PHOTO))).mean() < 2


def test_every_way_of_saving_gives_the_clean_pictures_prediction(checkpoints, drawn_data, tmp_path):
    lossy = {name: saved(PHOTO.convert(mode), name) for name, mode in {"JPEG": "CMYK", "WEBP": "RGB"}.items()}
    lossy["turned JPEG"] = turned_with_exif("JPEG")
    pairs = SAME_PICTURES | {
        name: (content, ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB"))
        for name, content in lossy.items()
    }
    pairs |= {str(size): (saved(PHOTO.resize(size), "BMP"), PHOTO.resize(size)) for size in [(1, 1), (900, 3)]}
    for folder in ("messy", "clean"):
        (tmp_path / folder).mkdir()
    for number, (content, clean) in enumerate(pairs.values()):
        (tmp_path / f"{number}").write_bytes(content)
        (tmp_path / f"messy/{number:02d} é.{['JPG', 'png', 'Tif'][number % 3]}").symlink_to(tmp_path / f"{number}")
        clean.save(tmp_path / f"clean/{number:02d}.png")
    classifier = FewShotClassifier(checkpoints["test_resnet"]).fit(drawn_data / "flowers")
    expected = classifier.predict_proba(tmp_path / "clean")
    assert len(expected) == len(pairs) and len(np.unique(expected.round(3), axis=0)) > 5
    assert np.array_equal(classifier.predict_proba(tmp_path / "messy"), expected)


def test_rotations_are_new_classes_with_turned_pixels(drawn_data):
    plain = read_class_folders(str(drawn_data / "digits")).images
    images = plain.with_rotations()
    assert len(set(images.class_names)) == 40 and len(set(images.ids)) == 4 * len(plain)
    both = images.take(np.array([0, len(plain)]))
    upright, turned = decode_all(both, preprocessing(), threads=1).pixels
    assert np.array_equal(turned, np.rot90(upright))
    assert both.names().to_pylist() == ["digit_0/00000.png", "digit_0/00000.png#rotate90"]
