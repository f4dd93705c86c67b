"""Files by name, in a folder or under an S3 prefix."""

import secrets

from rayfsl.config.locations import is_s3
from rayfsl.errors import StoreError
from rayfsl.store.base import Entry, Store
from rayfsl.store.folder import FolderStore

__all__ = ["Entry", "Store", "open_store", "writable_store"]


def open_store(location: str) -> Store:
    if is_s3(location):
        from rayfsl.store.s3 import S3Store

        return S3Store(location)
    return FolderStore(location)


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
