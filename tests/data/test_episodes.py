from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import chisquare

from rayfsl.data.augment import augment, draw_augmentations
from rayfsl.data.episodes import Cell, TangledGroupsError, eligible_classes, sample_episodes
from rayfsl.data.index import Hierarchy, build_index
from rayfsl.data.varied_episodes import class_sets, sample_varied_episodes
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


@given(
    st.lists(st.lists(st.integers(0, 11), max_size=14), min_size=3, max_size=7),
    cells,
    st.booleans(),
    st.integers(0, 99),
)
def test_a_group_is_never_on_both_sides_even_across_classes(classes, cell, are_shared, seed):
    sizes = np.array([len(each) for each in classes])
    groups = np.array(
        [group + 12 * label * (not are_shared) for label, each in enumerate(classes) for group in each], np.int32
    )
    assume(len(groups))
    eligible = eligible_classes(sizes, cell.shots, cell.queries, groups)

    def can_be_split(members):
        counts = list(Counter(members).values())
        totals = {sum(subset) for size in range(len(counts)) for subset in combinations(counts, size)}
        return any(cell.shots <= total <= len(members) - cell.queries for total in totals)

    assert eligible.tolist() == [label for label, members in enumerate(classes) if can_be_split(members)]
    if len(eligible) < 2:
        return
    cell = cell._replace(ways=min(cell.ways, len(eligible)))
    try:
        episodes = sample_episodes(sizes, cell, 6, seed, groups)
    except TangledGroupsError:
        assert are_shared
        return
    labels = np.repeat(np.arange(len(sizes)), sizes)
    for chosen, support, query in zip(episodes.classes, episodes.support, episodes.query, strict=True):
        assert not {*groups[support]} & {*groups[query]} and len(set(chosen)) == cell.ways
        assert len({*support, *query}) == cell.ways * (cell.shots + cell.queries)
        assert np.array_equal(labels[support], chosen[episodes.support_labels])
        assert np.array_equal(labels[query], chosen[episodes.query_labels])
    assert np.array_equal(sample_episodes(sizes, cell, 3, seed, groups).query, episodes.query[:3])


def test_with_groups_every_image_gets_its_turn_and_a_support_spans_several():
    groups = np.arange(120) // 4
    episodes = sample_episodes(np.full(3, 40), Cell(2, 5, 5), 600, 0, groups)
    assert np.bincount(episodes.support.ravel(), minlength=120).min() > 20
    assert np.mean([len(set(groups[rows[:5]])) for rows in episodes.support]) > 3


def index_of(sizes, hierarchy=None):
    entries = [(str(number), "") for number in range(sum(sizes))]
    return replace(build_index("", [str(label) for label in range(len(sizes))], entries, sizes), hierarchy=hierarchy)


@given(st.lists(st.integers(1, 12) | st.integers(1, 400), min_size=5, max_size=70), st.integers(0, 2**63 - 1))
def test_meta_datasets_bounds_hold(sizes, seed):
    images, sizes = index_of(sizes), np.array(sizes)
    assume(class_sets(images))
    for episode in sample_varied_episodes(images, 3, seed):
        (classes,), (support,), (query,) = episode.classes, episode.support, episode.query
        shots, queries = np.bincount(episode.support_labels), min(10, sizes[classes].min() // 2)
        assert 5 <= len(set(classes)) == len(classes) <= 50 and len(support) <= 500
        assert np.bincount(episode.query_labels).tolist() == [queries] * len(classes) and queries >= 1
        assert len(shots) == len(classes) and (shots >= 1).all() and (shots <= sizes[classes] - queries).all()
        assert len(support) <= (np.minimum(100, sizes[classes] - queries) + 1).sum()
        assert len({*support, *query}) == len(support) + len(query)
        assert np.array_equal(images.labels[support], classes[episode.support_labels])
        assert np.array_equal(images.labels[query], classes[episode.query_labels])


def test_meta_datasets_ways_are_uniform_and_follow_a_hierarchy():
    flat = sample_varied_episodes(index_of([300] * 8), 600, 0)
    assert (
        chisquare(np.bincount([each.ways - 5 for each in flat])).pvalue > 0.001 and max(each.ways for each in flat) == 8
    )
    totals = [each.support.shape[1] for each in flat]
    assert min(totals) < 15 and max(totals) > 490
    sets = tuple(tuple(map(str, range(*ends))) for ends in [(0, 4), (4, 11), (11, 80)])
    for draws_ways, small_ways in ((True, {5, 6, 7}), (False, {7})):
        drawn = [
            each.classes[0] for each in sample_varied_episodes(index_of([6] * 80, Hierarchy(sets, draws_ways)), 100, 0)
        ]
        assert {len(each) for each in drawn if each.max() < 11} == small_ways
        assert all(each.min() >= (4 if each.max() < 11 else 11) for each in drawn)
        assert draws_ways or {len(each) for each in drawn} == {7, 50}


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
