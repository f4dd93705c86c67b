import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import chisquare

from rayfsl.data.augment import augment, draw_augmentations
from rayfsl.data.episodes import Cell, eligible_classes, sample_episodes
from rayfsl.errors import RayfslError

cells = st.builds(Cell, st.integers(2, 4), st.integers(1, 4), st.integers(1, 4))


@given(st.lists(st.integers(0, 14), min_size=4, max_size=12), cells, st.integers(0, 2**63 - 1))
def test_episodes_hold_distinct_images_of_distinct_large_enough_classes(sizes, cell, seed):
    sizes = np.array(sizes)
    assume(len(eligible_classes(sizes, cell.shots, cell.queries)) >= cell.ways)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    episodes = sample_episodes(sizes, cell, 6, seed)
    for classes, support, query in zip(episodes.classes, episodes.support, episodes.query, strict=True):
        assert len(set(classes)) == cell.ways
        assert len({*support, *query}) == cell.ways * (cell.shots + cell.queries)
        assert np.array_equal(labels[support], classes[episodes.support_labels])
        assert np.array_equal(labels[query], classes[episodes.query_labels])


def test_an_episode_depends_on_its_number_and_seed_but_not_on_the_count():
    sizes, cell = np.full(30_000, 9), Cell(5, 2, 3)
    many, few = sample_episodes(sizes, cell, 80, 7), sample_episodes(sizes, cell, 40, 7)
    assert np.array_equal(many.query[:40], few.query) and np.array_equal(many.support[:40], few.support)
    assert not np.array_equal(sample_episodes(sizes, cell, 40, 8).classes, few.classes)


def test_classes_and_roles_are_uniform():
    episodes = sample_episodes(np.full(8, 6), Cell(3, 1, 4), 20_000, 0)
    for rows in (episodes.support[:, 0], episodes.support, episodes.query[:, -1]):
        assert chisquare(np.bincount(rows.ravel(), minlength=48)).pvalue > 0.001


def test_a_cell_past_the_limit_is_refused():
    with pytest.raises(RayfslError, match="limit is 100,000,000"):
        sample_episodes(np.full(8, 20), Cell(5, 5, 15), 10**9, 0)


@given(st.integers(0, 999))
def test_augmentation_follows_its_definition_image_by_image(seed):
    images, draws = torch.randn(3, 3, 16, 16), draw_augmentations(3, seed)
    for image, draw, ours in zip(images, draws.tolist(), augment(images, draws), strict=True):
        if draw[0] < 0.9:
            image = (image.flip(2) if draw[1] < 0.5 else image) + draw[2] - 0.5
            image = image.mean(0) + (image - image.mean(0)) * 2 * draw[3]
            image = image.mean() + (image - image.mean()) * (draw[4] + 0.5)
            top, left = int(draw[5] * 5), int(draw[6] * 5)
            image = torch.nn.functional.pad(image, (2, 2, 2, 2))[:, top : top + 16, left : left + 16]
        torch.testing.assert_close(ours, image)
