"""A strategy is a feature map and a head."""

from dataclasses import dataclass
from functools import partial

from torch import Tensor

from rayfsl.config.base import Settings
from rayfsl.config.methods import StrategySettings
from rayfsl.methods import maps
from rayfsl.methods.heads.auto import auto_head
from rayfsl.methods.heads.baseline import baseline_head
from rayfsl.methods.heads.linear import Head, LinearClassifier
from rayfsl.methods.heads.logistic import logistic_regression
from rayfsl.methods.heads.prototypes import nearest_mean
from rayfsl.methods.moments import Spectrum

USES_SOURCE = ("near", "far", "simpleshot")
USES_TAPS = ("auto",)


@dataclass(frozen=True)
class SourceProfile:
    spectrum: Spectrum
    bank: Tensor  # [n, width] final features, which fusion searches


@dataclass(frozen=True)
class Strategy:
    map: maps.FeatureMap
    head: Head


def build_strategy(
    name: str, settings: StrategySettings, source: SourceProfile | None, widths: tuple[int, ...]
) -> Strategy:
    """`widths` are those of the final feature and each tap."""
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
        case "auto", _:
            return Strategy(partial(maps.unit_length_blocks, widths=widths), partial(auto_head, widths=widths))
        case "simpleshot", None:
            return Strategy(maps.unit_length, nearest_mean)
        case "simpleshot", SourceProfile(spectrum):
            return Strategy(lambda features: maps.unit_length(features - spectrum.mean.to(features)), nearest_mean)
        case "far", SourceProfile(spectrum):
            whiten = maps.whitening(spectrum, settings.far.floor, settings.far.exponent, settings.far.components)
            return Strategy(lambda features: maps.unit_length(whiten(features)), logistic)
        case "near", SourceProfile() as profile:
            return _near(profile, settings, logistic)
    raise ValueError(f"No strategy {name!r} {'with' if source else 'without'} a source.")


def _near(source: SourceProfile, settings: StrategySettings, logistic: Head) -> Strategy:
    near = settings.near
    components = near.components or source.spectrum.components_holding(near.variance)
    project = maps.class_feature_subspace(source.spectrum, components)
    bank = maps.unit_length(project(source.bank))

    def head(support: Tensor, labels: Tensor, ways: int) -> LinearClassifier:
        if support.shape[1] == ways and near.fusion_weight < 1:
            prototypes = support.flatten(0, 1)
            fused = maps.fuse_with_neighbours(prototypes, bank, near.fusion_weight, near.fusion_neighbours)
            support = maps.unit_length(fused).view_as(support)
        return logistic(support, labels, ways)

    return Strategy(lambda features: maps.unit_length(project(features)), head)


def settings_read_by(name: str, settings: StrategySettings) -> tuple[Settings, ...]:
    """So that changing one strategy's settings leaves the others' cached scores valid."""
    own = {"lr": (), "cim": (), "near": (settings.near,), "far": (settings.far,)}
    return (settings.logistic, *own[name]) if name in own else ()
