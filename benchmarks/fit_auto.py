"""Fit the constants of `auto` by gradient descent, on development domains only.

python benchmarks/fit_auto.py DATA/mini_imagenet_base
"""

import argparse
import dataclasses
import tempfile
from pathlib import Path

import development_domains
import numpy as np
import torch
from common import BACKBONES, embedded

from rayfsl.data.episodes import Cell, sample_episodes
from rayfsl.methods import maps
from rayfsl.methods.heads.auto import AutoConstants, auto_head

# Domain, ways, episodes in a step, and weight. Photos count more: they are two of nine domains, and the usual input.
CASES = [
    ("photos", 5, 12, 2),
    ("photos", 30, 2, 2),
    ("dogs", 8, 8, 3),
    ("blurred", 5, 12, 1),
    ("edges", 28, 2, 1),
    ("digits", 10, 6, 1),
    ("regions", 48, 1, 1),
    ("letters", 5, 12, 1),
    ("typefaces", 8, 8, 1),
    ("symbols", 400, 1, 1),
]
STEPS = 60


def soft_accuracy(scores, labels):
    """A smooth count of right answers: the margin over the best other class, in units of the margins' spread."""
    right = scores.gather(-1, labels.expand(len(scores), -1)[..., None])
    best_other = scores.masked_fill(torch.nn.functional.one_hot(labels).bool(), -torch.inf).amax(-1, keepdim=True)
    margins = right - best_other
    return torch.sigmoid(6 * margins / margins.std(1, keepdim=True)).mean()


def fit(domains):
    """`domains` maps (backbone, name) to its features, class sizes and block widths."""
    names = [field.name for field in dataclasses.fields(AutoConstants)]
    logarithms = torch.zeros(len(names), requires_grad=True)  # every constant starts at 1
    optimiser = torch.optim.Adam([logarithms], 0.2, betas=(0.7, 0.95))
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = 0.2 * (1 - step / STEPS)
        optimiser.zero_grad()
        for backbone in BACKBONES:
            for name, ways, count, weight in CASES:
                table, sizes, widths = domains[backbone, name]
                for shots in (1, 5):
                    episodes = sample_episodes(sizes, Cell(ways, shots, 4), count, seed=step)
                    constants = AutoConstants(*logarithms.exp())
                    labels = torch.from_numpy(episodes.support_labels).expand(count, -1)
                    classifier = auto_head(table[episodes.support.astype(np.int64)], labels, ways, widths, constants)
                    scores = classifier.scores(table[episodes.query.astype(np.int64)])
                    (-weight * soft_accuracy(scores, torch.from_numpy(episodes.query_labels))).backward()
        optimiser.step()
        print(step, {name: round(value, 2) for name, value in zip(names, logarithms.exp().tolist(), strict=True)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        folders = development_domains.write(Path(folder), parser.parse_args().source)
        features = {}
        for backbone in BACKBONES:
            for name in {case[0] for case in CASES}:
                table, images, widths = embedded(folders[name], backbone)
                features[backbone, name] = maps.unit_length_blocks(table, widths), images.class_sizes, widths
    fit(features)
