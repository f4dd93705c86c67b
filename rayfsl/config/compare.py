"""Settings of `rayfsl compare`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rayfsl.config.base import Settings
from rayfsl.config.job import Paper
from rayfsl.config.locations import Dataset, Location


class CompareConfig(Settings):
    job: Literal["compare"] = "compare"
    runs: tuple[Dataset, ...] = Field(min_length=1)  # the `out` of each, as PATH or NAME=PATH
    paper: Paper | None = None  # whose figures the report shows beside ours
    out: Location | None = None

    @model_validator(mode="after")
    def _check_runs(self) -> Self:
        names = [run.name for run in self.runs]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Two runs are named {repeated[0]!r}. Name them apart with NAME=PATH")
        return self
