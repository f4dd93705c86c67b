"""One SHA step: beside the paper's scheme, with only the last blocks, its memory, and the cost of the hierarchy."""

import os
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import CPU, RESNET, VIT, data_folder, embedded, feature_cache, race, show, use_an_actors_allocator
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from rayfsl.config.methods import FinetuneSettings, LogisticSettings
from rayfsl.data.augment import augment, draw_augmentations
from rayfsl.data.decode import decode_all
from rayfsl.data.folders import read_class_folders
from rayfsl.engine.embedding import load_backbone
from rayfsl.engine.finetuner import Finetuner
from rayfsl.engine.team import Team, join_team
from rayfsl.methods import maps, products
from rayfsl.methods.hierarchy import first_neighbour_levels
from rayfsl.methods.hierarchy_losses import cpcc

WAYS = 64  # at one shot, a step's 128 images fit the default chunk


def support(data, backbone_name, ways, image_size=112):
    """A backbone, and one image from each of `ways` classes of Omniglot and its rotations."""
    features = feature_cache(backbone_name, image_size)
    images = read_class_folders(str(data / "omniglot")).images.with_rotations()
    rows = np.cumsum(images.class_sizes)[:ways] - 1
    pixels = torch.from_numpy(decode_all(images.take(rows), features.backbone.preprocessing, 1).pixels)
    return load_backbone(features.store, features.backbone, CPU, frozen=False), pixels


def our_step(backbone, pixels, team, **settings):
    tuner = Finetuner(
        backbone,
        backbone.widths()[0],
        pixels[team.share(len(pixels))],
        torch.arange(len(pixels)),
        loss="sha-cpcc",
        settings=FinetuneSettings(**settings),
        seed=0,
        team=team,
        chunk_size=128,
        logistic=LogisticSettings(),
    )
    numbers = iter(range(10**6))
    return lambda: tuner.step(next(numbers))


def replicated_step(backbone, pixels, team):
    """Algorithm 2: every worker embeds the whole support and its share of the queries. Same network, same kernels."""
    model = backbone
    if torch.distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(backbone, gradient_as_bucket_view=True)
    optimiser = torch.optim.SGD(model.parameters(), 1e-6, 0.9, fused=True)
    share, labels = team.share(len(pixels)), torch.arange(len(pixels))

    def step():
        clean = backbone.normalise(pixels)
        queries = augment(clean[share], draw_augmentations(len(pixels), 1)[share])
        prototypes, queries = maps.z_score(model(torch.cat([clean, queries]))).split([len(clean), len(queries)])
        loss = functional.cross_entropy(10 * maps.unit_length(queries) @ maps.unit_length(prototypes).T, labels[share])
        optimiser.zero_grad()
        (loss - cpcc(prototypes, first_neighbour_levels(prototypes))).backward()
        optimiser.step()

    return step


def member(rank, data, folder):
    torch.set_num_threads(max(1, os.cpu_count() // 2))
    team = join_team(torch.distributed.FileStore(f"{folder}/store", 2), rank, 2, CPU)
    for name in (VIT, RESNET):
        steps = {"rayfsl": our_step, "replicated": replicated_step}
        seconds, _ = race({key: make(*support(data, name, WAYS), team) for key, make in steps.items()}, 5)
        if rank == 0:
            title = f"{name}, {WAYS}-way step on two workers"
            show(title, seconds["replicated"] / seconds["rayfsl"], at_least=1.4, details=rounded(seconds))
    torch.distributed.destroy_process_group()


class Alone(Team):
    """One member of a larger team, with random features for the others' shares. It does that member's arithmetic."""

    def sum_(self, tensor):
        return tensor

    def gather(self, part, count):
        whole = torch.randn(count, *part.shape[1:])
        whole[self.share(count)] = part
        return whole


def operations(data):
    products.ONEDNN = False  # the counter knows torch's own products only
    counts = {}
    for key, make in {"rayfsl": our_step, "replicated": replicated_step}.items():
        step = make(*support(data, VIT, WAYS), Alone(0, 8))
        with FlopCounterMode(display=False) as counter:
            step()
        counts[key] = counter.get_total_flops() / 1e9
    products.ONEDNN = True
    title = "fewer operations per worker at 8 workers"
    show(title, counts["replicated"] / counts["rayfsl"], at_least=3, details=f"GFLOP: {rounded(counts)}")


def last_blocks(data):
    steps = {"all": None, "last two": 2}
    seconds, _ = race({key: our_step(*support(data, VIT, WAYS), Team(), last_blocks=k) for key, k in steps.items()}, 4)
    title = "ViT-S, last two blocks against all, fresh augmentation"
    show(title, seconds["all"] / seconds["last two"], at_least=2.7, details=rounded(seconds))


@contextmanager
def saved_for_backward(backbone):
    """Yields a list whose last entry is the most bytes that the backbone's graphs held at once."""
    held, peak, inside = {}, [0], [False]

    class Saved:
        def __init__(self, tensor):
            self.tensor = tensor.detach()
            if inside[0]:
                held[id(self)] = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
                peak[0] = max(peak[0], sum(dict(held.values()).values()))

        def __del__(self):
            held.pop(id(self), None)

    backbone.register_forward_pre_hook(lambda *_: inside.__setitem__(0, True))
    backbone.register_forward_hook(lambda *_: inside.__setitem__(0, False))
    with torch.autograd.graph.saved_tensors_hooks(Saved, lambda saved: saved.tensor):
        yield peak


def memory(data):
    peaks = {}
    for ways in (160, 640, 2560):
        backbone, pixels = support(data, RESNET, ways, image_size=64)
        step = our_step(backbone, pixels, Team())
        with saved_for_backward(backbone) as peak:
            step()
        peaks[ways] = peak[0] / 1e6
    title = "ResNet-18 at 64 px, backbone memory at 2,560 ways against 160"
    show(title, peaks[2560] / peaks[160], at_most=1.05, details=f"MB by ways: {rounded(peaks)}")


def hierarchy(data):
    images = read_class_folders(str(data / "omniglot")).images.with_rotations()
    table, _, widths = embedded(images.take(np.cumsum(images.class_sizes)[:2560] - 1), VIT)
    prototypes = maps.z_score(table[:, : widths[0]]).requires_grad_()
    plain, square = prototypes.detach(), torch.randn(2560, 2560)

    def three_products(product):
        """The cosines, and the two products of their gradient."""
        return product(plain, plain), product(square, plain.T), product(square.T, plain.T)

    contenders = {
        "rayfsl": lambda: cpcc(prototypes, first_neighbour_levels(prototypes)).backward(),
        "torch": partial(three_products, functional.linear),
        "oneDNN": partial(three_products, products.linear),
    }
    seconds, _ = race(contenders, 10)
    ratio = seconds["rayfsl"] / min(seconds["torch"], seconds["oneDNN"])
    show("hierarchy and CPCC at 2,560 ways, in the time of three products", ratio, at_most=3, details=rounded(seconds))


def rounded(figures):
    return ", ".join(f"{name} {figure:.4g}" for name, figure in figures.items())


if __name__ == "__main__":
    use_an_actors_allocator()
    data = data_folder(__doc__)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(member, (data, Path(folder)), 2)
    for benchmark in (operations, last_blocks, memory, hierarchy):
        benchmark(data)
