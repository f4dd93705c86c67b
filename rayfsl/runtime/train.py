"""Run the training loop on a team under Ray Train, and start a new team when one is lost."""

import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rayfsl.engine.training.run import TrainingRun
from rayfsl.engine.worker import Failure
from rayfsl.errors import RayfslError
from rayfsl.runtime.group import KEEP_FREED_MEMORY
from rayfsl.runtime.pool import MAX_ATTEMPTS
from rayfsl.runtime.resources import MAX_GROUP_SIZE, WorkerShape, choose_shape, live_nodes

POLL_SECONDS = 2
# `report` waits for the controller's next poll, which by default is 2 s away.
ENVIRONMENT = KEEP_FREED_MEMORY | {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2"}


class RayfslTraining:
    """Owns the trainer, so that ending this actor ends the run, and Ray Train leaves the driver's signals alone."""

    def fit(self, run: TrainingRun, workers: int, shape: WorkerShape, file: str | None) -> Failure | None:
        from rayfsl.runtime.torch_trainer import fit  # Ray Train takes seconds to import

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return fit(run, workers, shape, file, folder)


def train_on_ray(
    run: TrainingRun,
    device_type: str,
    most_workers: int,
    folder: Path | None,
    say: Callable[[str], None],
    show_progress: Callable[[], None],
) -> None:
    """`most_workers` bounds their default number. `folder` is that of an embedded session."""
    failures, epochs_done = 0, len(run.progress().epochs)
    while True:
        # On CPUs, threads share a step more cheaply than workers do, so each worker gets as many cores as it can use.
        available = choose_shape(device_type, 1 if device_type == "cpu" else None, 1).capacity(live_nodes())
        workers = run.config.workers or max(1, min(available, most_workers, MAX_GROUP_SIZE))
        shape = choose_shape(device_type, workers, 1)
        say(f"Ray Train: {workers} worker(s), each with {shape}.")
        failure = _attempt(run, workers, shape, str(folder / secrets.token_hex(8)) if folder else None, show_progress)
        progress = run.progress()
        if failure is None or progress.finished:
            return
        if not failure.may_retry:
            raise RayfslError(failure.message)
        failures = 1 if len(progress.epochs) > epochs_done else failures + 1
        epochs_done = len(progress.epochs)
        if failures == MAX_ATTEMPTS:
            if failure.details:
                say(failure.details)
            raise RayfslError(f"Training failed {MAX_ATTEMPTS} times in one epoch. ({failure.message})")
        say("A worker was lost. Starting a new team from the last checkpoint.")


def _attempt(
    run: TrainingRun, workers: int, shape: WorkerShape, file: str | None, show_progress: Callable[[], None]
) -> Failure | None:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor_class: Any = ray.remote(num_cpus=0, runtime_env={"env_vars": ENVIRONMENT})(RayfslTraining)
    actor = actor_class.options(scheduling_strategy=here).remote()
    try:
        call, is_done = actor.fit.remote(run, workers, shape, file), False
        while not is_done:
            is_done = bool(ray.wait([call], timeout=POLL_SECONDS)[0])
            show_progress()
        return ray.get(call)
    except RayError as error:
        return Failure(str(error).strip().splitlines()[-1], may_retry=True)
    finally:
        ray.kill(actor)
