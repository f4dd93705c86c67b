"""Ray Train on two workers, with checkpoints in S3, and what happens when its processes are killed."""

import json
import os
import signal

import pytest
import torch
from support import actors, alive, descendants, finished, is_loopback, started, wait_until, weights_of

from rayfsl.store import open_store

pytestmark = pytest.mark.ray
EPOCHS = 12


@pytest.fixture
def settings(drawn_data):
    method = {"method": "deepbdc", "bdc_width": 8, "distillation_rounds": 1, "epochs": EPOCHS, "batch_size": 16}
    return method | {"data": drawn_data / "letters", "image_size": 32, "workers": 2, "device": "cpu"}


def epochs_done(out):
    store = open_store(str(out))
    files = [entry.path for entry in store.walk("runs") if entry.path.endswith("progress.json")]
    return len(json.loads(store.read(files[0]))["epochs"]) if files else 0


def test_killing_a_worker_and_then_the_driver_in_distillation_changes_no_weight(settings, tmp_path, s3_prefix):
    with started("pretrain", tmp_path, **settings, out=tmp_path / "whole") as process:
        assert "Ray Train: 2 worker(s)" in finished(process)

    with started("pretrain", tmp_path, **settings, out=s3_prefix) as process:
        wait_until(lambda: epochs_done(s3_prefix) >= 2, process)
        actors(process, "RayTrainWorker")[-1].kill()
        wait_until(lambda: epochs_done(s3_prefix) > EPOCHS + 1, process)
        workers = actors(process, "RayTrainWorker")
        process.kill()
        wait_until(lambda: not alive(workers))
    assert "A worker was lost" in process.log.read_text() and len(workers) == 2
    done = epochs_done(s3_prefix)
    assert EPOCHS < done < 2 * EPOCHS

    with started("pretrain", tmp_path, **settings, out=s3_prefix) as process:
        assert f"Resuming after {done} finished" in finished(process)
    torch.testing.assert_close(weights_of(s3_prefix), weights_of(tmp_path / "whole"))
    with started("pretrain", tmp_path, **settings, out=s3_prefix) as process:
        assert "Ray Train" not in finished(process)


def test_meta_training_stays_on_loopback_and_ctrl_c_ends_it(drawn_data, tmp_path):
    settings = {"data": drawn_data / "letters", "image_size": 16, "shots": 2, "queries": 3, "episodes": 5}
    with started(
        "metatrain", tmp_path, **settings, workers=2, epochs=10_000, patience=0, out=tmp_path / "out"
    ) as process:
        wait_until(lambda: "validation" in process.log.read_text().partition("Epoch 1/")[2], process)
        children = descendants(process)
        sockets = [each for child in alive(children) for each in child.net_connections("inet")]
        assert sockets and all(is_loopback(end) for each in sockets for end in (each.laddr, each.raddr) if end)
        os.killpg(process.pid, signal.SIGINT)
        log = finished(process, 130)
        wait_until(lambda: not alive(children), seconds=5)
    assert "Interrupted" in log and "Traceback" not in log


def test_a_nan_loss_is_not_tried_again(settings, tmp_path):
    with started("pretrain", tmp_path, **settings, learning_rate=1e9, out=tmp_path / "out") as process:
        log = finished(process, 1)
    assert "Training diverged" in log and "Traceback" not in log and log.count("Ray Train:") == 1
