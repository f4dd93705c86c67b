"""Which files count as pictures, and how one is opened."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from PIL import Image, UnidentifiedImageError

from rayfsl.errors import RayfslError, UnreadableImageError

with suppress(ImportError):
    import_module("pillow_heif").register_heif_opener()
Image.init()

# Pillow's decoders that may run. It picks one by the content, so a wrong extension does no harm.
WANTED = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF", "JPEG2000", "HEIF")
DECODERS = tuple(name for name in WANTED if name in Image.OPEN)
NO_HEIC = "HEIC, which needs `pip install pillow-heif`"
SIGNATURE_BYTES = 16

READABLE_SUFFIXES = "jpg jpeg jpe jfif png webp tif tiff bmp gif avif jp2 ppm pgm pbm pnm heic heif"
# Indexed too, so that they are named as unreadable and not passed over.
RAW_SUFFIXES = "dng cr2 cr3 nef arw orf raf rw2"  # some are TIFF files, of which Pillow would read the thumbnail
UNREADABLE_SUFFIXES = f"{RAW_SUFFIXES} jxl dcm psd svg tga exr ico czi nd2 lif"
PICTURE_SUFFIXES = frozenset(f"{READABLE_SUFFIXES} {UNREADABLE_SUFFIXES}".split())

MAX_PIXELS = 250_000_000  # phones reach 200 million, which is past Pillow's own limit
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"


def has_picture_suffix(path: str) -> bool:
    _, dot, suffix = path.rpartition(".")
    return bool(dot) and suffix.lower() in PICTURE_SUFFIXES


def starts_like_a_picture(start: bytes) -> bool:
    return _is_heic(start) or any(accept(start) for name in DECODERS if (accept := Image.OPEN[name][1]))


def open_picture(content: bytes) -> Image.Image:
    """Reads the header alone. Call it, and whatever decodes the pixels, under `decoding`."""
    try:
        image = Image.open(io.BytesIO(content), formats=DECODERS)
    except UnidentifiedImageError as error:
        needs_plug_in = _is_heic(content) and "HEIF" not in DECODERS
        raise UnreadableImageError(NO_HEIC if needs_plug_in else "not in a picture format that can be read") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(TOO_LARGE) from error
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImageError(TOO_LARGE)
    return image


@contextmanager
def decoding() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RayfslError):
        raise
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise UnreadableImageError(str(error) or type(error).__name__) from error


def _is_heic(start: bytes) -> bool:
    return start[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1")
