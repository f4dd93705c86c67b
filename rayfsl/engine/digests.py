"""Digests of images' content, which find the same picture under another name."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rayfsl.data.decode import S3_THREADS
from rayfsl.data.index import ImageIndex
from rayfsl.engine.worker import CachedTask, Worker
from rayfsl.errors import MissingFileError, UnreadableImageError
from rayfsl.store import Store, locate
from rayfsl.store.artifacts import Artifact, content_key


@dataclass(frozen=True, eq=False)
class DigestTask(CachedTask):
    store: Store
    images: ImageIndex

    @property
    def cache(self) -> Store:
        return self.store

    @property
    def path(self) -> str:
        return f"digests/{content_key(self.images.location, self.images.ids)}"

    def compute(self, worker: Worker) -> Artifact:
        images = self.images

        def digest(path: str) -> bytes:
            content = b""  # an empty or missing file is a copy of no other
            with suppress(MissingFileError, UnreadableImageError):
                picture = images.loader.load(images.location, path)
                content = picture if isinstance(picture, bytes) else picture.tobytes()
            return hashlib.sha256(content or locate(images.location, path).encode()).digest()[:8]

        with ThreadPoolExecutor(S3_THREADS) as threads:
            digests = b"".join(threads.map(digest, self.images.paths.to_pylist()))
        return Artifact({"digests": np.frombuffer(digests, "<u8")})
