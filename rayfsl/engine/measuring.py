"""The source's statistics, and each target's distance and difficulty."""

from dataclasses import asdict, dataclass

import numpy as np
import torch

from rayfsl.data.hashing import hash_texts
from rayfsl.engine.feature_task import FeatureTask
from rayfsl.engine.worker import Worker
from rayfsl.errors import RayfslError
from rayfsl.methods import domain, probe
from rayfsl.methods.maps import unit_length
from rayfsl.methods.moments import WIDE, Moments
from rayfsl.methods.profile import SourceProfile
from rayfsl.methods.routing import Measures
from rayfsl.models.backbone import narrow
from rayfsl.store.artifacts import Artifact, read_artifact, write_artifact

BANK_SIZE = 20_000  # source features that fusion searches; fewer of wide ones
MAX_WIDTH = 16_384  # whose covariance takes 1 GB


@dataclass(frozen=True, eq=False)
class ProfileTask(FeatureTask):
    """Summarise the source in memory that does not grow with it. The summary stays in the cache, beside the result."""

    of_positions: bool = False  # of FRN's maps, in place of the final features
    folder = "profiles"

    def inputs(self) -> tuple[object, ...]:
        return self.images.ids, self.of_positions, self.block_widths

    @property
    def block_widths(self) -> tuple[int, ...]:
        """Of the blocks that `auto` gets statistics of. A second spectrum of wide features would take minutes."""
        widths = self.features.backbone.widths
        return () if self.of_positions or widths[0] > WIDE else widths

    def compute(self, worker: Worker) -> Artifact:
        self._summarise(worker)
        return Artifact()

    def profile(self, worker: Worker) -> SourceProfile:
        def load() -> SourceProfile:
            arrays = (read_artifact(self.cache, f"{self.path}.summary") or self._summarise(worker)).arrays
            return SourceProfile.from_arrays(arrays, worker.device)

        return worker.keep("source", self.path, load)

    def _summarise(self, worker: Worker) -> Artifact:
        backbone = self.features.backbone
        width = backbone.frn.channels if backbone.frn and self.of_positions else backbone.widths[0]
        if width > MAX_WIDTH:
            raise RayfslError(
                f"The backbone's features have {width:,} dimensions, and a covariance may have {MAX_WIDTH:,}. "
                "Leave out --source, or use a narrower backbone."
            )
        bank_size = 0 if self.of_positions else BANK_SIZE * WIDE // max(width, WIDE)
        banked = np.sort(hash_texts(self.images.paths.to_pylist()).argsort()[:bank_size])
        moments, bank = Moments(width, worker.device), np.empty((len(banked), width), np.float32)
        blocks = [Moments(each, worker.device) for each in self.block_widths]
        parts = ["map"] if self.of_positions else ["final", "taps"] if blocks else ["final"]
        for rows, features in self.features.stream(worker, self.images, parts):
            if blocks:
                columns = features.split(list(self.block_widths), 1)
                for block, column in zip(blocks, columns, strict=True):
                    block.add(unit_length(column))
                features = columns[0]
            moments.add(features.reshape(-1, width))
            if (kept := np.isin(rows, banked)).any():
                bank[banked.searchsorted(rows[kept])] = features.cpu().numpy()[kept]
        spectrum = moments.spectrum()
        if spectrum.variances[0] <= 1e-10 * spectrum.mean.square().sum():
            raise RayfslError("All its images give the same features. A source needs many different images.")
        profile = SourceProfile(spectrum, torch.from_numpy(bank), tuple(block.spectrum() for block in blocks))
        summary = Artifact(profile.arrays())
        write_artifact(self.cache, f"{self.path}.summary", summary)
        return summary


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
        source_covariance, covariance = self.source.profile(worker).spectrum.covariance, moments.covariance
        if features.shape[1] > WIDE:  # the probe needs a spectrum, whose cost is the cube of the width
            features = narrow(features, WIDE)
            moments = Moments(WIDE, worker.device).add(features)
        spectrum = moments.spectrum()
        training = probe.training_accuracy(features, labels, spectrum)
        held_out = probe.held_out_accuracy(features, labels, spectrum)
        measures = Measures(
            domain_distance=domain.domain_distance(source_covariance, covariance),
            scale_free_distance=domain.scale_free_distance(source_covariance, covariance),
            training_accuracy=100 * training,
            difficulty=domain.difficulty(training, len(present)),
            held_out_accuracy=100 * held_out,
            held_out_difficulty=domain.difficulty(held_out, len(present)),
            measured_images=len(features),
            measured_classes=len(present),
            feature_width=features.shape[1],
        )
        return Artifact(note=asdict(measures))
