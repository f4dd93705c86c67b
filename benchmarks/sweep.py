"""`rayfsl run` on the 15 targets, cold and cached, beside the protocol that embeds every episode afresh."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from common import IMAGE_SIZE, RESNET, data_folder, race, show
from PIL import Image
from sklearn.linear_model import LogisticRegression

from rayfsl.data.episodes import Cell, sample_episodes
from rayfsl.data.folders import read_class_folders

RECIPE = Path(__file__).parents[1] / "jobs/dcs_15_targets.yaml"
SAMPLED_EPISODES = 3  # of each cell's 600, for the reference protocol


def command(data, folder):
    flags = ["--config", RECIPE, "--data-root", data, "--finetune-episodes", "0", "--quiet"]
    places = ["--out", folder / "out", "--cache", folder / "cache"]
    subprocess.run([sys.executable, "-m", "rayfsl", "run", *flags, *places], check=True, stdout=subprocess.DEVNULL)
    return json.loads((folder / "out/results.json").read_text())


@torch.no_grad()
def reference(model, images, episodes):
    """Decode and embed each episode's images, then fit one logistic regression. It has no metrics and no other head."""
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, IMAGE_SIZE, IMAGE_SIZE)}
    transform = timm.data.create_transform(**config)
    for support, query in zip(episodes.support, episodes.query, strict=True):
        paths = images.paths.take(np.concatenate([support, query])).to_pylist()
        batch = torch.stack([transform(Image.open(Path(images.location, path)).convert("RGB")) for path in paths])
        features = torch.nn.functional.normalize(model(batch)).numpy()
        LogisticRegression().fit(features[: len(support)], episodes.support_labels).predict(features[len(support) :])


def reference_seconds(data, results):
    model = timm.create_model(RESNET, pretrained=True, num_classes=0).eval()
    model(torch.zeros(80, 3, IMAGE_SIZE, IMAGE_SIZE))
    total = 0
    for row in results["results"]:
        if row["strategy"] == "lr":
            images = read_class_folders(str(data / row["target"])).images
            cell = Cell(row["ways"], row["shots"], row["queries"])
            episodes = sample_episodes(images.class_sizes, cell, SAMPLED_EPISODES, seed=0)
            seconds, _ = race({"sample": partial(reference, model, images, episodes)}, 1)
            total += seconds["sample"] * row["episodes"] / SAMPLED_EPISODES
    return total


if __name__ == "__main__":
    data = data_folder(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        seconds, results = race(dict.fromkeys(["cold", "cached"], partial(command, data, Path(folder))), 1)
    baseline = reference_seconds(data, results["cold"])
    details = (
        f"rayfsl {seconds['cold']:.0f} s for {results['cold']['execution']['embedded_images']:,} images, "
        f"reference {baseline:.0f} s, scaled up from {SAMPLED_EPISODES} episodes of each cell"
    )
    show("cold run", baseline / seconds["cold"], at_least=30, details=details)
    details = f"{seconds['cached']:.1f} s, {results['cached']['execution']['computed_tasks']} tasks computed"
    show(
        "cached run, of the cold time", 100 * seconds["cached"] / seconds["cold"], at_most=5, unit="%", details=details
    )
