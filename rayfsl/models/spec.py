"""What travels with a backbone's weights. Importing this does not import timm."""

from dataclasses import dataclass
from typing import Any, Literal

from rayfsl.config.base import Settings
from rayfsl.data.decode import Preprocessing


class BackboneSpec(Settings):
    format: Literal[1] = 1
    architecture: str  # a timm model name
    arguments: dict[str, Any] = {}  # for timm's `create_model`
    preprocessing: Preprocessing
    training_data: str | None = None  # None when it is not known
    training_classes: dict[str, str] = {}  # folder name -> its names in words, separated by commas


@dataclass(frozen=True)
class StagedBackbone:
    """A checkpoint in the cache, from where every worker loads it."""

    name: str  # as the user gave it
    key: str  # a digest of the weights and the preprocessing
    preprocessing: Preprocessing
    widths: tuple[int, ...]  # of the final feature, then of each tap

    @property
    def path(self) -> str:
        return f"backbones/{self.key}.safetensors"
