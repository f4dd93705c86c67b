"""Settings of `rayfsl run`."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from rayfsl.config.base import Several
from rayfsl.config.job import EvaluationConfig
from rayfsl.config.methods import FinetuneSettings, FrozenStrategy, RoutingSettings
from rayfsl.errors import RayfslError

OwnHead = Literal["deepbdc", "deepbdc-far", "frn", "frn-far"]
NEED_SOURCE = ("near", "far", "dcs", "deepbdc-far", "frn-far")
MIDPOINT_MIN_TARGETS = 3


class HardBranchSettings(FinetuneSettings):
    """The budget of DCS's fine-tuning."""

    episodes: NonNegativeInt | None = None  # None: 10 on CPUs, 100 on GPUs; 0 whitens hard targets instead
    steps: NonNegativeInt = 10
    learning_rate: NonNegativeFloat = 1e-4


class RunConfig(EvaluationConfig):
    job: Literal["run"] = "run"
    strategies: Several[Literal[FrozenStrategy, OwnHead, "dcs"]] | None = None  # None: see `strategies_with`
    ways: Several[Annotated[int, Field(ge=2)]] = (5,)
    episodes: PositiveInt = 600
    routing: RoutingSettings = RoutingSettings()
    finetune: HardBranchSettings = HardBranchSettings()

    @model_validator(mode="after")
    def _check_run(self) -> Self:
        if self.source is None and (needy := [name for name in self.strategies or () if name in NEED_SOURCE]):
            raise ValueError(f"{', '.join(needy)} cannot run without --source, the data the backbone was trained on")
        if self.routing.rule == "midpoint" and len(self.targets) < MIDPOINT_MIN_TARGETS:
            raise ValueError(f"The midpoint rule needs {MIDPOINT_MIN_TARGETS} targets or more. Use --routing fixed")
        return self

    def strategies_with(self, own_head: str | None) -> tuple[str, ...]:
        """The strategies to run on a backbone that has this head of its own."""
        if self.strategies is None:
            return ("lr", *filter(None, [own_head]), *(("near", "far", "dcs") if self.source else ()), "auto")
        for name in self.strategies:
            if name in get_args(OwnHead) and (method := name.removesuffix("-far")) != own_head:
                raise RayfslError(
                    f"{name} needs a backbone trained with --method {method}, and {self.backbone} is not."
                )
        return self.strategies
