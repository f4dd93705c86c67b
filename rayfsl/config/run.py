"""Settings of `rayfsl run`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from rayfsl.config.base import Several
from rayfsl.config.job import JobConfig
from rayfsl.config.methods import FinetuneSettings, FrozenStrategy, RoutingSettings

NEED_SOURCE = ("near", "far", "dcs")
MIDPOINT_MIN_TARGETS = 3


class HardBranchSettings(FinetuneSettings):
    """The budget of DCS's fine-tuning."""

    episodes: NonNegativeInt | None = None  # None: 10 on CPUs, 100 on GPUs; 0 whitens hard targets instead
    steps: NonNegativeInt = 10
    learning_rate: NonNegativeFloat = 1e-4


class RunConfig(JobConfig):
    job: Literal["run"] = "run"
    strategies: Several[Literal[FrozenStrategy, "dcs"]]
    ways: Several[Annotated[int, Field(ge=2)]] = (5,)
    episodes: PositiveInt = 600
    routing: RoutingSettings = RoutingSettings()
    finetune: HardBranchSettings = HardBranchSettings()

    @model_validator(mode="before")
    @classmethod
    def _default_strategies(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"strategies": ("lr", *NEED_SOURCE, "auto") if values.get("source") else ("lr", "auto")} | values

    @model_validator(mode="after")
    def _check_run(self) -> Self:
        if self.source is None and (needy := [name for name in self.strategies if name in NEED_SOURCE]):
            raise ValueError(f"{', '.join(needy)} cannot run without --source, the data the backbone was trained on")
        if self.routing.rule == "midpoint" and len(self.targets) < MIDPOINT_MIN_TARGETS:
            raise ValueError(f"The midpoint rule needs {MIDPOINT_MIN_TARGETS} targets or more. Use --routing fixed")
        return self
