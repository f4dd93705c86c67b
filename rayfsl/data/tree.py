"""The files of a dataset, listed once."""

import mimetypes
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from rayfsl.data.formats import SIGNATURE_BYTES, has_picture_suffix, starts_like_a_picture
from rayfsl.data.listing import Item
from rayfsl.errors import RayfslError, StoreError, some_of
from rayfsl.store import REQUEST_THREADS, open_store

KNOWN_SUFFIXES = {suffix for suffix, kind in mimetypes.MimeTypes().types_map[1].items() if "/octet" not in kind}


class NotThereError(RayfslError):
    """A file that the layout has is not in the tree."""


class Tree:
    def __init__(self, location: str) -> None:
        self.location, self.store = location, open_store(location)
        self.stamps = dict(self.store.walk())

    @cached_property
    def other_files(self) -> list[str]:
        """Not pictures. A file with no extension, or an unknown one, is judged by how it starts."""
        others = sorted(path for path in self.stamps if not has_picture_suffix(path))
        unknown = [path for path in others if f".{path.rpartition('.')[2].lower()}" not in KNOWN_SUFFIXES]

        def is_picture(path: str) -> bool:
            with suppress(StoreError):
                return starts_like_a_picture(self.store.read(path, SIGNATURE_BYTES))
            return False

        with ThreadPoolExecutor(REQUEST_THREADS) as threads:
            pictures = {path for path, found in zip(unknown, threads.map(is_picture, unknown), strict=True) if found}
        return [path for path in others if path not in pictures]

    def pictures(self) -> Iterator[str]:
        others = set(self.other_files)
        return (path for path in self.stamps if path not in others)

    def matching(self, pattern: str, among_pictures: bool = True) -> list[re.Match[str]]:
        """The paths that end in `pattern`, at any depth, so that it does not matter how an archive was unpacked."""
        search = re.compile(f"(?:^|/){pattern}$").search
        return [match for path in (self.pictures() if among_pictures else self.other_files) if (match := search(path))]

    def find(self, pattern: str) -> str:
        """The one shallowest file that is no picture and ends in `pattern`."""
        paths = [match.string for match in self.matching(pattern, among_pictures=False)]
        if not paths:
            raise NotThereError(f"{self.location} has no {pattern.replace(chr(92), '')}.")
        depth = min(path.count("/") for path in paths)
        if len(paths := [path for path in paths if path.count("/") == depth]) > 1 and len({*map(folder_of, paths)}) > 1:
            raise RayfslError(f"{self.location} holds {some_of(paths)}. Name the folder of one copy.")
        return paths[0]

    def text(self, path: str) -> str:
        return self.store.read(path).decode("utf-8-sig")

    def lines(self, path: str) -> list[str]:
        return [line.strip() for line in self.text(path).splitlines() if line.strip()]

    def item(self, path: str, label: str, group: str = "", fragment: str = "") -> Item:
        return Item(f"{path}#{fragment}" if fragment else path, self.stamps.get(path, ""), label, group)

    def by_name(self) -> dict[str, str]:
        """Each picture's path by its file name. Of several, the shallowest."""
        paths = sorted(self.pictures(), key=lambda path: (path.count("/"), path), reverse=True)
        return {path.rpartition("/")[2]: path for path in paths}


def folder_of(path: str) -> str:
    """With its last slash, or empty at the top."""
    return path[: path.rfind("/") + 1]
