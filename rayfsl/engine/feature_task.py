"""The base of every cached task that works on some images under one backbone."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from rayfsl.data.index import ImageIndex
from rayfsl.engine.feature_cache import FeatureCache
from rayfsl.engine.worker import CachedTask
from rayfsl.store import Store
from rayfsl.store.artifacts import content_key


@dataclass(frozen=True, eq=False)
class FeatureTask(CachedTask):
    features: FeatureCache
    images: ImageIndex
    folder: ClassVar[str]

    @abstractmethod
    def inputs(self) -> tuple[object, ...]:
        """What the result depends on, besides the backbone and the dataset's location."""

    @property
    def cache(self) -> Store:
        return self.features.store

    @cached_property
    def path(self) -> str:
        return f"{self.folder}/{content_key(self.features.key, self.images.origin, *self.inputs())}"
