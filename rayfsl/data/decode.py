"""From a file's bytes to the square of pixels that a backbone sees."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from rayfsl.config.base import Settings
from rayfsl.config.job import Framing
from rayfsl.data.formats import decoding, open_picture
from rayfsl.data.index import ImageIndex
from rayfsl.errors import MissingFileError, RayfslError, UnreadableImageError
from rayfsl.store import REQUEST_THREADS

OVERSHOOT = 1.25  # by which a processed float image may pass its white


class Preprocessing(Settings):
    size: int
    crop_share: float  # of the short side, that the centre crop keeps
    interpolation: Literal["bilinear", "bicubic", "lanczos", "nearest"]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    framing: Framing = "crop"  # "whole" squeezes the whole frame into the square


def whole_frame(side: int) -> Preprocessing:
    """For pixels that no backbone sees."""
    return Preprocessing(
        size=side, crop_share=1, interpolation="bicubic", mean=(0, 0, 0), std=(1, 1, 1), framing="whole"
    )


@dataclass(frozen=True)
class PixelBatch:
    rows: np.ndarray  # [n] rows of the index that were decoded
    pixels: np.ndarray  # [n, size, size, 3] uint8
    sides: np.ndarray  # [n, 2] width and height, before they were framed
    unreadable: dict[int, str]  # the reason, by row


def decode_image(picture: bytes | Image.Image, preprocessing: Preprocessing) -> tuple[np.ndarray, tuple[int, int]]:
    """Upright RGB pixels, [size, size, 3] uint8, and the width and height that they were framed from."""
    size, whole = preprocessing.size, preprocessing.framing == "whole"
    crop_share = 1 if whole else min(preprocessing.crop_share, 1)
    with decoding():
        if isinstance(picture, bytes):
            image = open_picture(picture)
            # A JPEG decodes at 1/2, 1/4 or 1/8 of its size. Twice the pixels needed keeps the result close to exact.
            image.draft(None, (math.ceil(2 * size / crop_share),) * 2)
            ImageOps.exif_transpose(image, in_place=True)
        else:
            image = ImageOps.exif_transpose(picture)  # a copy: the caller's picture stays as it is
        image = _to_eight_bit_opaque(image)
    width, height = image.size if whole else (min(image.size) * crop_share,) * 2
    left, top = (image.width - width) / 2, (image.height - height) / 2
    resampling = Image.Resampling[preprocessing.interpolation.upper()]
    framed = image.resize((size, size), resampling, (left, top, left + width, top + height))
    return np.asarray(framed.convert("RGB")), image.size


def _to_eight_bit_opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        return Image.fromarray(
            (values * (255 / _white_level(values, image.mode))).clip(0, 255).round().astype(np.uint8)
        )
    if image.has_transparency_data:
        image = image.convert("RGBA")
        ink = np.asarray(image.convert("L"))[np.asarray(image.getchannel("A")) > 0]
        ground = "black" if ink.size and ink.min() > 223 else "white"  # white strokes would vanish on white
        return Image.alpha_composite(Image.new("RGBA", image.size, ground), image).convert("RGB")
    return image.convert("L" if image.mode in {"1", "L"} else "RGB")


def _white_level(values: np.ndarray, mode: str) -> float:
    """Cameras and scanners put 10 to 14 bits into 16 without saying so: take the first usual depth that holds them."""
    brightest = float(values.max())
    if mode == "F" and brightest <= OVERSHOOT:
        return 1
    if mode != "F" and not (values % 257).any():  # eight bits that were spread over sixteen, however dark
        return 2**16 - 1
    levels = (2**bits - 1 for bits in (8, 10, 12, 14, 16))
    white = next((level for level in levels if brightest <= level * (OVERSHOOT if mode == "F" else 1)), brightest)
    return brightest if mode == "F" and brightest < white / 4 else white  # measurements in no usual range


def decode_batches(
    images: ImageIndex, preprocessing: Preprocessing, batch_size: int, threads: int
) -> Iterator[PixelBatch]:
    """Batches in index order. Threads read and decode ahead while the caller computes."""
    threads = max(threads, REQUEST_THREADS) if images.is_remote else threads

    def decode_batch(start: int) -> PixelBatch:
        rows, pixels, sides, unreadable = [], [], [], {}
        for row, path in enumerate(images.paths[start : start + batch_size].to_pylist(), start):
            try:
                square, original = decode_image(images.loader.load(images.location, path), preprocessing)
                pixels.append(np.rot90(square, int(images.turns[row])))
                sides.append(original)
                rows.append(row)
            except UnreadableImageError as error:
                unreadable[row] = str(error)
            except MissingFileError as error:
                if not images.was_missing(row):
                    raise RayfslError(f"{error} It was moved, or is not on every worker.") from error
                unreadable[row] = "missing, or a broken link"
        shape = (len(rows), preprocessing.size, preprocessing.size, 3)
        return PixelBatch(
            np.array(rows, np.int64), np.array(pixels, np.uint8).reshape(shape), np.reshape(sides, (-1, 2)), unreadable
        )

    with ThreadPoolExecutor(threads) as pool:
        ahead: deque = deque()
        for start in range(0, len(images), batch_size):
            ahead.append(pool.submit(decode_batch, start))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def decode_all(images: ImageIndex, preprocessing: Preprocessing, threads: int) -> PixelBatch:
    """Images that are known to be readable, as one batch."""
    pixels = np.empty((len(images), preprocessing.size, preprocessing.size, 3), np.uint8)
    sides = np.empty((len(images), 2))
    for batch in decode_batches(images, preprocessing, 16, threads):
        for row, reason in batch.unreadable.items():
            raise RayfslError(f"{images.paths[row]} changed during the job: {reason}. Run the command again.")
        pixels[batch.rows], sides[batch.rows] = batch.pixels, batch.sides
    return PixelBatch(np.arange(len(images)), pixels, sides, {})
