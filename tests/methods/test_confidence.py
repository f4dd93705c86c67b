import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from support import clustered

from rayfsl.methods.confidence import fit_calibrated, held_out_scores
from rayfsl.methods.domain import mean_offset
from rayfsl.methods.familiarity import FALSE_ALARMS, fit_familiarity
from rayfsl.methods.heads.logistic import logistic_regression
from rayfsl.methods.heads.prototypes import nearest_mean


@pytest.mark.parametrize("head", [nearest_mean, logistic_regression])
@pytest.mark.parametrize("noise", [2, 4, 30])
def test_with_enough_shots_confidence_and_expected_accuracy_follow_the_real_one(head, noise):
    labels = torch.arange(5).repeat(460)
    features = torch.nn.functional.normalize(clustered(labels, 32, noise))
    calibrated = fit_calibrated(head, features[:300], features[:300], labels[:300], 5)
    confidences, predictions = calibrated.classifier.scores(features[None, 300:])[0].softmax(1).max(1)
    accuracy = (predictions == labels[300:]).float().mean().item()
    assert confidences.mean().item() == pytest.approx(accuracy, abs=0.07)
    assert calibrated.expected_accuracy[0] == pytest.approx(100 * accuracy, abs=7)


def test_held_out_images_are_not_fitted_on_and_a_lone_image_is_never_held_out():
    labels = torch.tensor([2, 0, 1, 0, 2, 2, 0, 2, 2, 2, 2])
    scores, truth = held_out_scores(nearest_mean, torch.eye(11), labels, 3)
    assert sorted(truth.tolist()) == [0] * 3 + [2] * 7
    assert (scores.argmax(1) == 2).all()  # nothing but the shortest mean tells the classes apart


def test_the_interval_is_wilsons():
    labels = torch.arange(4).repeat(8)
    features = clustered(labels, 8, 2)
    accuracy, *interval = fit_calibrated(nearest_mean, features, features, labels, 4).expected_accuracy
    expected = binomtest(round(accuracy * 0.32), 32).proportion_ci(method="wilson")
    assert interval == pytest.approx(100 * np.array(expected), abs=0.01)


@pytest.mark.parametrize(("shots", "false_alarms"), [(1, 0), (20, FALSE_ALARMS)])
def test_the_flag_finds_unknown_classes_and_spares_known_ones(shots, false_alarms):
    labels = torch.arange(20).repeat(200)
    features, is_known = clustered(labels, 256, 1), labels < 10
    familiarity = fit_familiarity(features[is_known][: 10 * shots], labels[is_known][: 10 * shots], 10)
    flagged = familiarity.is_unfamiliar(features).float()
    assert flagged[is_known].mean() == pytest.approx(false_alarms, abs=0.03) and flagged[~is_known].mean() > (
        0.1 if shots == 1 else 0.9
    )


def test_the_mean_offset_does_not_grow_with_fewer_classes():
    offsets = [mean_offset(torch.randn(ways, 4000) + 0.5, torch.zeros(4000), 4000) for ways in (2, 5, 50)]
    assert offsets == pytest.approx([0.25] * 3, abs=0.05)
