"""What travels with a backbone's weights. Importing this does not import timm."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from rayfsl.config.base import Settings
from rayfsl.config.job import Framing
from rayfsl.data.decode import Preprocessing
from rayfsl.methods.heads.reconstruction import Reconstruction

BDC_PREFIX = "rayfsl.bdc."  # of the pooling's keys in a checkpoint


class BackboneSpec(Settings):
    format: Literal[1] = 1
    architecture: str  # a timm model, or one of ours with its variant
    arguments: dict[str, Any] = {}  # for timm's `create_model`
    preprocessing: Preprocessing
    training_data: str | None = None  # None when it is not known
    training_classes: dict[str, str] = {}  # folder name -> its names in words, separated by commas
    bdc_width: int | None = None  # with it, the final feature is DeepBDC's, over this many channels
    frn: Reconstruction | None = None  # with it, the last map is kept beside the final feature

    def framed(self, framing: Framing | None) -> Self:
        preprocessing = self.preprocessing.model_copy(update={"framing": framing or self.preprocessing.framing})
        return self.model_copy(update={"preprocessing": preprocessing})

    @property
    def own_head(self) -> Literal["deepbdc", "frn"] | None:
        return "deepbdc" if self.bdc_width else "frn" if self.frn else None


@dataclass(frozen=True)
class StagedBackbone:
    """A checkpoint in the cache, from where every worker loads it."""

    name: str  # as the user gave it
    key: str  # a digest of the weights and the preprocessing
    preprocessing: Preprocessing
    widths: tuple[int, ...]  # of the final feature, then of each tap
    frn: Reconstruction | None

    @property
    def path(self) -> str:
        return f"backbones/{self.key}.safetensors"
