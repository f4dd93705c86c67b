"""The metrics, the maps and the routing, against the DCS paper and float64 NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from support import clustered

from rayfsl.config.methods import RoutingSettings
from rayfsl.methods import domain, maps, probe
from rayfsl.methods.moments import Moments
from rayfsl.methods.routing import Measures, route_targets

# Table 1 of the paper: classes, accuracy, domain distance, difficulty.
TABLE_1 = {
    "miniIN-N": (20, 0.872, 0.5613, 0.0457),
    "miniIN-V": (16, 0.893, 0.6059, 0.0408),
    "MSCOCO": (77, 0.391, 0.6901, 0.2161),
    "Textures": (47, 0.749, 0.7929, 0.0750),
    "Fungi": (1394, 0.144, 0.8636, 0.2676),
    "CUB": (200, 0.484, 0.8755, 0.1369),
    "VGG Flower": (102, 0.905, 0.8799, 0.0215),
    "Crop Disease": (38, 0.934, 0.9577, 0.0187),
    "Traffic Signs": (43, 0.866, 0.9593, 0.0382),
    "EuroSAT": (10, 0.932, 0.9633, 0.0305),
    "Aircraft": (100, 0.612, 0.9676, 0.1066),
    "Omniglot": (964, 0.685, 0.9735, 0.0550),
    "ISIC": (7, 0.787, 0.9810, 0.1230),
    "QuickDraw": (345, 0.350, 0.9878, 0.1796),
    "ChestX": (7, 0.301, 0.9937, 0.6170),
}


def measures(distance=0, difficulty=0, scale_free=0, held_out=0, images=10_000):
    return Measures(distance, scale_free, 0, difficulty, 0, held_out, images, 10, 640)


@pytest.mark.parametrize("name", TABLE_1)
def test_difficulty_gives_table_1(name):
    classes, accuracy, _, printed = TABLE_1[name]
    assert domain.difficulty(accuracy, classes) == pytest.approx(printed, abs=1e-4)


def test_difficulty_runs_from_zero_to_one():
    assert [domain.difficulty(accuracy, 4) for accuracy in (1, 0.5, 0.25, 0)] == [0, 0.5, 1, 1]


def test_midpoint_rule_gives_the_papers_thresholds_and_regions():
    targets = {name: measures(distance, difficulty) for name, (_, _, distance, difficulty) in TABLE_1.items()}
    thresholds, routes = route_targets(targets, RoutingSettings(rule="midpoint"))
    assert (thresholds.distance, thresholds.difficulty) == pytest.approx((0.7775, 0.3179), abs=6e-5)
    expected = dict.fromkeys(TABLE_1, "far-easy") | dict.fromkeys(["miniIN-N", "miniIN-V", "MSCOCO"], "near")
    assert {name: route.region for name, route in routes.items()} == expected | {"ChestX": "far-hard"}


def test_midpoint_rule_routes_a_small_target_on_its_held_out_difficulty():
    targets = {
        "near": measures(0),
        "large": measures(1, 0.1, held_out=0.9),
        "small": measures(1, held_out=0.8, images=99),
    }
    _, routes = route_targets(targets, RoutingSettings(rule="midpoint"))
    assert (routes["large"].region, routes["small"].region) == ("far-easy", "far-hard")


def test_fixed_rule_uses_scale_free_measures_and_stands_in_for_a_midpoint_of_two():
    targets = {"a": measures(70, scale_free=0.3, held_out=0.9), "b": measures(0.1, scale_free=0.7, held_out=0.6)}
    thresholds, routes = route_targets(targets, RoutingSettings(rule="midpoint"))
    assert (thresholds.rule, routes["a"].region, routes["b"].region) == ("fixed", "near", "far-hard")


@given(st.lists(st.integers(0, 60), max_size=6), st.sampled_from([0, 1000]))
def test_moments_do_not_depend_on_the_shards(cuts, offset):
    rows = (np.random.default_rng(0).normal(size=(60, 7)) + offset).astype(np.float32)
    moments = Moments(7)
    for shard in np.split(rows, sorted(cuts)):
        moments.add(torch.from_numpy(shard))
    np.testing.assert_allclose(moments.covariance, np.cov(rows.astype(np.float64).T), atol=1e-10)


@pytest.fixture
def domains():
    random = np.random.default_rng(0)
    return [(random.normal(size=(400, 80)) @ random.normal(size=(80, 80)) + 3).astype(np.float32) for _ in range(2)]


def test_distances_match_numpy(domains):
    source, target = (np.cov(each.astype(np.float64).T) for each in domains)
    ours = [Moments(80).add(torch.from_numpy(each)).covariance for each in domains]
    assert domain.domain_distance(*ours) == pytest.approx(np.linalg.norm(source - target) / 80**0.5, rel=1e-9)
    expected = 1 - (source * target).sum() / np.linalg.norm(source) / np.linalg.norm(target)
    assert domain.scale_free_distance(*ours) == pytest.approx(expected, rel=1e-9)
    assert domain.scale_free_distance(1e-6 * ours[0], 1e3 * ours[1]) == pytest.approx(expected, rel=1e-9)


def test_maps_match_the_papers_svd(domains):
    source, target = (each.astype(np.float64) for each in domains)
    directions, deviations, _ = np.linalg.svd((source - source.mean(0)).T / np.sqrt(len(source) - 1))
    projected = (target - source.mean(0)) @ directions
    spectrum = Moments(80).add(torch.from_numpy(domains[0])).spectrum()
    floored = np.sqrt(deviations**2 + 0.01 * np.mean(deviations**2))
    for ours, expected in [
        (maps.class_feature_subspace(spectrum, 9), projected[:, :9]),
        (maps.whitening(spectrum, floor=0.01), projected / floored),
    ]:
        mapped = ours(torch.from_numpy(domains[1])).numpy()
        np.testing.assert_allclose(mapped * np.sign((mapped * expected).sum(0)), expected, atol=1e-4)
    share = np.cumsum(deviations**2) / np.sum(deviations**2)
    assert spectrum.components_holding(0.95) == np.argmax(share >= 0.95) + 1


def test_whitening_a_rank_deficient_source_stays_bounded():
    spectrum = Moments(50).add(torch.randn(10, 50)).spectrum()
    assert maps.whitening(spectrum, floor=0.01)(torch.randn(20, 50)).abs().max() < 100


def test_fusion_matches_numpy(domains):
    bank, prototypes = domains[0].astype(np.float64) - 3, domains[1][:70].astype(np.float64)
    nearest = np.argsort(-prototypes @ (bank / np.linalg.norm(bank, axis=1, keepdims=True)).T)[:, :4]
    fused = maps.fuse_with_neighbours(torch.tensor(prototypes).float(), torch.tensor(bank).float(), 0.7, 4)
    np.testing.assert_allclose(fused, 0.7 * prototypes + 0.3 * bank[nearest].mean(1), atol=1e-4)


def test_channel_importance_gives_the_published_values():
    mapped = maps.channel_importance(torch.tensor([0, 0.1, 1, -1]))
    assert mapped.tolist() == pytest.approx([0, 0.2791, 1.5687, -1.5687], abs=1e-4)


def test_z_score_is_over_each_vector(domains):
    rows = domains[0].astype(np.float64)
    expected = (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)
    np.testing.assert_allclose(maps.z_score(torch.from_numpy(domains[0])), expected, atol=1e-5)


def test_probe_reaches_a_converged_linear_classifier_at_any_scale():
    labels = torch.arange(8).repeat(400)
    features = clustered(labels, 12, noise=2.5) @ torch.randn(12, 12)
    expected = LogisticRegression(C=1e4, max_iter=2000).fit(features.double(), labels).score(features.double(), labels)
    for scaled in (features * 1e-3, features * 1e3):
        spectrum = Moments(12).add(scaled).spectrum()
        assert probe.training_accuracy(scaled, labels, spectrum) == pytest.approx(expected, abs=0.01)
        assert probe.held_out_accuracy(scaled, labels, spectrum) == pytest.approx(expected, abs=0.06)


def test_held_out_accuracy_sees_through_memorised_labels():
    features, labels = torch.randn(201, 256), torch.cat([torch.arange(4).repeat(50), torch.tensor([4])])
    spectrum = Moments(256).add(features).spectrum()
    assert probe.training_accuracy(features, labels, spectrum) == 1
    assert probe.held_out_accuracy(features, labels, spectrum) < 0.35
