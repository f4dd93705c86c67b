import numpy as np
import pytest
import torch
from finch import FINCH
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr
from sklearn.datasets import load_digits
from support import clustered

from rayfsl.config.methods import FinetuneSettings
from rayfsl.methods import objectives
from rayfsl.methods.hierarchy import first_neighbour_levels, tree_distance
from rayfsl.methods.hierarchy_losses import TRIPLETS_PER_ANCHOR, cpcc, draw_triplets, hierarchy_triplet_loss
from rayfsl.methods.objectives import PrototypeObjective


def points(count, width, seed):
    torch.manual_seed(seed)
    return clustered(torch.randint(1 + count // 8, (count,)), width, noise=0.7)


def assert_same_partitions(prototypes):
    expected = FINCH(prototypes.numpy(), verbose=False)[0].reshape(len(prototypes), -1).T
    ours = first_neighbour_levels(prototypes).numpy()
    assert len(ours) == len(expected)
    for left, right in zip(ours, expected, strict=True):
        assert np.array_equal(left[:, None] == left, right[:, None] == right)


@given(st.integers(2, 300), st.integers(3, 40), st.integers(0, 99))
def test_partitions_equal_the_finch_package(count, width, seed):
    assert_same_partitions(points(count, width, seed))


def test_partitions_equal_the_finch_package_on_real_digits():
    assert_same_partitions(torch.tensor(load_digits().data).float())


def test_tree_distance_runs_from_one_to_the_height():
    levels = torch.tensor([[0, 0, 1, 1, 2, 2], [0, 0, 0, 0, 1, 1]])
    assert tree_distance(levels, torch.zeros(6).long(), torch.arange(6)).tolist() == [0, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(("count", "width"), [(20, 64), (90, 8), (600, 32)])
def test_cpcc_and_its_gradient_equal_pearson_over_all_pairs(count, width):
    prototypes = points(count, width, 0).requires_grad_()
    levels = first_neighbour_levels(prototypes)
    first, second = torch.triu_indices(count, count, 1)
    tree = tree_distance(levels, first, second).double()
    ours = cpcc(prototypes, levels)
    assert ours.item() == pytest.approx(pearsonr(tree, pdist(prototypes.detach(), "cosine")).statistic, abs=1e-6)
    distances = 1 - torch.cosine_similarity(prototypes[first], prototypes[second]).double()
    direct = torch.corrcoef(torch.stack([tree, distances]))[0, 1]
    torch.testing.assert_close(
        *(torch.autograd.grad(value, prototypes) for value in (ours, direct)), atol=1e-6, rtol=1e-3
    )


@given(st.lists(st.integers(2, 5), min_size=2, max_size=6), st.integers(0, 99))
def test_triplets_have_another_positive_and_a_true_negative(sizes, seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    labels = labels[torch.randperm(len(labels), generator=generator)]
    anchors = torch.arange(len(labels)).repeat(5)
    positives, negatives = draw_triplets(labels, anchors, generator)
    assert ((labels[positives] == labels[anchors]) & (positives != anchors)).all()
    assert (labels[negatives] != labels[anchors]).all()


def test_triplet_loss_matches_equations_8_and_9():
    labels = torch.arange(12).repeat(2)
    clean, augmented = clustered(labels.repeat(2), 10).view(2, 24, 10)
    levels = first_neighbour_levels(clean[:12])
    ours = hierarchy_triplet_loss(clean, augmented, labels, levels, torch.Generator().manual_seed(1))

    x, y = torch.nn.functional.normalize(torch.cat([clean, augmented])).numpy(), labels.repeat(2)
    spread = [pdist(x[y == label], "cosine").mean() for label in range(12)]
    anchors = torch.arange(24, 48).repeat(TRIPLETS_PER_ANCHOR)
    height, losses = len(levels) + 1, []
    for a, p, n in zip(anchors, *draw_triplets(y, anchors, torch.Generator().manual_seed(1)), strict=True):
        distance = height - int((levels[:, y[a]] == levels[:, y[n]]).sum())
        margin = distance * (1 - np.mean(spread)) / height + np.mean(spread) - spread[y[a]] + spread[y[n]]
        losses.append(max(0, ((x[a] - x[p]) ** 2).sum() - ((x[a] - x[n]) ** 2).sum() + margin))
    assert ours.item() == pytest.approx(np.mean(losses), abs=1e-5)


ONE_CLUSTER = torch.cat([torch.ones(1, 8), torch.ones(4, 8) + 0.5 * torch.eye(8)[:4]])  # all nearest to the first


@pytest.mark.parametrize("loss", ["pmf", "sha-cpcc", "sha-triplet"])
@pytest.mark.parametrize("zscore", [True, False])
@pytest.mark.parametrize("clean", [torch.eye(8)[:2], torch.eye(8)[:3], ONE_CLUSTER, torch.ones(6, 8)])
def test_two_ways_and_one_cluster_give_no_nan(loss, zscore, clean):
    assert first_neighbour_levels(clean).max() == 0
    features = torch.stack([clean, clean + torch.randn_like(clean)]).requires_grad_()
    value = PrototypeObjective(loss, FinetuneSettings(zscore=zscore), torch.arange(len(clean)))(features, 0)
    value.backward()
    assert value.isfinite() and features.grad.isfinite().all()


def test_sha_loss_is_mean_cross_entropy_less_cpcc_also_in_chunks(monkeypatch):
    labels = torch.arange(30).repeat(2)
    features = clustered(labels.repeat(2), 12).view(2, 60, 12).requires_grad_()
    clean, augmented = (features - features.mean(-1, keepdim=True)) / features.std(-1, correction=0, keepdim=True)
    prototypes = clean.view(2, 30, 12).mean(0)
    logits = 10 * torch.cosine_similarity(augmented[:, None], prototypes, dim=-1)
    expected = torch.nn.functional.cross_entropy(logits, labels) - 0.3 * cpcc(
        prototypes, first_neighbour_levels(prototypes)
    )
    gradient = torch.autograd.grad(expected, features)
    for limit in (objectives.MAX_LOGITS, 30 * 7):
        monkeypatch.setattr(objectives, "MAX_LOGITS", limit)
        ours = PrototypeObjective("sha-cpcc", FinetuneSettings(cpcc_weight=0.3), labels)(features, 0)
        torch.testing.assert_close((ours, torch.autograd.grad(ours, features)), (expected, gradient))
