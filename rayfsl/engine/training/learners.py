"""Which images a step takes and how it gets their gradient: batches under DDP, or episodes sharded over the team."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from rayfsl.config.training import MetatrainConfig, PretrainConfig
from rayfsl.data.episodes import Cell, sample_episodes
from rayfsl.data.hashing import mix
from rayfsl.data.index import ImageIndex
from rayfsl.engine.sharded_gradient import ShardedGradient
from rayfsl.engine.team import Team
from rayfsl.engine.training.batch_norm import TeamBatchNorm
from rayfsl.engine.training.model import Model
from rayfsl.methods.criteria import classification_loss
from rayfsl.methods.scoring import predict_episodes

Inputs = Callable[[slice], Tensor]  # rows of this member's share of a step -> their augmented, normalised images


class Learner(ABC):
    is_live = True  # whether BatchNorm takes the step's statistics, and dropout is on

    def __init__(self, model: Model, images: ImageIndex, team: Team) -> None:
        self.model, self.images, self.team = model, images, team

    @abstractmethod
    def steps(self, seed: int) -> np.ndarray:
        """An epoch's rows of the index, [steps, images in a step], whatever the team's size."""

    @abstractmethod
    def backward(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        """Set the gradients for a step. Returns this member's part of its mean loss and of its accuracy."""

    def start_epoch(self) -> Model:
        """A trained network keeps its BatchNorm statistics, which a few classes would only make worse."""
        self.model.train(self.is_live)
        self.model.backbone.network.train(self.is_live and bool(self.model.config.from_scratch))
        return self.model

    def _statistics(self) -> AbstractContextManager[object]:
        return TeamBatchNorm(self.team) if self.team.size > 1 and self.is_live else nullcontext()


class BatchLearner(Learner):
    def __init__(
        self, model: Model, images: ImageIndex, team: Team, config: PretrainConfig, teacher: Model | None
    ) -> None:
        super().__init__(model, images, team)
        assert config.batch_size
        self.batch_size, self.teacher = min(config.batch_size, len(images)), teacher
        self.parallel: nn.Module = model
        if team.size > 1:
            self.parallel = nn.parallel.DistributedDataParallel(
                model,
                broadcast_buffers=False,  # the members' statistics are already the same
                gradient_as_bucket_view=True,
                find_unused_parameters=model.backbone.spec.own_head is not None,  # such as a timm model's last norm
            )

    def steps(self, seed: int) -> np.ndarray:
        order = mix(seed, np.arange(len(self.images))).argsort()
        return order[: len(order) // self.batch_size * self.batch_size].reshape(-1, self.batch_size)

    def backward(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        images = inputs(slice(None))
        labels = torch.from_numpy(self.images.labels[rows[self.team.share(len(rows))]]).to(images.device, torch.long)
        with torch.no_grad():
            teacher_logits = self.teacher(images) if self.teacher else None
        self.model.zero_grad()
        with self._statistics():
            logits = self.parallel(images)
        loss = classification_loss(logits, labels, teacher_logits) / len(rows)
        (loss * self.team.size).backward()  # DDP averages over the members
        return torch.stack([loss.detach(), (logits.argmax(1) == labels).sum() / len(rows)])


class EpisodeLearner(Learner):
    def __init__(self, model: Model, images: ImageIndex, team: Team, config: MetatrainConfig) -> None:
        super().__init__(model, images, team)
        assert config.ways
        self.cell, self.episodes = Cell(config.ways, config.shots, config.queries), config.episodes
        # Untrained BatchNorm needs live statistics, and those tie a step's images together: it cannot be chunked.
        self.is_live = bool(config.from_scratch) and any(isinstance(each, _BatchNorm) for each in model.modules())
        self.gradient = ShardedGradient(model.backbone.parameters(), team, None if self.is_live else config.chunk_size)
        frn, backbone = model.backbone.spec.frn, model.backbone
        self.width = frn.channels * backbone.map_shape()[1] if frn else backbone.widths()[0]

    def steps(self, seed: int) -> np.ndarray:
        episodes = sample_episodes(self.images.class_sizes, self.cell, self.episodes, seed, self.images.groups)
        return np.concatenate([episodes.support, episodes.query], axis=1)

    def backward(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        criterion, (ways, shots, queries) = self.model.criterion, self.cell
        classes = torch.arange(ways, device=self.model.backbone.mean.device)
        support_labels, labels = classes.repeat_interleave(shots), classes.repeat_interleave(queries)
        sizes, accuracy = [len(support_labels), len(labels)], []

        def encode(chunk: slice) -> Tensor:
            images = inputs(chunk)
            with self._statistics():
                return self.model.features(images)[:, None]

        def loss(features: Tensor) -> Tensor:
            with torch.no_grad():
                support, query = torch.arange(len(rows), device=features.device)[None].split(sizes, 1)
                predictions = predict_episodes(criterion.head(), features[:, 0], support, support_labels[None], query)
                accuracy.append((predictions == labels).float().mean())
            support, query = features[:, 0].split(sizes)
            return criterion(support, support_labels, query, labels, ways)

        criterion.zero_grad()
        value = self.gradient.backward(encode, loss, (len(rows), 1, self.width))
        return torch.stack([accuracy[0].new_tensor(value), accuracy[0]]) / self.team.size
