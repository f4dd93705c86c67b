"""One shard of a prediction that is spread over workers."""

from dataclasses import dataclass

from rayfsl.data.index import ImageIndex
from rayfsl.engine.model import Model
from rayfsl.engine.worker import Task, Worker
from rayfsl.errors import RayfslError
from rayfsl.store.artifacts import Artifact


@dataclass(frozen=True, eq=False)
class PredictTask(Task):
    model: str  # its location
    fingerprint: str  # of the model that the driver read there
    images: ImageIndex
    first: int  # the row of the whole that the shard starts at
    top_k: int

    def run(self, worker: Worker) -> Artifact:
        found = worker.keep("model", self.fingerprint, lambda: self._load(worker)).predict(
            self.images, worker, self.top_k
        )
        return Artifact(found.arrays(), {str(self.first + row): reason for row, reason in found.unreadable.items()})

    def _load(self, worker: Worker) -> Model:
        advice = "Every worker must see the same model: use S3 or a shared mount."
        try:
            model = Model.load(self.model, worker.device)
        except RayfslError as error:
            raise RayfslError(f"{error} {advice}") from error
        if model.fingerprint != self.fingerprint:
            raise RayfslError(f"A worker finds another model at {self.model}. {advice}")
        return model
