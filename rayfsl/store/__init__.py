"""Files by name, in a folder or under an S3 prefix."""

import secrets

from rayfsl.config.locations import is_s3
from rayfsl.errors import StoreError
from rayfsl.store.base import Entry, Store
from rayfsl.store.folder import FolderStore

__all__ = ["REQUEST_THREADS", "Entry", "Store", "locate", "open_store", "split_location", "writable_store"]

REQUEST_THREADS = 16  # requests wait on the network, so more of them than cores pay off


def open_store(location: str) -> Store:
    if is_s3(location):
        from rayfsl.store.s3 import S3Store

        return S3Store(location)
    return FolderStore(location)


def locate(folder: str, path: str) -> str:
    """`path` under `folder`, unless it is absolute."""
    return path if path.startswith("/") or is_s3(path) else f"{folder}/{path}"


def split_location(location: str) -> tuple[Store, str]:
    """The store that holds a file, and its name there."""
    folder, _, name = location.rpartition("/")
    return open_store(folder or "/"), name


def writable_store(location: str, flag: str) -> Store:
    """Tried now, and not after hours of work."""
    store, trial = open_store(location), f".trial-{secrets.token_hex(8)}"
    try:
        store.write(trial, b"")
        store.delete(trial)
    except StoreError as error:
        reason = str(error).replace(f"/{trial}", "")
        raise StoreError(f"{flag} must be a folder or an S3 prefix that can be written. {reason}") from error
    return store
