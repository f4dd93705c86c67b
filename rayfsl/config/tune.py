"""Settings of `rayfsl tune`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from rayfsl.config.base import Settings, Several, as_list
from rayfsl.config.job import EvaluationConfig
from rayfsl.config.loading import load_config
from rayfsl.config.locations import Dataset
from rayfsl.config.manyway import TUNED_METHODS, ManywayConfig
from rayfsl.config.methods import SECTIONS_READ_BY
from rayfsl.config.run import RunConfig
from rayfsl.errors import RayfslError

Candidate = dict[str, int | float]  # a value for each key of the space


class Dimension(Settings):
    """Written as `{low: 1, high: 50, log: true}`, or as a list of choices."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: tuple[int | float, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Dimension) else {"choices": as_list(value)}

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.choices and self.low is None and self.high is None:
            return self
        if self.choices or self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("expected a list of values, or a `low` below a `high`")
        if self.log and self.low <= 0:
            raise ValueError("with `log`, `low` must be above 0")
        return self


USUAL_SPACE = {
    "logistic.c": Dimension(low=0.01, high=100, log=True),
    "near.components": Dimension(low=8, high=1024, log=True),
    "near.fusion_weight": Dimension(low=0.3, high=1),
    "near.fusion_neighbours": Dimension(low=1, high=100, log=True),
    "far.floor": Dimension(low=1e-4, high=10, log=True),
    "far.exponent": Dimension(low=0, high=0.6),
    "routing.distance": Dimension(low=0.1, high=0.9),
    "routing.difficulty": Dimension(low=0.1, high=1),
    "finetune.learning_rate": Dimension(low=1e-7, high=1e-3, log=True),
    "finetune.cpcc_weight": Dimension(low=0.01, high=100, log=True),
    "finetune.triplet_weight": Dimension(low=0.01, high=100, log=True),
}
SEARCHABLE = (*USUAL_SPACE, "near.variance", "far.components")
INTEGERS = ("near.components", "near.fusion_neighbours", "far.components")


class TuneConfig(EvaluationConfig):
    dataset_list_keys = ("targets", "validation")

    job: Literal["tune"] = "tune"
    sampler: Literal["fixed"] = "fixed"
    validation: tuple[Dataset, ...] = ()  # without it, half of each target's classes
    allow_shared_names: bool = False  # whether classes of one name, on the two sides, are different classes
    strategy: Literal["lr", "cim", "near", "far", "dcs", "baseline", "pmf", "sha-cpcc", "sha-triplet"] = "dcs"
    space: dict[str, Dimension] | None = Field(None, min_length=1)  # None: each usual key that the strategy reads
    trials: PositiveInt = 100
    rungs: Literal["episodes", "steps"] = "episodes"  # what a trial gets more of while it does well
    ways: Several[Annotated[int, Field(ge=2)]] = (5,)
    episodes: PositiveInt | None = None  # None: 200, or 9 for a method that fine-tunes
    finetune: dict[str, Any] = {}  # as in `run` for dcs, and as in `manyway` otherwise

    @property
    def datasets(self) -> tuple[Dataset, ...]:
        return (*self.validation, *(each for each in super().datasets if each not in self.validation))

    @field_validator("workers")
    @classmethod
    def _needs_ray(cls, workers: int | None) -> int | None:
        if workers == 0:
            raise ValueError("the search runs on Ray Tune, so it needs a worker")
        return workers

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if shared := [each.name for each in self.targets if each in self.validation]:
            raise ValueError(f"{shared[0]} is both tuned on and reported on. Keep it in `validation` or in `targets`")
        if self.rungs == "steps" and not self.finetunes:
            raise ValueError(f"{self.strategy} takes no steps, so its `rungs` must be episodes")
        if self.strategy == "dcs" and self.routing.rule != "fixed":
            raise ValueError("The midpoint rule depends on the other targets, so dcs is tuned with the fixed rule")
        self.evaluation(self.targets)
        for key, dimension in self.dimensions.items():
            if key not in self.searchable:
                raise ValueError(f"`space` has {key}, but this search can vary only {', '.join(self.searchable)}")
            try:
                for value in dimension.choices or (dimension.low, dimension.high):
                    self.evaluation(self.targets, {key: value})
            except RayfslError as error:
                raise RayfslError(f"In `space`: {error}") from error
        return self

    @property
    def finetunes(self) -> bool:
        return self.strategy in TUNED_METHODS

    @property
    def reference(self) -> str:
        """The strategy that a trial's gain is taken over, on the same episodes."""
        return "simpleshot" if self.finetunes else "lr"

    @property
    def has_hard_branch(self) -> bool:
        return self.strategy == "dcs" and str(self.finetune.get("episodes")) != "0"

    @property
    def searchable(self) -> list[str]:
        """The keys that change the strategy's accuracy."""
        starts = SECTIONS_READ_BY.get(self.strategy, ())
        if self.finetunes:
            starts = ("finetune.learning_rate", f"finetune.{self.strategy.removeprefix('sha-')}_weight")
        elif self.strategy == "dcs":
            starts = ("logistic", "near", "far", "routing" if self.has_hard_branch else "routing.distance")
        return [key for key in SEARCHABLE if key.startswith(starts)]

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return self.space or {key: each for key, each in USUAL_SPACE.items() if key in self.searchable}

    @property
    def episode_count(self) -> int:
        return self.episodes or (9 if self.finetunes else 200)

    def evaluation(self, datasets: Sequence[Dataset], *changes: Mapping[str, Any]) -> RunConfig | ManywayConfig:
        """The job that scores the strategy and its reference on some of the datasets."""
        names = {each.name: each.name for each in (*datasets, self.source) if each}
        values = self.model_dump(include={*EvaluationConfig.model_fields, "ways", "finetune"} - {"job"})
        values |= {
            "targets": list(datasets),
            **self.by_dataset(names),
            "episodes": self.episode_count,
            "cache": self.cache_location,
        }
        columns = [self.reference, self.strategy]
        if self.finetunes:
            return load_config(ManywayConfig, None, values, {"methods": columns, "group_size": 1}, *changes)
        return load_config(RunConfig, None, values, {"strategies": columns}, *changes)
