"""Images per second of `rayfsl pretrain`, beside a plain PyTorch loop with a torchvision DataLoader."""

import itertools
import os
import tempfile
import time
from pathlib import Path

import torch
from common import data_folder, show, use_an_actors_allocator
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import rayfsl
from rayfsl.engine.embedding import has_bfloat16
from rayfsl.models import networks

# Family, its variant, image size, classes of the source to train on, and the target.
CASES = [("conv4", "baseline", 48, 32, 1.3), ("resnet12", "deepbdc", 32, 6, 1)]
BATCH_SIZE = 64


def plain_loop(folder, network, size, loaders, tuned):
    """`tuned` adds what a careful user would: bfloat16 and channels last."""
    augment = [v2.RandomResizedCrop(size), v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4, 0.4)]
    to_tensor = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.45] * 3, [0.27] * 3)]
    images = ImageFolder(folder, v2.Compose(augment + to_tensor))
    loader = torch.utils.data.DataLoader(images, BATCH_SIZE, shuffle=True, num_workers=loaders, drop_last=True)
    layout = torch.channels_last if tuned else torch.contiguous_format
    width = network(torch.zeros(2, 3, size, size)).shape[1]
    model = torch.nn.Sequential(network, torch.nn.Linear(width, len(images.classes))).to(memory_format=layout)
    optimiser = torch.optim.SGD(model.parameters(), 0.05, 0.9, weight_decay=1e-4, nesterov=True)
    ends = []
    for batch, labels in itertools.islice(loader, 40):
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned and has_bfloat16(batch.device)):
            loss = torch.nn.functional.cross_entropy(model(batch.to(memory_format=layout)), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        ends.append(time.perf_counter())
    return BATCH_SIZE * (len(ends) - 3) / (ends[-1] - ends[2])  # without the warm-up


def ours(folder, backbone, size, **settings):
    """The second epoch, on Ray Train."""
    with tempfile.TemporaryDirectory() as out:
        trained = rayfsl.pretrain(folder, backbone=backbone, image_size=size, epochs=2, out=out, quiet=True, **settings)
    return trained.epochs[-1].images_per_second


if __name__ == "__main__":
    use_an_actors_allocator()
    classes = sorted((data_folder(__doc__) / "mini_imagenet_base").iterdir())
    for family, variant, size, count, target in CASES:
        with tempfile.TemporaryDirectory() as folder:
            for each in classes[:count]:
                Path(folder, each.name).symlink_to(each)
            build, plain, rates = getattr(networks, family), {}, {}
            for precision, tuned in (("float32", False), ("auto", True)):
                loaders = (0, os.cpu_count())
                plain[precision] = max(plain_loop(folder, build(variant), size, each, tuned) for each in loaders)
                rates[precision] = ours(folder, family, size, precision=precision)
            show(f"{family} at {size} px, against the plain loop", rates["auto"] / plain["float32"], at_least=target)
            for precision, title in (("float32", "in float32"), ("auto", "with bfloat16 and channels last")):
                details = f"images/s: rayfsl {rates[precision]:.0f}, plain {plain[precision]:.0f}"
                show(f"  both {title}", rates[precision] / plain[precision], details=details)
            if family == "conv4":  # ResNet-12's time goes to convolutions, which compiling leaves as they are
                show("  compiled, against not", ours(folder, family, size, compile=True) / rates["auto"])
