"""What a search needs that does not start Ray, and sweeps."""

import shutil

import pytest
from support import accuracies

import rayfsl
from rayfsl.config.loading import load_config
from rayfsl.config.tune import TuneConfig
from rayfsl.pipelines.overlap import split_classes


def config(**settings):
    return load_config(TuneConfig, None, {"targets": "a", "validation": "b", "source": "s", "out": "out"} | settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"validation": ["b", "a"]}, "a is both tuned on and reported on"),
        ({"space": {"near.componets": [1, 2]}}, "can vary only"),
        ({"strategy": "far", "space": {"near.components": [1, 2]}}, "can vary only logistic.c, far.floor"),
        ({"finetune.episodes": 0, "space": {"routing.difficulty": [0.1, 0.2]}}, "can vary only"),
        ({"strategy": "sha-cpcc", "space": {"finetune.triplet_weight": [1, 2]}}, "can vary only"),
        ({"space": {"near.fusion_weight": {"low": 0, "high": 2}}}, "In `space`: `near.fusion_weight`"),
        ({"space": {"near.components": [1.5]}}, "In `space`: `near.components`"),
        ({"space": {"logistic.c": {"low": 2, "high": 1}}}, "a `low` below a `high`"),
        ({"space": {"far.exponent": {"low": 0, "high": 1, "log": True}}}, "must be above 0"),
        ({"rungs": "steps"}, "takes no steps"),
        ({"routing.rule": "midpoint"}, "fixed rule"),
        ({"finetune.step": 3}, "Did you mean `steps`"),
        ({"workers": 0}, "needs a worker"),
    ],
)
def test_a_search_that_cannot_work_is_refused_at_once(settings, message):
    with pytest.raises(rayfsl.RayfslError, match=message):
        config(**settings)


def test_the_usual_space_has_what_the_strategy_reads():
    assert len(config().dimensions) == 8
    assert list(config(strategy="sha-triplet").dimensions) == ["finetune.learning_rate", "finetune.triplet_weight"]
    assert config(**{"space.near.components": "8,16"}).dimensions["near.components"].choices == (8, 16)


def test_without_validation_data_the_classes_are_split(drawn_data):
    split = split_classes(config(targets=drawn_data / "letters", validation=None))
    tuning, held_out = set(split.validation[0].classes), set(split.targets[0].classes)
    assert len(tuning) == len(held_out) == 13 and not tuning & held_out
    with pytest.raises(rayfsl.RayfslError, match="6 classes, too few to split"):
        split_classes(config(targets=drawn_data / "flowers", validation=None))


@pytest.mark.ray
def test_an_overlap_of_classes_or_of_images_is_an_error(quick, own_data):
    settings = quick | {"data_root": own_data, "workers": 1, "strategy": "lr", "validation": "digits"}
    (own_data / "letters/U+0041").rename(own_data / "letters/digit_3")
    with pytest.raises(rayfsl.RayfslError, match=r"both have the class\(es\) digit_3"):
        rayfsl.tune("letters", **settings)
    shutil.copytree(own_data / "digits/digit_5", own_data / "letters/five")
    with pytest.raises(rayfsl.RayfslError, match=r"they share 12 image\(s\), such as digit_5/\d+.png and five/"):
        rayfsl.tune("letters", **settings, allow_shared_names=True)
    assert not (quick["out"] / "tuning.json").exists()


def test_a_swept_row_is_the_run_with_that_setting(quick, tmp_path):
    settings = quick | {"source": "photos", "strategies": "lr,near,far"}
    swept = rayfsl.run("digits", **settings, sweep={"near.components": [2, 8], "logistic.c": [30]})
    assert {row.strategy for row in swept.results if row.swept} == {
        *("near (near.components=2)", "near (near.components=8)"),
        *(f"{name} (logistic.c=30)" for name in ("lr", "near", "far")),
    }
    assert "the sweep</h3>" in (quick["out"] / "report.html").read_text()
    plain = rayfsl.run("digits", **settings | {"cache": tmp_path / "other"}, near={"components": 2})
    key = "digits", "near (near.components=2)", 5, 3
    assert (
        accuracies(swept)[key] == accuracies(plain)["digits", "near", 5, 3] != accuracies(swept)["digits", "near", 5, 3]
    )
    with pytest.raises(rayfsl.RayfslError, match="which none of the listed"):
        rayfsl.run("digits", **quick, strategies="auto", sweep={"far.floor": [1]})


def test_rows_say_what_auto_saw(quick):
    alone, helped = (
        rayfsl.run("digits", **quick, strategies="auto,auto-transductive", source=each) for each in (None, "photos")
    )
    assert [(row.variant, row.saw) for row in (alone.results[0], *helped.results[:2])] == [
        ("without source statistics", "support"),
        ("with the source's statistics", "support"),
        ("with the source's statistics", "support and unlabelled queries"),
    ]
    assert accuracies(alone) != accuracies(helped)
