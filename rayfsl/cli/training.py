"""The commands that train a backbone."""

from typing import Annotated

import typer

import rayfsl
from rayfsl.cli import options
from rayfsl.cli.calling import call
from rayfsl.cli.options import DATA, EPISODES, MODEL, flag

TRAINING, OWN = "Training", "the method's"

Data = Annotated[str | None, options.argument("A dataset, on disk or under s3://.")]
Validation = Annotated[str | None, flag(DATA, "Other classes, to validate on after each epoch.", metavar="DATA")]
Backbone = Annotated[str | None, flag(MODEL, "conv4, resnet12, a timm model or a checkpoint.", "conv4", "NAME|PATH")]
FromScratch = Annotated[
    bool | None,
    typer.Option("--from-scratch/--from-weights", help="Whether to start from random weights.", rich_help_panel=MODEL),
]
Epochs = Annotated[int | None, flag(TRAINING, "The schedule stretches to this length.", OWN)]
Precision = Annotated[str | None, flag(TRAINING, "auto is bfloat16 where it is faster.", "auto", "float32|bfloat16")]
Seed = Annotated[int | None, flag(TRAINING, "Decides the weights, the order and the augmentation.", "0")]


def pretrain(
    data: Data = None,
    out: options.Out = None,
    config: options.Config = None,
    set_keys: options.Set = None,
    quiet: options.Quiet = False,
    validation: Validation = None,
    data_root: options.DataRoot = None,
    class_depth: options.ClassDepth = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    max_unreadable: options.MaxUnreadable = None,
    backbone: Backbone = None,
    architecture: options.Architecture = None,
    image_size: options.ImageSize = None,
    from_scratch: FromScratch = None,
    method: Annotated[str | None, flag(TRAINING, "What to train for.", "rfs", "baseline|rfs|deepbdc|frn")] = None,
    epochs: Epochs = None,
    distillation_rounds: Annotated[int | None, flag(TRAINING, "Each trains a new student in full.", "0")] = None,
    batch_size: Annotated[int | None, flag(TRAINING, "Over all workers.", OWN)] = None,
    learning_rate: Annotated[float | None, flag(TRAINING, "Before it decays.", OWN)] = None,
    shots: Annotated[int | None, flag(DATA, "Of the validation episodes.", "5")] = None,
    queries: Annotated[int | None, flag(DATA, "Of the validation episodes.", "15")] = None,
    precision: Precision = None,
    seed: Seed = None,
    workers: options.Workers = None,
    device: options.Device = None,
    address: options.Address = None,
) -> None:
    """Train a backbone to classify DATA's classes, in batches."""
    call(rayfsl.pretrain, locals())


def metatrain(
    data: Data = None,
    out: options.Out = None,
    config: options.Config = None,
    set_keys: options.Set = None,
    quiet: options.Quiet = False,
    validation: Validation = None,
    data_root: options.DataRoot = None,
    class_depth: options.ClassDepth = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    max_unreadable: options.MaxUnreadable = None,
    backbone: Backbone = None,
    architecture: options.Architecture = None,
    image_size: options.ImageSize = None,
    from_scratch: FromScratch = None,
    method: Annotated[str | None, flag(TRAINING, "What to train for.", "protonet", "protonet|protonet-fix|frn")] = None,
    epochs: Epochs = None,
    learning_rate: Annotated[
        float | None, flag(TRAINING, "Its peak. SGD's is for 5 ways, and grows with them.", OWN)
    ] = None,
    patience: Annotated[int | None, flag(TRAINING, "Stop after so many epochs without a gain; 0 never.", "20")] = None,
    precision: Precision = None,
    seed: Seed = None,
    chunk_size: Annotated[int | None, flag(TRAINING, "Images whose activations a worker holds at once.", "128")] = None,
    ways: Annotated[int | None, flag(EPISODES, "Classes in an episode.", "5; 20 for frn")] = None,
    shots: Annotated[int | None, flag(EPISODES, "Labelled images per class.", "5")] = None,
    queries: options.Queries = None,
    episodes: Annotated[int | None, flag(EPISODES, "In an epoch.", "600")] = None,
    validation_episodes: Annotated[int | None, flag(EPISODES, "After each epoch; 0 holds no class out.", "200")] = None,
    workers: options.Workers = None,
    device: options.Device = None,
    address: options.Address = None,
) -> None:
    """Train a backbone on episodes of DATA's classes, and keep the epoch that validates best."""
    call(rayfsl.metatrain, locals())
