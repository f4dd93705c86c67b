import dataclasses

import numpy as np
import pytest
import torch
from scipy.special import expit, logit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from support import clustered

from rayfsl.config.methods import StrategySettings
from rayfsl.methods import maps, products, scoring, strangeness
from rayfsl.methods.heads import auto
from rayfsl.methods.heads.baseline import baseline_head
from rayfsl.methods.heads.logistic import logistic_regression
from rayfsl.methods.heads.prototypes import cosine_to_mean, nearest_mean
from rayfsl.methods.moments import Moments
from rayfsl.methods.profile import SourceProfile
from rayfsl.methods.strategies import build_strategy


def labels_for(shots, episodes):
    labels = torch.arange(len(shots)).repeat_interleave(torch.tensor(shots))
    return torch.stack([labels[torch.randperm(len(labels))] for _ in range(episodes)])


@pytest.mark.parametrize(
    ("shots", "c"),
    [
        *(([count] * 5, 1) for count in (1, 5, 20)),
        ([1, 1], 1),
        ([5, 5], 1),
        ([2, 9], 1),
        ([1, 2, 7, 20], 1),
        ([15] * 10, 1),  # more images than twice the width: solved in feature space
        ([5] * 5, 0.1),
        ([5] * 5, 100),
    ],
)
def test_logistic_regression_matches_converged_scikit_learn(shots, c):
    pixels, digits = load_digits(return_X_y=True)
    features = maps.unit_length(torch.tensor(pixels - pixels.mean(0)).float())
    labels, random = labels_for(shots, 30), np.random.default_rng(0)
    rows = torch.tensor(
        [[random.choice(np.flatnonzero(digits == label)) for label in each] for each in labels.tolist()]
    )
    queries = features[:500]
    classifier = logistic_regression(features[rows], labels, len(shots), c)
    ours = classifier.scores(queries.expand(30, -1, -1)).argmax(-1)
    reference = LogisticRegression(C=c, tol=1e-12, max_iter=10_000)
    expected = [reference.fit(features[r].double(), y).predict(queries) for r, y in zip(rows, labels, strict=True)]
    assert np.mean(ours.numpy() == expected) >= 0.999


def test_prototype_heads_match_direct_distances():
    labels = labels_for([1, 4, 2], 6)
    support, queries = clustered(labels, 9), torch.randn(6, 50, 9)
    means = torch.stack([torch.stack([support[e][labels[e] == n].mean(0) for n in range(3)]) for e in range(6)])
    euclidean = nearest_mean(support, labels, 3).scores(queries)
    assert torch.equal(euclidean.argmax(-1), torch.cdist(queries, means).argmin(-1))
    cosines = torch.cosine_similarity(queries[:, :, None], means[:, None], dim=-1)
    assert torch.equal(cosine_to_mean(support, labels, 3).scores(queries).argmax(-1), cosines.argmax(-1))


def test_baseline_head_equals_torch_sgd():
    labels = labels_for([2, 3, 1], 2)
    support = clustered(labels, 7).double()
    layer = torch.nn.Linear(7, 3).double()
    for parameter in layer.parameters():
        parameter.data.zero_()
    optimiser = torch.optim.SGD(layer.parameters(), 0.01, momentum=0.9, dampening=0.9, weight_decay=1e-3)
    generator = torch.Generator().manual_seed(0)
    for _ in range(100):
        for batch in torch.randperm(6, generator=generator).split(4):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(layer(support[1, batch]), labels[1, batch]).backward()
            optimiser.step()
    ours = baseline_head(support, labels, 3)
    torch.testing.assert_close((ours.weights[1], ours.bias[1]), (layer.weight.data, layer.bias.data))


@pytest.mark.parametrize("with_source", [False, True])
@pytest.mark.parametrize("shots", [[1] * 4, [1, 3, 2], [9] * 6, [1] * 40])
def test_auto_matches_its_formula_in_both_forms(shots, with_source):
    widths, constants = (10, 6, 8), strangeness.WITH_SOURCE if with_source else strangeness.SUPPORT_ONLY
    labels = labels_for(shots, 1)
    support = maps.unit_length_blocks(clustered(labels, 24), widths).double()
    queries = maps.unit_length_blocks(torch.randn(1, 30, 24), widths).double()
    source = torch.rand(24).double() / 4

    x, y, ways = support[0].numpy(), labels[0].numpy(), len(shots)
    means = np.stack([x[y == label].mean(0) for label in range(ways)])
    blocks = np.repeat(np.arange(3), widths)
    spreads, totals = np.bincount(blocks, x.var(0, ddof=1)), np.bincount(blocks, source)
    offset = np.log(max(0, (x.mean(0)[:10] ** 2).sum() - spreads[0] / len(y)) / totals[0] + 0.1) + 1
    signs = [1, len(y) > ways, -logit(np.clip(spreads[0], 0.15, 0.9))]
    signs += [np.clip(np.log(totals[0] / spreads[0]), -1, 2), min(offset, 1.5)] if with_source else [0, 0]
    dial = {name: np.dot(each, signs) for name, each in vars(constants).items() if isinstance(each, strangeness.Dial)}

    scale, origin = np.ones(24), x.mean(0)
    if with_source:
        powers = expit([dial["final_whitening"], dial["tap_whitening"], dial["tap_whitening"]])
        scale = (source.numpy() / (totals / widths)[blocks] + auto.SOURCE_FLOOR) ** (-powers[blocks] / 2)
        origin = origin * expit(dial["own_centre"])
    variances = np.bincount(blocks, (x * scale).var(0, ddof=1))
    weights = np.exp([0, dial["averaged_weight"], dial["grid_weight"]])
    if len(y) > ways:
        within = np.bincount(blocks, (((x - means[y]) * scale) ** 2).sum(0)) / (len(y) - ways)
        weights *= (variances / (within + 0.05 * variances)) ** constants.separation_power
    scale = scale * np.sqrt(weights / weights.sum() / variances)[blocks]
    total, residual = (x - x.mean(0)) * scale, (x - means[y]) * scale
    covariance = (
        np.exp(dial["within_strength"]) * residual.T @ residual + np.exp(dial["total_strength"]) * total.T @ total
    )
    whiten = scale[:, None] * np.linalg.cholesky(np.linalg.inv(np.eye(24) + covariance))
    prototypes = (means - origin) @ whiten
    expected = (queries[0].numpy() - origin) @ whiten @ (prototypes.T / np.linalg.norm(prototypes, axis=1))
    ours = auto.auto_head(support, labels, ways, widths, source if with_source else None)
    np.testing.assert_allclose(ours.scores(queries)[0], expected, atol=2e-4)


def test_the_transductive_head_starts_from_auto_and_gains_from_all_its_queries(monkeypatch):
    classes = torch.arange(5).repeat(200)
    plain, joint = (build_strategy(name, StrategySettings(), None, (64,)) for name in ("auto", "auto-transductive"))
    table = plain.map(clustered(classes, 64, noise=2))
    support, query = torch.arange(100).view(20, 5), torch.arange(100, 200).expand(20, -1)
    fitted = plain.head(table[support], classes[support], 5), joint.head(table[support], classes[support], 5)
    unmoved = dataclasses.replace(fitted[1], query_weight=0).scores(table[query])
    torch.testing.assert_close(unmoved, fitted[0].scores(table[query]), atol=1e-4, rtol=1e-4)
    predictions = [
        scoring.predict_episodes(each.head, table, support, classes[support], query) for each in (plain, joint)
    ]
    alone, together = ((each == classes[query]).float().mean() for each in predictions)
    assert together > alone + 0.05
    for limit in ("FIT_ELEMENTS", "QUERY_ELEMENTS", "SCORE_ELEMENTS", "MAX_ELEMENTS"):
        monkeypatch.setattr(scoring, limit, 1)
    assert torch.equal(scoring.predict_episodes(joint.head, table, support, classes[support], query), predictions[1])


STRATEGIES = ["lr", "near", "far", "protonet", "simpleshot", "cim", "baseline", "auto", "auto alone"]


def strategy_named(name):
    source = torch.randn(100, 16)
    blocks = tuple(Moments(8).add(maps.unit_length(block)).spectrum() for block in source.split(8, 1))
    profile = None if name.endswith(" alone") else SourceProfile(Moments(16).add(source).spectrum(), source, blocks)
    return build_strategy(name.removesuffix(" alone"), StrategySettings(), profile, (8, 8))


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("shots", [1, 3])
def test_a_prediction_depends_on_its_own_query_and_support_alone(name, shots, monkeypatch):
    classes = torch.arange(4).repeat(30)
    strategy = strategy_named(name)
    table = strategy.map(clustered(classes, 16))
    support = torch.arange(12 * shots).view(3, -1)
    query = torch.arange(40, 120).expand(3, -1)
    together = scoring.predict_episodes(strategy.head, table, support, classes[support], query)
    assert (together == classes[query]).float().mean() > 0.6
    few = scoring.predict_episodes(strategy.head, table, support[1:2], classes[support[1:2]], query[:1, 5:9])
    assert torch.equal(few[0], together[1, 5:9])
    for limit in ("FIT_ELEMENTS", "QUERY_ELEMENTS", "SCORE_ELEMENTS"):
        monkeypatch.setattr(scoring, limit, 1)
    assert torch.equal(scoring.predict_episodes(strategy.head, table, support, classes[support], query), together)


@pytest.mark.parametrize("name", STRATEGIES)
def test_identical_or_zero_features_give_finite_classifiers(name):
    strategy = strategy_named(name)
    for shots in ([1, 1], [3, 2]):
        labels = labels_for(shots, 2)
        support = torch.stack([strategy.map(torch.full((sum(shots), 16), value)) for value in (0.0, 1.0)])
        assert strategy.head(support, labels, 2).scores(support).isfinite().all()


def test_near_fuses_at_one_shot_only():
    source = torch.randn(100, 16)
    profile = SourceProfile(Moments(16).add(source).spectrum(), source)
    fused, plain = (build_strategy("near", StrategySettings(near={"fusion_weight": w}), profile, ()) for w in (0.5, 1))
    for shots, same in (([1, 1, 1], False), ([2, 2, 2], True)):
        labels = labels_for(shots, 1)
        support = fused.map(clustered(labels, 16))
        assert torch.equal(fused.head(support, labels, 3).weights, plain.head(support, labels, 3).weights) == same


def test_fast_linear_matches_torch_with_its_gradients():
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(3, 40, 96), (70, 96), (70,)]]
    upstream = torch.randn(3, 40, 70)
    ours, expected = products.linear(*inputs), torch.nn.functional.linear(*inputs)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(output, inputs, upstream) for output in (ours, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("width", [8, 200])
def test_auto_gives_the_same_classifier_in_chunks(monkeypatch, width):
    labels = torch.arange(9).repeat(2, 3)
    support = clustered(labels, width)
    whole = auto.auto_head(support, labels, 9, (width // 2,) * 2)
    monkeypatch.setattr(auto, "CHUNK", 4)
    torch.testing.assert_close(
        auto.auto_head(support, labels, 9, (width // 2,) * 2).weights, whole.weights, atol=1e-4, rtol=1e-4
    )
