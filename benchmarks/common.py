"""What the benchmarks share: real features, and timing side by side."""

import argparse
import os
import sys
import time
from pathlib import Path

import torch

from rayfsl.data.folders import read_class_folders
from rayfsl.engine.feature_cache import FeatureCache
from rayfsl.engine.worker import Worker
from rayfsl.models.staging import stage_backbone
from rayfsl.runtime.group import KEEP_FREED_MEMORY
from rayfsl.store import open_store

RESNET, VIT = BACKBONES = ("resnet18.a1_in1k", "vit_small_patch16_224.dino")
IMAGE_SIZE = 112
CPU = torch.device("cpu")


def data_folder(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds a tree of class folders for each dataset")
    return parser.parse_args().data.absolute()


def use_an_actors_allocator():
    """Start this script again with the allocator settings that the workers have. Both sides of a race get them."""
    if not KEEP_FREED_MEMORY.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | KEEP_FREED_MEMORY)


def feature_cache(backbone, image_size=IMAGE_SIZE):
    store = open_store(str(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "rayfsl").expanduser()))
    return FeatureCache(store, stage_backbone(store, backbone, None, image_size, "crop")[0], "cpu")


def embedded(images, backbone):
    """Features and taps [images, all widths] of a folder or an index, with the index and the widths."""
    images = read_class_folders(str(images)).images if isinstance(images, Path) else images
    features = feature_cache(backbone)
    return (
        features.table(Worker(CPU, torch.get_num_threads()), images, parts=["final", "taps"]),
        images,
        features.backbone.widths,
    )


def race(contenders, rounds=3):
    """Each one's best time and last result. They take turns, so that a busy moment costs none of them more."""
    seconds, results = dict.fromkeys(contenders, float("inf")), {}
    for _ in range(rounds):
        for name, work in contenders.items():
            start = time.perf_counter()
            results[name] = work()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds, results


def show(what, figure, at_least=None, at_most=None, unit="x", details=""):
    """Print a figure beside its target."""
    verdict = ""
    if at_least is not None:
        verdict = f"  [target at least {at_least}{unit}: {'met' if figure >= at_least else 'MISSED'}]"
    if at_most is not None:
        verdict = f"  [target at most {at_most}{unit}: {'met' if figure <= at_most else 'MISSED'}]"
    print(f"{what}: {figure:.2f}{unit}{verdict}  {details}", flush=True)
