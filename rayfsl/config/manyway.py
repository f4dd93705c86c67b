"""Settings of `rayfsl manyway`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_serializer, model_validator

from rayfsl.config.base import Settings, Several
from rayfsl.config.job import BackboneName, EvaluationConfig
from rayfsl.config.methods import FinetuneSettings

FROZEN_METHODS = ("protonet", "simpleshot", "lr", "auto", "auto-transductive")
TUNED_METHODS = ("baseline", "pmf", "sha-cpcc", "sha-triplet")
AUTO_SUFFIX = "+auto"


class Method(Settings):
    """Written as `METHOD`, `METHOD=BACKBONE`, or in full in a configuration file."""

    method: str
    name: str = ""  # in the results; by default the method
    backbone: BackboneName | None = None
    finetune: FinetuneSettings = FinetuneSettings()  # what it sets overrides the job's `finetune`

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, str):
            method, _, backbone = value.partition("=")
            value = {"method": method, "backbone": backbone or None}
        return {"name": value.get("method", "")} | value if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.method not in FROZEN_METHODS and self.method.removesuffix(AUTO_SUFFIX) not in TUNED_METHODS:
            raise ValueError(
                f"there is no method {self.method!r}. Choose from {', '.join(FROZEN_METHODS + TUNED_METHODS)}, "
                f"or add {AUTO_SUFFIX} to one that fine-tunes"
            )
        return self

    @field_serializer("finetune")
    def _only_overrides(self, finetune: FinetuneSettings) -> dict[str, Any]:
        return finetune.model_dump(exclude_unset=True)

    def __hash__(self) -> int:
        return hash((self.method, self.name, self.backbone))


def _ways(value: Any) -> Any:
    if value != "all" and not (str(value).isdecimal() and int(value) >= 2):
        raise ValueError(f"expected a whole number from 2 up, or `all`, but got {value!r}")
    return value if value == "all" else int(value)


class ManywayConfig(EvaluationConfig):
    job: Literal["manyway"] = "manyway"
    methods: Several[Method] = Field(("simpleshot", "sha-cpcc", "auto"), validate_default=True)
    ways: Several[Annotated[int | Literal["all"], BeforeValidator(_ways)]] = (5, 160, 1280)
    episodes: PositiveInt | None = None  # None: 600 below 160 ways, 80 from there
    rotations: bool = False  # add each class turned by 90, 180 and 270 degrees as three more classes
    base_classes: PositiveInt | None = None  # for the novelness ratio, when the backbone does not tell
    finetune: FinetuneSettings = FinetuneSettings()
    group_size: PositiveInt | None = None  # workers that share one episode; None: all of them, up to 8
    max_hours: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_manyway(self) -> Self:
        names = [method.name for method in self.methods]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Two methods are named {repeated[0]!r}. Give each a `name` in the configuration file")
        if self.group_size and self.workers is not None and self.group_size > max(self.workers, 1):
            raise ValueError(f"A group of {self.group_size} needs at least that many workers, not {self.workers}")
        return self

    def episodes_at(self, ways: int) -> int:
        return self.episodes or (600 if ways < 160 else 80)

    def finetune_settings(self, method: Method) -> FinetuneSettings:
        return self.finetune.model_copy(update=method.finetune.model_dump(exclude_unset=True))
