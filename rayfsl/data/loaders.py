"""What a path in an image index stands for: a file, a part of one, or a picture that the caller holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image, ImageOps

from rayfsl.data.arrays import picture_array
from rayfsl.data.formats import RAW_SUFFIXES, decoding, open_picture
from rayfsl.errors import UnreadableImageError
from rayfsl.store import locate, split_location


class Loader(Protocol):
    def load(self, location: str, path: str) -> bytes | Image.Image:
        """A file's content, or a picture."""


@dataclass(frozen=True)
class Files:
    def load(self, location: str, path: str) -> bytes:
        store, name = split_location(locate(location, path))
        if "." in name and name.rpartition(".")[2].lower() in RAW_SUFFIXES.split():
            raise UnreadableImageError("a camera's raw file")
        return store.read(name)


FILES = Files()


@dataclass(frozen=True, eq=False)
class FilesAndPictures:
    """A path of digits alone is a position in `pictures`."""

    pictures: Sequence[Image.Image]

    def load(self, location: str, path: str) -> bytes | Image.Image:
        return self.pictures[int(path)] if path.isdecimal() else FILES.load(location, path)


@dataclass(frozen=True)
class Inverted:
    def load(self, location: str, path: str) -> Image.Image:
        """`FILE#inverted`."""
        with decoding():
            return ImageOps.invert(open_picture(FILES.load(location, path.rpartition("#")[0])).convert("L"))


@dataclass(frozen=True)
class Regions:
    def load(self, location: str, path: str) -> bytes | Image.Image:
        """`FILE#ID:LEFT,TOP,RIGHT,BOTTOM`, clipped to the picture. `FILE#ID` is all of it."""
        file, _, fragment = path.rpartition("#")
        content, box = FILES.load(location, file), fragment.partition(":")[2]
        if not box:
            return content
        with decoding():
            image = open_picture(content)
            left, top, right, bottom = map(int, box.split(","))
            left, top = min(max(left, 0), image.width - 1), min(max(top, 0), image.height - 1)
            return image.crop(
                (left, top, max(min(right, image.width), left + 1), max(min(bottom, image.height), top + 1))
            )


@dataclass(frozen=True)
class ArrayRows:
    version: str  # of the files, so that an array which is held in memory is never stale

    def load(self, location: str, path: str) -> Image.Image:
        """`FILE#ROW` of a pickle or a `.npy` file."""
        file, _, row = path.rpartition("#")
        return Image.fromarray(np.array(picture_array(locate(location, file), self.version)[int(row)]))
