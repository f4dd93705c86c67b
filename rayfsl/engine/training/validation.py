"""Accuracy on fixed episodes of classes that training does not see."""

import math

import numpy as np
import torch

from rayfsl.config.training import MetatrainConfig, PretrainConfig
from rayfsl.data.decode import decode_all
from rayfsl.data.episodes import Cell, compacted, eligible_classes, require_classes, sample_episodes
from rayfsl.data.index import ImageIndex
from rayfsl.engine.embedding import batch_size
from rayfsl.engine.scoring import predict
from rayfsl.engine.training.model import Model
from rayfsl.engine.worker import Worker

BLOCK = 1024  # images whose pixels are held at once


class Validation:
    """At the ways of training, or as many as the classes allow."""

    def __init__(self, images: ImageIndex, config: PretrainConfig | MetatrainConfig, worker: Worker) -> None:
        assert config.ways
        require_classes("Validation", images, Cell(2, config.shots, config.queries))
        ways = min(config.ways, len(eligible_classes(images.class_sizes, config.shots, config.queries, images.groups)))
        cell = Cell(ways, config.shots, config.queries)
        episodes = sample_episodes(images.class_sizes, cell, config.validation_episodes, config.seed, images.groups)
        used, new_rows = compacted([episodes], len(images))
        self.episodes, self.images = episodes.renumbered(new_rows), images.take(used)
        self.worker = worker

    @torch.no_grad()
    def accuracy(self, model: Model) -> float:
        """In percent, or NaN when a feature is. The members share the images, and then the episodes."""
        worker, team, backbone = self.worker, self.worker.team, model.eval().backbone
        preprocessing = backbone.spec.preprocessing
        share = np.arange(len(self.images))[team.share(len(self.images))]
        blank = torch.zeros(1, preprocessing.size, preprocessing.size, 3, dtype=torch.uint8)
        features = [model.features(backbone.normalise(blank))[:0]]  # gives an empty share its width
        for start in range(0, len(share), BLOCK):
            pixels = decode_all(self.images.take(share[start : start + BLOCK]), preprocessing, worker.threads).pixels
            batches = torch.from_numpy(pixels).split(batch_size(worker.device, preprocessing.size))
            features += [model.features(backbone.normalise(batch)) for batch in batches]
        table = team.gather(torch.cat(features), len(self.images))
        if not table.isfinite().all():
            return math.nan
        own = self.episodes[team.share(len(self.episodes))]
        total = own.accuracies(predict(model.criterion.head(), table, own)).sum() if len(own) else 0.0
        return float(team.sum_(torch.tensor(total, dtype=torch.float64, device=worker.device))) / len(self.episodes)
