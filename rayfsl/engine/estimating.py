"""Time a worker briefly, and work out from that how long tasks will take."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import torch

from rayfsl.engine.embedding import batch_size, embed_pixels
from rayfsl.engine.feature_cache import EmbedTask, FeatureCache
from rayfsl.engine.finetuning import FinetuneTask
from rayfsl.engine.meter import metered
from rayfsl.engine.scoring import ScoreTask
from rayfsl.engine.worker import Task, Worker
from rayfsl.methods.products import linear
from rayfsl.store.artifacts import Artifact

TRAINING_PASSES = 3.3  # a forward and a backward pass, in forward passes
TYPICAL_BLOCKS = 12
LOGISTIC_STEPS = 15


@dataclass(frozen=True)
class Rates:
    seconds_per_image: float
    seconds_per_multiply: float


@dataclass(frozen=True, eq=False)
class RateTask(Task):
    features: FeatureCache

    def run(self, worker: Worker) -> Artifact:
        backbone, side = self.features.frozen_backbone(worker), self.features.backbone.preprocessing.size
        pixels = torch.zeros(batch_size(worker.device, side), side, side, 3, dtype=torch.uint8)
        matrix = torch.ones(1024, 1024, device=worker.device)

        def seconds(work: Callable[[], object]) -> float:
            work()
            with metered(worker.device) as usage:
                work()
            return usage.seconds

        per_image = seconds(lambda: embed_pixels(backbone, pixels)) / len(pixels)
        return Artifact(note=asdict(Rates(per_image, seconds(lambda: linear(matrix, matrix)) / len(matrix) ** 3)))


def worker_seconds(task: EmbedTask | ScoreTask | FinetuneTask, rates: Rates, team_size: int) -> float:
    """Summed over the workers that share the task. It leaves out decoding, which large photos add."""
    if isinstance(task, EmbedTask):
        return len(task.images) * rates.seconds_per_image
    episodes, widths = task.episodes, task.features.backbone.widths
    support, query = episodes.support.shape[1], episodes.query.shape[1]
    if isinstance(task, ScoreTask):
        width = sum(widths) if task.strategy == "auto" else widths[0]
        fitting = {"auto": 6 * min(support, width) * width, "lr": 2 * LOGISTIC_STEPS * episodes.ways * width}
        multiplies = support * fitting.get(task.strategy, width) + query * episodes.ways * width
        return len(episodes) * multiplies * rates.seconds_per_multiply
    embedded_twice = max(0, 1 - task.chunk_size * team_size / task.step_images)
    trained = min(1, (task.settings.last_blocks or TYPICAL_BLOCKS) / TYPICAL_BLOCKS)
    step = task.step_images * trained * (TRAINING_PASSES + embedded_twice) + support * (1 - trained)
    return (task.settings.steps * step + support + query) * rates.seconds_per_image
