"""Settings of `rayfsl check` and `rayfsl download`."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from rayfsl.config.base import Settings, Several
from rayfsl.config.job import DataConfig
from rayfsl.config.layouts import LAYOUTS
from rayfsl.config.locations import Dataset, Location, is_s3


class CheckConfig(DataConfig):
    dataset_keys = ("source",)
    dataset_list_keys = ("data",)

    job: Literal["check"] = "check"
    data: tuple[Dataset, ...] = Field(min_length=1)
    source: Dataset | None = None
    shots: Several[PositiveInt] = (1, 5, 20)
    queries: Several[PositiveInt] = (1, 5, 15)
    out: Location | None = None

    @property
    def datasets(self) -> tuple[Dataset, ...]:
        return tuple(dict.fromkeys(filter(None, (*self.data, self.source))))


class DownloadConfig(Settings):
    job: Literal["download"] = "download"
    names: Several[str]
    out: Location = Field("data", validate_default=True)

    @model_validator(mode="after")
    def _check_download(self) -> Self:
        known = [name for name in LAYOUTS if name not in ("folders", "manifest")]
        if unknown := [name for name in self.names if name not in known]:
            raise ValueError(f"There is no benchmark {unknown[0]!r}. Choose from {', '.join(known)}")
        if is_s3(self.out):
            raise ValueError("Archives are unpacked into --out, so that must be a folder")
        return self
