"""A store in a local or mounted folder."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rayfsl.errors import MissingFileError, StoreError
from rayfsl.store.base import Entry, Store, is_clutter


class FolderStore(Store):
    def read(self, path: str) -> bytes:
        with self._explained("read", path):
            return Path(self.location, path).read_bytes()

    def write(self, path: str, content: bytes) -> None:
        file = Path(self.location, path)
        partial = file.with_name(f".partial-{secrets.token_hex(8)}")
        with self._explained("write", path):
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(content)
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)

    def delete(self, path: str) -> None:
        with self._explained("delete", path):
            Path(self.location, path).unlink(missing_ok=True)

    def stamp(self, path: str) -> str | None:
        file = Path(self.location, path)
        with self._explained("read", path):
            return _stamp(file.stat()) if file.is_file() else None

    def walk(self, folder: str = "") -> Iterator[Entry]:
        with self._explained("list", folder):
            is_folder = Path(self.location, folder).is_dir()
        return self._walk(folder, ()) if is_folder else iter(())

    def _walk(self, folder: str, ancestors: tuple[str, ...]) -> Iterator[Entry]:
        with self._explained("list", folder):
            real_path = os.path.realpath(self.locate(folder))
            with os.scandir(real_path) as listing:
                children = [child for child in listing if not is_clutter(child.name)]
        if real_path in ancestors:
            raise StoreError(f"{self.locate(folder)} links back to a folder that contains it. Remove the link.")
        for child in children:
            path = f"{folder}/{child.name}" if folder else child.name
            status = None
            with suppress(OSError):
                status = child.stat()
            if status is None:  # a dangling link: listed, so that whoever needs it hears that it is missing
                yield Entry(path, "")
            elif stat.S_ISDIR(status.st_mode):
                yield from self._walk(path, (*ancestors, real_path))
            elif stat.S_ISREG(status.st_mode):
                yield Entry(path, _stamp(status))

    @contextmanager
    def _explained(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = MissingFileError if isinstance(error, FileNotFoundError | NotADirectoryError) else StoreError
            raise kind(f"Cannot {action} {self.locate(path)}: {error.strerror}.") from error


def _stamp(status: os.stat_result) -> str:
    # Archives and `cp -p` restore the modification time; the change time still moves.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
