"""The source's statistics, and each target's distance and difficulty."""

from dataclasses import asdict, dataclass

import numpy as np
import torch

from rayfsl.data.hashing import hash_texts
from rayfsl.engine.feature_task import FeatureTask
from rayfsl.engine.worker import Worker
from rayfsl.errors import RayfslError
from rayfsl.methods import domain, probe
from rayfsl.methods.moments import Moments, Spectrum
from rayfsl.methods.routing import Measures
from rayfsl.methods.strategies import SourceProfile
from rayfsl.store.artifacts import Artifact, read_artifact

BANK_SIZE = 20_000  # source features that fusion searches


@dataclass(frozen=True, eq=False)
class ProfileTask(FeatureTask):
    """Summarise the source in memory that does not grow with it."""

    folder = "profiles"

    def inputs(self) -> tuple[object, ...]:
        return (self.images.ids,)

    def compute(self, worker: Worker) -> Artifact:
        width = self.features.backbone.widths[0]
        banked = np.sort(hash_texts(self.images.paths.to_pylist()).argsort()[:BANK_SIZE])
        moments, bank = Moments(width, worker.device), np.empty((len(banked), width), np.float32)
        for rows, features in self.features.stream(worker, self.images):
            moments.add(features)
            kept = np.isin(rows, banked)
            bank[banked.searchsorted(rows[kept])] = features.cpu().numpy()[kept]
        spectrum = moments.spectrum()
        if spectrum.variances[0] <= 1e-10 * spectrum.mean.square().sum():
            raise RayfslError("All its images give the same features. A source needs many different images.")
        return Artifact({name: tensor.cpu().numpy() for name, tensor in vars(spectrum).items()} | {"bank": bank})

    def profile(self, worker: Worker) -> SourceProfile:
        def load() -> SourceProfile:
            arrays = (read_artifact(self.cache, self.path) or self.run(worker)).arrays
            tensors = {name: torch.from_numpy(array).to(worker.device) for name, array in arrays.items()}
            bank = tensors.pop("bank")
            return SourceProfile(Spectrum(**tensors), bank)

        return worker.keep("source", self.path, load)


@dataclass(frozen=True, eq=False)
class MeasureTask(FeatureTask):
    source: ProfileTask
    folder = "measures"

    def inputs(self) -> tuple[object, ...]:
        return self.images.ids, self.images.labels, self.source.path

    def compute(self, worker: Worker) -> Artifact:
        present, positions = np.unique(self.images.labels, return_inverse=True)
        if len(present) < 2 or len(present) == len(positions):
            raise RayfslError("Its difficulty needs two classes or more, and two images in one of them.")
        features, labels = self.features.table(worker, self.images), torch.from_numpy(positions).to(worker.device)
        moments = Moments(features.shape[1], worker.device).add(features)
        spectrum, source_covariance = moments.spectrum(), self.source.profile(worker).spectrum.covariance
        training = probe.training_accuracy(features, labels, spectrum)
        held_out = probe.held_out_accuracy(features, labels, spectrum)
        measures = Measures(
            domain_distance=domain.domain_distance(source_covariance, moments.covariance),
            scale_free_distance=domain.scale_free_distance(source_covariance, moments.covariance),
            training_accuracy=100 * training,
            difficulty=domain.difficulty(training, len(present)),
            held_out_accuracy=100 * held_out,
            held_out_difficulty=domain.difficulty(held_out, len(present)),
            measured_images=len(features),
            measured_classes=len(present),
            feature_width=features.shape[1],
        )
        return Artifact(note=asdict(measures))
