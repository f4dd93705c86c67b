"""Files by name, in a folder or under an S3 prefix."""

from rayfsl.config.locations import is_s3
from rayfsl.store.base import Entry, Store
from rayfsl.store.folder import FolderStore

__all__ = ["Entry", "Store", "open_store"]


def open_store(location: str) -> Store:
    if is_s3(location):
        from rayfsl.store.s3 import S3Store

        return S3Store(location)
    return FolderStore(location)
