"""Settings of the methods. docs/methods.md gives the reason for each default."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rayfsl.config.base import Settings

FrozenStrategy = Literal["lr", "near", "far", "protonet", "simpleshot", "cim", "baseline", "auto"]
SECTIONS_READ_BY = {
    "lr": ("logistic",),
    "cim": ("logistic",),
    "near": ("logistic", "near"),
    "far": ("logistic", "far"),
    "deepbdc-far": ("far",),
    "frn-far": ("far",),
}
FinetuneLoss = Literal["linear", "baseline", "pmf", "sha-cpcc", "sha-triplet"]


class LogisticSettings(Settings):
    c: float = Field(1.0, gt=0, le=1e4)


class NearSettings(Settings):
    components: PositiveInt | None = None  # None: as many as hold `variance`
    variance: float = Field(0.95, gt=0, le=1)
    fusion_weight: float = Field(0.8, ge=0, le=1)  # the lambda of Eq. 7; 1 switches fusion off
    fusion_neighbours: PositiveInt = 10


class FarSettings(Settings):
    components: PositiveInt | None = None  # None: all
    floor: PositiveFloat = 0.01  # added to each variance, as a share of the mean variance
    exponent: float = Field(0.5, ge=0, le=1)


class StrategySettings(Settings):
    logistic: LogisticSettings = LogisticSettings()
    near: NearSettings = NearSettings()
    far: FarSettings = FarSettings()

    def for_strategies(self) -> "StrategySettings":
        """Without what a subclass adds."""
        return StrategySettings(logistic=self.logistic, near=self.near, far=self.far)

    def read_by(self, strategy: str) -> tuple[Settings, ...]:
        """So that changing one strategy's settings leaves the others' cached scores valid."""
        return tuple(getattr(self, section) for section in SECTIONS_READ_BY.get(strategy, ()))


class SampleSettings(Settings):
    """Caps on the seeded sample that the source's statistics and a target's metrics use."""

    images_per_class: int = Field(300, ge=2)
    classes: int = Field(2000, ge=2)


class RoutingSettings(Settings):
    rule: Literal["fixed", "midpoint"] = "fixed"
    distance: NonNegativeFloat = 0.5  # the fixed rule's threshold on the scale-free distance
    difficulty: NonNegativeFloat = 0.5  # and on the held-out difficulty


class FinetuneSettings(Settings):
    """What a fine-tuned result depends on, apart from its loss."""

    steps: NonNegativeInt = 50
    learning_rate: NonNegativeFloat = 1e-6
    optimiser: Literal["adam", "sgd"] | None = None  # None: SGD for SHA, Adam for the rest
    last_blocks: PositiveInt | None = None  # None: the whole backbone
    views: PositiveInt | None = None  # augmented copies to cycle through; None: a fresh one each step
    zscore: bool = True
    cpcc_weight: NonNegativeFloat = 1.0
    triplet_weight: NonNegativeFloat = 1.0

    def optimiser_for(self, loss: str) -> str:
        return self.optimiser or ("sgd" if loss.startswith("sha") else "adam")

    def zscore_for(self, loss: str) -> bool:
        return self.zscore and loss.startswith("sha")
