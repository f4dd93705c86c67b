"""Cache entries: named arrays and a JSON note in one checksummed safetensors file, named by what went into it."""

import hashlib
import json
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic_core import to_json
from safetensors import SafetensorError

from rayfsl.errors import MissingFileError
from rayfsl.store.base import Store

# Part of every key. Raise it when the code would compute something else from the same inputs.
CACHE_VERSION = 1


@dataclass(frozen=True)
class Artifact:
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    note: dict[str, Any] = field(default_factory=dict)


def content_key(*parts: object) -> str:
    """A digest of arrays, bytes, settings and plain values."""
    digest = hashlib.sha256(b"%d" % CACHE_VERSION)
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            part = part.tobytes()
        digest.update(hashlib.sha256(part if isinstance(part, bytes) else to_json(part)).digest())
    return digest.hexdigest()[:32]


def write_artifact(store: Store, path: str, artifact: Artifact) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in artifact.arrays.items()}
    arrays["note"] = np.frombuffer(json.dumps(artifact.note).encode(), np.uint8)
    store.write(path, safetensors.numpy.save(arrays | {"checksum": _checksum(arrays)}))


def read_artifact(store: Store, path: str) -> Artifact | None:
    """The artifact, or None when it is missing or damaged and must be computed again."""
    try:
        arrays = safetensors.numpy.load(store.read(path))
    except (MissingFileError, SafetensorError):
        return None
    if not np.array_equal(arrays.pop("checksum", ()), _checksum(arrays)):
        return None
    note = json.loads(arrays.pop("note").tobytes())
    return Artifact(arrays, note)


def _checksum(arrays: dict[str, np.ndarray]) -> np.ndarray:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).data, checksum)
    return np.array([checksum], np.uint32)
