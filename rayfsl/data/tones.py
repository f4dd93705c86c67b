"""From any picture's values to opaque eight-bit ones."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from PIL import Image

from rayfsl.data.formats import decoding, open_picture
from rayfsl.errors import UnreadableImageError

OVERSHOOT = 1.25  # by which a processed float image may pass its white
DEPTHS = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
PHOTOMETRIC, WHITE_IS_ZERO = 262, 0  # a TIFF tag, which Pillow follows only up to eight bits


def opaque_eight_bit(image: Image.Image, white: int | None) -> Image.Image:
    """`white` is that of the image's dataset, where it has one."""
    if _is_deep(image):
        levels = eight_bit(np.asarray(image), white)
        return Image.fromarray(
            255 - levels if getattr(image, "tag_v2", {}).get(PHOTOMETRIC) == WHITE_IS_ZERO else levels
        )
    if image.has_transparency_data:
        image = image.convert("RGBA")
        ink = np.array(image.convert("L").histogram(image.getchannel("A").point(lambda alpha: alpha > 63)))
        if image.getchannel("A").getbbox():  # some programs leave the channel empty
            ground = "black" if ink[224:].sum() > 0.9 * ink.sum() else "white"  # white strokes would vanish on white
            image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
    return image.convert("L" if image.mode in {"1", "L"} else "RGB")


def eight_bit(array: np.ndarray, white: int | None = None) -> np.ndarray:
    """Floats up to about 1 are shares of white. Integers are scaled by `white`, or by their own if it is higher."""
    values, is_float = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0), array.dtype.kind in "bf"
    if values.min() < (1 - OVERSHOOT) * values.max():  # signed measurements, as in CT
        values -= values.min()
    brightest = _brightest(values)
    if is_float and brightest <= OVERSHOOT:
        level = 1.0
    elif is_float:
        level = next((depth for depth in DEPTHS if brightest <= depth * OVERSHOOT), brightest)
        level = brightest if brightest < level / 4 else level  # measurements in no usual range
    else:
        level = DEPTHS[-1] if _is_spread(values) else max(_depth(brightest), white or 0)
    return (values * (255 / level)).clip(0, 255).round().astype(np.uint8)


def shared_white(pictures: Iterable[bytes | Image.Image]) -> int | None:
    """The first usual depth that holds all of these, or None when none has integers of over eight bits.

    Cameras and scanners put 10 to 14 bits into 16 without saying so. One level for a whole dataset keeps a dim frame
    dimmer than a bright one.
    """
    levels = []
    for picture in pictures:
        with suppress(UnreadableImageError), decoding():
            image = open_picture(picture) if isinstance(picture, bytes) else picture
            if image.mode.startswith("I") and not _is_spread(values := np.asarray(image)):
                levels.append(int(_depth(_brightest(values))))
    return max(levels, default=None)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _is_spread(values: np.ndarray) -> bool:
    """Eight bits over sixteen, however dark."""
    return not (values % 257).any()


def _brightest(values: np.ndarray) -> float:
    """Apart from a few hot pixels."""
    return float(np.quantile(values, 0.9995, method="lower")) or float(values.max())


def _depth(brightest: float) -> float:
    return next((depth for depth in DEPTHS if brightest <= depth), brightest)
