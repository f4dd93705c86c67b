"""A strategy is a feature map and a head."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from rayfsl.config.methods import StrategySettings
from rayfsl.methods import maps
from rayfsl.methods.heads.auto import auto_head, auto_metric
from rayfsl.methods.heads.baseline import baseline_head
from rayfsl.methods.heads.linear import Classifier, Head
from rayfsl.methods.heads.logistic import logistic_regression
from rayfsl.methods.heads.prototypes import nearest_mean
from rayfsl.methods.heads.reconstruction import Reconstruction, reconstruction_head
from rayfsl.methods.heads.transductive import TransductiveClassifier
from rayfsl.methods.moments import Spectrum
from rayfsl.methods.profile import SourceProfile

AUTO = ("auto", "auto-transductive")
USES_SOURCE = ("near", "far", "simpleshot", "deepbdc-far", "frn-far", *AUTO)
DEEPBDC_C = (0.1, 2.0)  # at one shot, and at more


def parts_read_by(name: str) -> tuple[str, ...]:
    """Which of an image's cached features the strategy takes, side by side."""
    return ("final", "taps") if name in AUTO else ("map",) if name.startswith("frn") else ("final",)


@dataclass(frozen=True)
class Strategy:
    map: maps.FeatureMap
    head: Head


def build_strategy(
    name: str,
    settings: StrategySettings,
    source: SourceProfile | None,
    widths: tuple[int, ...],
    frn: Reconstruction | None = None,
) -> Strategy:
    """`widths` are those of the final feature and each tap. For `frn-far`, `source` is of the maps' positions."""
    logistic = partial(logistic_regression, c=settings.logistic.c)
    match name, source:
        case "lr", _:
            return Strategy(maps.unit_length, logistic)
        case "protonet", _:
            return Strategy(maps.unchanged, nearest_mean)
        case "baseline", _:
            return Strategy(maps.unchanged, baseline_head)
        case "cim", _:
            return Strategy(lambda features: maps.channel_importance(maps.unit_length(features)), logistic)
        case "auto" | "auto-transductive", _:
            return _auto(name, source.blocks if source else (), widths)
        case "simpleshot", None:
            return Strategy(maps.unit_length, nearest_mean)
        case "simpleshot", SourceProfile(spectrum):
            return Strategy(lambda features: maps.unit_length(features - spectrum.mean.to(features)), nearest_mean)
        case "far" | "deepbdc-far", SourceProfile(spectrum):
            whiten = _whitening(spectrum, settings)
            head = logistic if name == "far" else _deepbdc_head
            return Strategy(lambda features: maps.unit_length(whiten(features)), head)
        case "deepbdc", _:
            return Strategy(maps.unit_length, _deepbdc_head)
        case "frn" | "frn-far", _ if frn:
            return _frn(frn, source.spectrum if source else None, settings)
        case "near", SourceProfile() as profile:
            return _near(profile, settings, logistic)
    raise ValueError(f"No strategy {name!r} {'with' if source else 'without'} a source.")


def _auto(name: str, source: tuple[Spectrum, ...], widths: tuple[int, ...]) -> Strategy:
    variances = torch.cat([each.variances for each in source]) if source else None
    feature_map: maps.FeatureMap = partial(maps.principal_blocks, source=source)
    if not source:
        feature_map = partial(maps.unit_length_blocks, widths=widths)
    if name == "auto":
        return Strategy(feature_map, partial(auto_head, widths=widths, source=variances))
    metric = partial(auto_metric, widths=widths, source=variances)
    return Strategy(feature_map, partial(TransductiveClassifier, metric=metric))


def _whitening(source: Spectrum, settings: StrategySettings) -> maps.Projection:
    return maps.whitening(source, settings.far.floor, settings.far.exponent, settings.far.components)


def _deepbdc_head(support: Tensor, labels: Tensor, ways: int) -> Classifier:
    return logistic_regression(support, labels, ways, DEEPBDC_C[support.shape[1] > ways])


def _frn(frn: Reconstruction, positions: Spectrum | None, settings: StrategySettings) -> Strategy:
    """With `positions`, each position is whitened, and the map scaled to the energy that the ridge was learnt at."""
    head = partial(reconstruction_head, channels=frn.channels, alpha=frn.alpha, beta=frn.beta)
    if positions is None:
        return Strategy(maps.unchanged, head)
    whiten, energy = _whitening(positions, settings), float(positions.variances.sum() + positions.mean.square().sum())

    def whitened(flat_maps: Tensor) -> Tensor:
        rows = flat_maps.unflatten(1, (-1, frn.channels))
        return maps.unit_length(whiten(rows).flatten(1)) * (energy * rows.shape[1]) ** 0.5

    return Strategy(whitened, partial(head, channels=len(whiten.matrix)))


def _near(source: SourceProfile, settings: StrategySettings, logistic: Head) -> Strategy:
    near = settings.near
    components = near.components or source.spectrum.components_holding(near.variance)
    project = maps.class_feature_subspace(source.spectrum, components)
    bank = maps.unit_length(project(source.bank))

    def head(support: Tensor, labels: Tensor, ways: int) -> Classifier:
        if support.shape[1] == ways and near.fusion_weight < 1 and len(bank):
            prototypes = support.flatten(0, 1)
            fused = maps.fuse_with_neighbours(prototypes, bank, near.fusion_weight, near.fusion_neighbours)
            support = maps.unit_length(fused).view_as(support)
        return logistic(support, labels, ways)

    return Strategy(lambda features: maps.unit_length(project(features)), head)
