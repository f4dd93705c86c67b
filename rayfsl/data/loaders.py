"""What a path in an image index stands for: a file, or a picture that the caller holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from PIL import Image

from rayfsl.store import locate, split_location


class Loader(Protocol):
    def load(self, location: str, path: str) -> bytes | Image.Image:
        """A file's content, or a picture."""


@dataclass(frozen=True)
class Files:
    def load(self, location: str, path: str) -> bytes:
        store, name = split_location(locate(location, path))
        return store.read(name)


FILES = Files()


@dataclass(frozen=True, eq=False)
class FilesAndPictures:
    """A path of digits alone is a position in `pictures`."""

    pictures: Sequence[Image.Image]

    def load(self, location: str, path: str) -> bytes | Image.Image:
        return self.pictures[int(path)] if path.isdecimal() else FILES.load(location, path)
