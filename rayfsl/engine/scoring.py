"""Score episodes on cached features."""

from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from rayfsl.config.methods import StrategySettings
from rayfsl.data.episodes import Episodes
from rayfsl.engine.feature_task import FeatureTask
from rayfsl.engine.measuring import ProfileTask
from rayfsl.engine.meter import metered
from rayfsl.engine.worker import Worker
from rayfsl.methods.heads.linear import Head
from rayfsl.methods.scoring import predict_episodes
from rayfsl.methods.strangeness import SUPPORT_ONLY, WITH_SOURCE
from rayfsl.methods.strategies import AUTO, Strategy, build_strategy, parts_read_by
from rayfsl.models.shipped import ShippedProfile
from rayfsl.store.artifacts import Artifact, content_key


@dataclass(frozen=True, eq=False)
class EpisodeTask(FeatureTask):
    """Its result holds predictions [episodes, query] by head, and a note of the time and memory that they took."""

    episodes: Episodes

    def inputs(self) -> tuple[object, ...]:
        ids, episodes = self.images.ids, self.episodes
        return ids[episodes.support], ids[episodes.query], episodes.support_labels


@dataclass(frozen=True, eq=False)
class ScoreTask(EpisodeTask):
    strategy: str
    settings: StrategySettings
    source: ProfileTask | ShippedProfile | None
    folder = "scores"

    def inputs(self) -> tuple[object, ...]:
        return *super().inputs(), *self._strategy_inputs()

    def compute(self, worker: Worker) -> Artifact:
        key = content_key(self.features.key, self.images.origin, self.images.ids, *self._strategy_inputs())
        strategy, table = worker.keep("table", key, lambda: self._prepare(worker))
        with metered(worker.device) as usage:
            predictions = predict(strategy.head, table, self.episodes)
        return Artifact({"own": predictions}, asdict(usage))

    def _strategy_inputs(self) -> tuple[object, ...]:
        settings = (WITH_SOURCE, SUPPORT_ONLY) if self.strategy in AUTO else self.settings.read_by(self.strategy)
        return self.strategy, settings, self.source and self.source.path

    def _prepare(self, worker: Worker) -> tuple[Strategy, Tensor]:
        source = None
        if isinstance(self.source, ProfileTask):
            source = self.source.profile(worker)
        elif self.source:
            source = self.source.load(worker.device)
        backbone = self.features.backbone
        strategy = build_strategy(self.strategy, self.settings, source, backbone.widths, backbone.frn)
        return strategy, self.features.table(worker, self.images, strategy.map, parts_read_by(self.strategy))


def predict(head: Head, table: Tensor, episodes: Episodes) -> np.ndarray:
    """Predicted labels [episodes, query], for episodes over the rows of `table`."""
    support, labels, query = (
        torch.tensor(array, dtype=torch.long, device=table.device)
        for array in (episodes.support, episodes.support_labels, episodes.query)
    )
    predictions = predict_episodes(head, table, support, labels.expand_as(support), query)
    return predictions.cpu().numpy().astype(np.min_scalar_type(episodes.ways))
