"""From cached features to accuracies: beside scikit-learn at 5 ways, beside easyfsl at 2,560, and memory at 15,000."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch
from common import RESNET, data_folder, embedded, race, show, use_an_actors_allocator
from easyfsl.methods import SimpleShot
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from rayfsl.config.methods import StrategySettings
from rayfsl.data.episodes import Cell, sample_episodes
from rayfsl.data.folders import read_class_folders
from rayfsl.engine.scoring import predict
from rayfsl.methods.strategies import build_strategy

RESNET_WIDTHS = (512, 64, 64, 128, 256, 512)


def ours(name, features, episodes, widths=()):
    strategy = build_strategy(name, StrategySettings(), None, widths)
    return episodes.accuracies(predict(strategy.head, strategy.map(features), episodes)).mean()


def scikit_learn(features, episodes, threads):
    with threadpool_limits(threads):
        table = normalize(features.numpy())
        predictions = [
            LogisticRegression().fit(table[support], episodes.support_labels).predict(table[query])
            for support, query in zip(episodes.support, episodes.query, strict=True)
        ]
    return episodes.accuracies(np.stack(predictions)).mean()


@torch.no_grad()
def easyfsl(features, episodes, batch):
    method = SimpleShot(feature_normalization=2)
    method.process_support_set(features[episodes.support[0]], torch.from_numpy(episodes.support_labels))
    predictions = [method(features[rows]).argmax(1) for rows in torch.from_numpy(episodes.query[0]).split(batch)]
    return episodes.accuracies(torch.cat(predictions).numpy()[None]).mean()


def compare(title, contenders, target, rounds):
    """The baseline is the fastest of the contenders after the first."""
    seconds, accuracies = race(contenders, rounds)
    best = min(list(contenders)[1:], key=seconds.get)
    details = ", ".join(f"{name} {seconds[name]:.3f} s ({accuracies[name]:.2f}%)" for name in ("rayfsl", best))
    show(title, seconds[best] / seconds["rayfsl"], at_least=target, details=details)


def five_ways(data):
    for dataset in ("dtd", "quickdraw"):
        table, images, widths = embedded(data / dataset, RESNET)
        features = table[:, : widths[0]].contiguous()
        for shots, target in ((1, 20), (5, 15), (20, 8)):
            episodes = sample_episodes(images.class_sizes, Cell(5, shots, 15), 600, seed=1)
            contenders = {"rayfsl": partial(ours, "lr", features, episodes)}
            for threads in {1, torch.get_num_threads()}:
                contenders[f"scikit-learn on {threads} thread(s)"] = partial(scikit_learn, features, episodes, threads)
            compare(f"lr, 600 episodes of {dataset}, {shots}-shot", contenders, target, rounds=3)


def many_ways(data):
    """Omniglot as it is and turned once, which has enough classes."""
    images = read_class_folders(str(data / "omniglot")).images.with_rotations()
    table, images, widths = embedded(images.take(np.flatnonzero(images.labels < 2600)), RESNET)
    features = table[:, : widths[0]].contiguous()
    for shots in (1, 5):
        episodes = sample_episodes(images.class_sizes, Cell(2560, shots, 15), 1, seed=1)
        contenders = {"rayfsl": partial(ours, "simpleshot", features, episodes)}
        for batch in (1024, 4096, 2560 * 15):
            contenders[f"easyfsl in batches of {batch}"] = partial(easyfsl, features, episodes, batch)
        compare(f"simpleshot, one 2,560-way {shots}-shot episode", contenders, 1.7, rounds=3)


def peak_gigabytes(name):
    """No shared dataset has 15,000 classes, so the features are random ones of ResNet-18's widths."""
    widths = RESNET_WIDTHS if name == "auto" else RESNET_WIDTHS[:1]
    strategy = build_strategy(name, StrategySettings(), None, widths)
    table = torch.empty(15_000 * 20, sum(widths))
    for shard in table.split(500):  # mapped a shard at a time, as a worker does
        shard.copy_(strategy.map(torch.rand(25, sum(widths)).repeat_interleave(20, 0) + torch.rand_like(shard)))
    episodes = sample_episodes(np.full(15_000, 20), Cell(15_000, 5, 15), 1, seed=1)
    seconds, _ = race({name: lambda: predict(strategy.head, table, episodes)}, 1)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, seconds[name]


if __name__ == "__main__":
    use_an_actors_allocator()
    data = data_folder(__doc__)
    for name in ("simpleshot", "auto"):  # first, since a child inherits its parent's peak
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak, seconds = fresh.submit(peak_gigabytes, name).result()
        show(f"{name}, 15,000-way 5-shot, peak of the process", peak, at_most=4, unit=" GB", details=f"{seconds:.1f} s")
    five_ways(data)
    many_ways(data)
