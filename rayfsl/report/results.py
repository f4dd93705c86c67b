"""The content of `results.json`. Accuracies are in percent, and `ci95` is the half-width of a 95% interval."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rayfsl.methods.routing import Region, Thresholds

RESULTS_FORMAT: Literal[1] = 1


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DatasetSummary(Record):
    name: str
    location: str
    classes: int
    images: int
    fingerprint: str  # of every image's path and stamp
    used_images: int
    groups: int | None = None
    unreadable: dict[str, str]  # the reason, by path
    seen_classes: list[str]  # named like classes that a backbone was trained on


class TargetSummary(DatasetSummary):
    """The measures and the route are None without a source, and in `manyway`."""

    domain_distance: float | None = None
    scale_free_distance: float | None = None
    training_accuracy: float | None = None
    difficulty: float | None = None
    held_out_accuracy: float | None = None
    held_out_difficulty: float | None = None
    measured_images: int | None = None
    measured_classes: int | None = None
    feature_width: int | None = None
    region: Region | None = None
    routed_distance: float | None = None
    routed_difficulty: float | None = None
    reason: str | None = None
    novelness_ratio: float | None = None


class Finetuning(Record):
    loss: str
    steps: int
    learning_rate: float
    optimiser: str
    last_blocks: int | None
    zscore: bool
    workers: int  # that shared an episode, and their chunk, when its time and memory were measured
    chunk_size: int
    first_loss: float | None  # means over the episodes
    last_loss: float | None
    others_on_same_episodes: dict[str, float] = {}  # the accuracy of each strategy that ran on more episodes


class Swept(Record):
    strategy: str
    setting: str
    value: float


class Row(Record):
    target: str
    strategy: str
    ways: int  # these three are 0 where Meta-Dataset's sampler draws them for each episode
    shots: int
    queries: int
    episodes: int
    accuracy: float
    ci95: float | None  # None for a single episode
    versus: str | None = None  # the strategy that `difference` is from, paired over the episodes that both ran
    difference: float | None = None
    difference_ci95: float | None = None
    backbone: str
    saw: Literal["support", "support and unlabelled queries", "all labels"]  # of the target; routing reads every label
    classes_left_out: int  # with too few images for this cell
    variant: str | None = None  # of `simpleshot` and `auto`, which use a source when there is one
    swept: Swept | None = None
    branch: Literal["near", "far", "finetune"] | None = None  # of `dcs`
    finetuning: Finetuning | None = None
    seconds_per_episode: float | None = None
    peak_memory_mb: float | None = None  # of the busiest worker


class Skipped(Record):
    target: str
    ways: int
    shots: int
    reason: str


class Failed(Record):
    target: str
    part: str | None  # None when the whole target is lost
    reason: str


class Confusion(Record):
    first: str
    second: str
    errors: int  # queries of either class that were taken for the other
    queries: int  # of both, in the episodes that held both


class ClassMap(Record):
    """The first episode of a target's largest cell, and the errors over all of that cell's episodes."""

    target: str
    shots: int
    backbone: str
    class_names: list[str]
    levels: list[list[int]]  # each class's cluster, finest level first
    layout: list[tuple[float, float]]  # t-SNE positions of the first classes
    confused_by: str | None
    confusions: list[Confusion]


class Execution(Record):
    """What this invocation did. A row's time and memory are those of the invocation that computed it."""

    seconds: float
    device: str
    embedded_images: int
    computed_tasks: int
    cached_tasks: int


class Results(Record):
    format: Literal[1] = RESULTS_FORMAT
    job: Literal["run", "manyway"]
    targets: list[TargetSummary]
    results: list[Row]
    skipped: list[Skipped]
    failed: list[Failed]
    stopped_early: bool
    warnings: list[str]
    source: DatasetSummary | None
    thresholds: Thresholds | None = None
    class_maps: list[ClassMap] = []
    backbones: dict[str, str]  # the digest of each one's weights and preprocessing, by name
    config: dict[str, Any]
    versions: dict[str, str]
    execution: Execution
