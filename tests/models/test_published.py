"""Conv-4 and ResNet-12, and files in the layouts that RFS, DeepBDC, FRN and P>M>F save."""

import argparse
import io

import pytest
import timm
import torch
from torch.nn import functional

from rayfsl.errors import RayfslError
from rayfsl.models import networks
from rayfsl.models.checkpoints import load_checkpoint, load_pretrained, save_checkpoint


def trunk():
    """ResNet-12's published keys, with random values."""
    state, widths = {}, [3, 64, 160, 320, 640]
    for stage in range(1, 5):
        inputs, outputs = widths[stage - 1 : stage + 1]
        shapes = {"conv1": (inputs, 3), "conv2": (outputs, 3), "conv3": (outputs, 3), "downsample.0": (inputs, 1)}
        for name, (width, side) in shapes.items():
            state[f"layer{stage}.0.{name}.weight"] = torch.randn(outputs, width, side, side) / (side * width**0.5)
        for name in ("bn1", "bn2", "bn3", "downsample.1"):
            state |= norm(f"layer{stage}.0.{name}", outputs)
    return state


def norm(prefix, width):
    values = {"weight": torch.randn(width), "bias": torch.randn(width) / 5, "running_mean": torch.randn(width) / 5}
    return {f"{prefix}.{name}": each for name, each in (values | {"running_var": torch.rand(width) + 0.5}).items()}


def normalised(maps, state, prefix):
    return functional.batch_norm(
        maps, *(state[f"{prefix}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
    )


def direct_map(state, maps, pools):
    for stage in range(1, 5):
        name, main = f"layer{stage}.0", maps
        for number in (1, 2, 3):
            main = functional.conv2d(main, state[f"{name}.conv{number}.weight"], padding=1)
            main = normalised(main, state, f"{name}.bn{number}")
            main = functional.leaky_relu(main, 0.1) if number < 3 else main
        shortcut = functional.conv2d(maps, state[f"{name}.downsample.0.weight"])
        maps = functional.leaky_relu(main + normalised(shortcut, state, f"{name}.downsample.1"), 0.1)
        maps = functional.max_pool2d(maps, 2) if stage <= pools else maps
    return maps


def load(saved, *arguments):
    """Through our own format too, which must lose nothing."""
    torch.save(saved, content := io.BytesIO())
    return load_checkpoint(save_checkpoint(load_checkpoint(content.getvalue(), "w", *arguments)), "w")


def prefixed(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


def close(ours, expected):
    assert ours.shape == expected.shape and (ours - expected).norm() <= 1e-4 * expected.norm()


@pytest.fixture
def images():
    return torch.randn(2, 3, 32, 32)


def test_the_networks_have_the_published_sizes():
    def size(network):
        return sum(parameter.numel() for parameter in network.parameters())

    assert (size(networks.resnet12("rfs")), size(networks.conv4("baseline"))) == (12_424_320, 113_088)
    image = torch.zeros(2, 3, 84, 84)
    assert [networks.conv4(each)(image).shape[1] for each in ("baseline", "rfs")] == [1600, 64]
    assert [networks.resnet12(each).forward_features(image).shape[-1] for each in ("rfs", "deepbdc")] == [5, 10]
    with pytest.raises(RayfslError, match="rayfsl pretrain"):
        load_pretrained("resnet12", None)


def test_drop_block_zeroes_squares_at_its_rate_and_keeps_the_mean():
    dropped = networks.drop_blocks(torch.ones(64, 200, 10, 10), torch.tensor(0.1))
    zeros = (dropped == 0).sum((2, 3))
    assert zeros[zeros > 0].min() == 25 and zeros.float().mean() == pytest.approx(10, abs=1)
    assert dropped.mean() == pytest.approx(1, abs=1e-3)


def test_rfs(images):
    state = trunk()
    model = prefixed("module.", state | {"classifier.weight": torch.ones(64, 640), "classifier.bias": torch.ones(64)})
    backbone = load({"model": model, "opt": argparse.Namespace(dataset="miniImageNet")})
    close(backbone(images), direct_map(state, images, pools=4).mean((2, 3)))
    assert (backbone.spec.preprocessing.size, backbone.spec.preprocessing.crop_share) == (84, 1)
    resized = load({"model": model, "opt": argparse.Namespace(dataset="miniImageNet")}, "resnet12", 32).spec
    assert (resized.architecture, resized.preprocessing.mean) == ("resnet12.rfs", backbone.spec.preprocessing.mean)


def test_deepbdc_with_and_without_its_pooling(images):
    state = trunk()
    saved = prefixed("feature.", state) | {"classifier.weight": torch.ones(64, 8256)}
    last = direct_map(state, images, pools=3)
    close(load({"state": saved, "epoch": 3})(images), last.mean((2, 3)))
    saved |= {
        "dcov.temperature": torch.tensor([[-4.0]]),
        "dcov.conv_dr_block.0.weight": torch.randn(128, 640, 1, 1) / 25,
    }
    saved |= norm("dcov.conv_dr_block.1", 128)
    reduced = functional.conv2d(last, saved["dcov.conv_dr_block.0.weight"])
    rows = normalised(reduced, saved, "dcov.conv_dr_block.1").relu().flatten(2).double()
    distances = (torch.cdist(rows, rows).square() * torch.tensor(-4.0).exp() + 1e-5).sqrt()
    centred = distances - distances.mean(1, True) - distances.mean(2, True) + distances.mean((1, 2), True)
    close(load({"state": saved, "epoch": 3})(images), centred[:, torch.ones(128, 128).triu().bool()])


def test_frn(images):
    state = trunk()
    extras = {"scale": torch.tensor([2.0]), "r": torch.tensor([0.5, -0.25]), "cat_mat": torch.ones(64, 25, 640)}
    backbone = load(prefixed("feature_extractor.", state) | extras)
    close(backbone.own_features(images), direct_map(state, images, pools=4).flatten(2).mT.flatten(1) / 640**0.5)
    assert (backbone.spec.frn.alpha, backbone.spec.frn.beta, backbone.spec.frn.logit_scale) == (0.5, -0.25, 2)


def test_pmf():
    network, images = timm.create_model("vit_tiny_patch16_224", num_classes=0).eval(), torch.randn(1, 3, 224, 224)
    model = prefixed("backbone.", network.state_dict()) | {"scale_cls": torch.ones(1), "bias": torch.ones(1)}
    saved = {"model": model, "optimizer": {"state": {}}, "args": argparse.Namespace(dataset="mini_imagenet")}
    close(load(saved)(images), network(images))
    assert load(saved).spec.preprocessing.framing == "whole" and load(saved, None, 64).widths()[0] == 192


@pytest.mark.parametrize("layout", ["rfs", "deepbdc", "frn"])
def test_a_mismatch_names_the_keys(layout):
    state = trunk()
    state["layer5.weight"] = state.pop("layer2.0.conv1.weight")
    state["layer3.0.bn1.bias"] = torch.ones(7)
    saved = {
        "rfs": {"model": state},
        "deepbdc": {"state": prefixed("feature.", state)},
        "frn": prefixed("feature_extractor.", state) | {"scale": torch.ones(1), "r": torch.ones(2)},
    }
    with pytest.raises(RayfslError, match=r"missing \(layer2.0.conv1.weight.*\(layer5.weight.*\(layer3.0.bn1.bias"):
        load(saved[layout])


def test_a_bare_trunk_needs_its_variant(images):
    state = trunk()
    with pytest.raises(RayfslError, match="--architecture"):
        load(state)
    close(load(state, "resnet12.frn")(images), direct_map(state, images, pools=4).mean((2, 3)))
