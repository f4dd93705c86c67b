"""`fit`, `predict`, `evaluate` and `FewShotClassifier`."""

import csv
import json
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from sklearn.metrics import confusion_matrix
from support import Page, finished, started

import rayfsl
from rayfsl import FewShotClassifier, RayfslError
from rayfsl.config.classifier import DEFAULT_BACKBONE
from rayfsl.engine.model import MODEL_FILE
from rayfsl.models import shipped
from rayfsl.report.closing import print_outcome
from rayfsl.store import open_store
from rayfsl.store.artifacts import read_artifact, write_artifact


def copy_some(origin, destination, part, classes=slice(5)):
    for folder in sorted(origin.iterdir())[classes]:
        (destination / folder.name).mkdir(parents=True, exist_ok=True)
        for file in sorted(folder.iterdir())[part]:
            shutil.copy(file, destination / folder.name)
    return destination


def files_and_labels(folder):
    files = sorted(folder.glob("*/*"))
    return files, [file.parent.name for file in files]


def read_csv(file):
    with file.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def support(drawn_data, tmp_path):
    return copy_some(drawn_data / "photos", tmp_path / "support", slice(5))


@pytest.fixture
def unseen(drawn_data, tmp_path):
    return copy_some(drawn_data / "photos", tmp_path / "unseen", slice(5, None))


@pytest.fixture
def small(checkpoints):
    return {"backbone": checkpoints["test_resnet"], "device": "cpu"}


@pytest.fixture
def model(support, small, tmp_path):
    rayfsl.fit(support, out=tmp_path / "model", **small)
    return tmp_path / "model"


@pytest.mark.parametrize("strategy", ["auto", "lr", "near", "far", "protonet", "simpleshot", "cim", "baseline"])
def test_a_saved_model_predicts_the_same_without_its_backbone_source_or_support(
    strategy, support, unseen, small, own_data, tmp_path
):
    backbone = shutil.copy(small["backbone"], tmp_path / "weights.safetensors")
    fitted = FewShotClassifier(backbone, strategy=strategy, source=own_data / "flowers").fit(support)
    files, labels = files_and_labels(unseen)
    before = fitted.predict_proba(files)
    assert np.mean(fitted.predict(files) == labels) > 0.4 and np.allclose(before.sum(1), 1)
    assert np.array_equal(fitted.classes_[before.argmax(1)], fitted.predict(files))
    fitted.save(tmp_path / "model")
    backbone.unlink()
    for folder in (own_data, support, tmp_path / "user-cache"):
        shutil.rmtree(folder)
    moved = (tmp_path / "model" / MODEL_FILE).rename(tmp_path / "moved.safetensors")
    assert np.array_equal(FewShotClassifier.load(moved).predict_proba(files), before)
    assert not read_artifact(open_store(str(tmp_path)), moved.name).arrays.get("source.bank", np.empty(0)).size


def test_paths_pictures_and_arrays_give_the_same(support, unseen, small):
    files, labels = files_and_labels(support)
    queries = files_and_labels(unseen)[0][::4]
    expected = FewShotClassifier(**small).fit(support).predict_proba(queries)
    numbers = np.unique(labels, return_inverse=True)[1] * 10
    fitted = FewShotClassifier(**small).fit([Image.open(file) for file in files[::-1]], numbers[::-1])
    assert fitted.classes_.tolist() == [0, 10, 20, 30, 40]
    arrays = np.stack([np.asarray(Image.open(file)) for file in queries])
    tensor = torch.from_numpy(arrays).permute(0, 3, 1, 2)
    mixed = [queries[0], str(queries[1]), Image.open(queries[2]), *arrays[3:]]
    for given in (
        arrays,
        list(arrays),
        arrays / 255,
        arrays.astype(float),
        arrays.astype(np.uint16) * 257,
        tensor,
        tensor / 255,
        mixed,
        iter(queries),
    ):
        np.testing.assert_allclose(fitted.predict_proba(given), expected, atol=1e-4)
    for one in (queries[0], arrays[0], [tensor[0]], Image.open(queries[0])):
        np.testing.assert_allclose(fitted.predict_proba(one), expected[:1], atol=1e-4)
    assert fitted.predict([]).shape == (0,) and fitted.predict_proba([]).shape == (0, 5)


def test_a_prediction_depends_on_no_other_query_and_no_label_outside_the_support(model, unseen, tmp_path):
    together = {row.path: row for row in rayfsl.predict(model, unseen, out=tmp_path / "all.csv").rows}
    for path in list(together)[::9]:
        elsewhere = tmp_path / "another class" / "image.png"
        elsewhere.parent.mkdir(exist_ok=True)
        (alone,) = rayfsl.predict(model, shutil.copy(path, elsewhere), out=tmp_path / "one.csv").rows
        assert (alone.label, alone.unfamiliar) == (together[path].label, together[path].unfamiliar)
        assert alone.confidence == pytest.approx(together[path].confidence, abs=1e-4)


@pytest.mark.parametrize("shots", [[1, 1], [1, 1, 1, 1, 1], [1, 5, 2, 4, 1], [5, 5, 5, 5, 1]])
def test_one_image_is_enough_and_shots_may_be_unequal(support, small, shots):
    folders = sorted(support.iterdir())
    files = [file for folder, count in zip(folders, shots, strict=False) for file in sorted(folder.iterdir())[:count]]
    labels = [file.parent.name for file in files]
    fitted = FewShotClassifier(**small).fit(files, labels)
    assert list(fitted.card.shots) == shots and (fitted.card.expected_accuracy is None) == (sum(shots) < 20)
    assert np.mean(fitted.predict(files) == labels) > 0.85 and fitted.is_unfamiliar(files).mean() < 0.1


def test_a_defect_at_the_edge_is_seen(small):
    def part(number, is_chipped):
        image = Image.new("RGB", (300, 100), (120 + number, 120, 120))
        ImageDraw.Draw(image).rectangle((0, 20 + number, 40, 70), "red" if is_chipped else None)
        return image

    images, labels = zip(
        *((part(number, chipped), chipped) for number in range(6) for chipped in (False, True)), strict=True
    )
    assert FewShotClassifier(**small).fit(images[:4], labels[:4]).predict(images[4:]).tolist() == list(labels[4:])
    cropped = FewShotClassifier(**small, framing="crop").fit(images[:4], labels[:4])
    assert np.allclose(cropped.predict_proba(images[4:]), 0.5, atol=0.01) and "in two classes" in cropped.card.notes[0]


def test_deep_or_overshooting_arrays_are_not_darkened(model, unseen):
    fitted, arrays = FewShotClassifier.load(model), np.stack([Image.open(file) for file in files_and_labels(unseen)[0]])
    arrays[:, :2, :2] = 255
    overshooting = np.where(arrays == 255, 1.03, arrays / 255)
    for given in (overshooting, arrays.astype(np.uint16), (arrays / 255 * 4095).round().astype(np.uint16)):
        np.testing.assert_allclose(fitted.predict_proba(given), fitted.predict_proba(arrays), atol=1e-4)


def test_dim_and_bright_16_bit_frames_stay_apart(small, tmp_path):
    def frame(level):
        return np.random.default_rng(level).integers(level // 2, level, (32, 32)).astype(np.uint16)

    FewShotClassifier(**small).fit([*map(frame, (900, 1000, 3600, 4000))], ["dim", "dim", "bright", "bright"]).save(
        tmp_path
    )
    assert FewShotClassifier.load(tmp_path).predict([*map(frame, (950, 1040, 3800))]).tolist() == [
        "dim",
        "dim",
        "bright",
    ]


def test_a_loaded_model_fits_again_with_its_own_backbone_and_source(support, unseen, small, drawn_data, tmp_path):
    backbone = shutil.copy(small["backbone"], tmp_path / "weights.safetensors")
    first = FewShotClassifier(backbone, source=drawn_data / "flowers").fit(unseen)
    first.save(tmp_path / "model")
    expected = first.fit(support).predict_proba(unseen)
    backbone.unlink()
    assert np.array_equal(FewShotClassifier.load(tmp_path / "model").fit(support).predict_proba(unseen), expected)


def test_copies_do_not_flatter_the_expected_accuracy(support, small):
    clean = FewShotClassifier(**small).fit(support).card
    for file in files_and_labels(support)[0]:
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    doubled = FewShotClassifier(**small).fit(support).card
    assert (doubled.expected_accuracy, doubled.shots) == (clean.expected_accuracy, clean.shots)
    assert "Left out 25 image(s) that repeat" in doubled.notes[0]


def test_fit_says_how_far_the_domain_is_or_that_it_had_no_source(support, drawn_data, small, tmp_path, capsys):
    near, far = (
        rayfsl.fit(data, source=drawn_data / "photos", out=tmp_path / "model", **small)
        for data in (support, drawn_data / "letters")
    )
    assert "is near photos" in "".join(near.summary()) and "is far from photos" in "".join(far.summary())
    print_outcome(rayfsl.fit(support, out=tmp_path / "model", **small))
    printed = capsys.readouterr().out
    assert "used the support alone" in printed and "Expect about" in printed


def test_predict_keeps_a_row_for_every_picture_and_names_stay_text(support, unseen, small, tmp_path, monkeypatch):
    names = ["=1+1", "-1", '<script>é, "q"', "007", "NA"]
    for folder, name in zip(sorted(support.iterdir()), names, strict=True):
        folder.rename(support / name)
    rayfsl.fit(support, out=tmp_path / "model", **small)
    monkeypatch.chdir(tmp_path)
    for name in ("broken.jpg", "phone.HEIC", "notes.txt", ".DS_Store"):
        (unseen / name).write_text("no picture")
    shutil.copy(files_and_labels(unseen)[0][0], "=cmd")
    rayfsl.predict("model", ["unseen", "=cmd"], out="new/labels.csv", top_k=9, sheet="sheet.html")
    rows = read_csv(tmp_path / "new/labels.csv")
    assert list(rows[0])[:3] == ["path", "label", "confidence"] and len(rows) == 35 + 3
    assert all((tmp_path / row["path"]).exists() for row in rows) and rows[-1]["path"] == "./=cmd"
    assert [row["path"] for row in rows if row["problem"] and not row["label"]] == [
        "unseen/broken.jpg",
        "unseen/phone.HEIC",
    ]
    ranks = ["", "_2", "_3", "_4", "_5"]
    assert {rows[-1][f"label{rank}"] for rank in ranks} == {"'=1+1", *names[1:]}
    confidences = [float(rows[-1][f"confidence{rank}"]) for rank in ranks]
    assert confidences == sorted(confidences, reverse=True) and sum(confidences) == pytest.approx(1, abs=1e-3)
    page = Page((tmp_path / "sheet.html").read_text())
    assert page.tags.count("figure") == 36 and "script" not in page.tags and "phone.HEIC" in page.text


def test_evaluate_matches_scikit_learn_and_leaves_out_the_support(model, drawn_data, unseen, tmp_path):
    files, labels = files_and_labels(unseen)
    predicted = FewShotClassifier.load(model).predict(files)
    evaluation = rayfsl.evaluate(model, drawn_data / "photos", out=tmp_path / "out")
    names = [each.label for each in evaluation.classes]
    matrix = np.array([[each.taken_for.get(name, 0) for name in names] for each in evaluation.classes])
    assert np.array_equal(matrix, confusion_matrix(labels, predicted))
    assert [each.recall for each in evaluation.classes] == pytest.approx(100 * matrix.diagonal() / 7)
    wrong = {
        str(file.relative_to(unseen)) for file, guess in zip(files, predicted, strict=True) if file.parent.name != guess
    }
    assert wrong and {each.path for each in evaluation.misclassified} == wrong
    assert "84 image(s) of classes that the model lacks" in evaluation.notes[0] and "25 image(s)" in evaluation.notes[1]
    assert json.loads((tmp_path / "out/evaluation.json").read_text())["accuracy"] == evaluation.accuracy
    assert Page((tmp_path / "out/report.html").read_text()).tags.count("figure") == len(wrong)
    assert [row["true_label"] for row in read_csv(tmp_path / "out/predictions.csv")] == files_and_labels(
        drawn_data / "photos"
    )[1]


def test_evaluate_knows_its_support_and_accents_in_either_form(support, small, tmp_path):
    folder = sorted(support.iterdir())[0].rename(support / "crème")
    rayfsl.fit(support, out=tmp_path / "model", **small)
    folder.rename(support / unicodedata.normalize("NFD", "crème"))
    evaluation = rayfsl.evaluate(tmp_path / "model", support)
    assert evaluation.images == 25 and "fitted on these very images" in evaluation.notes[0]


def test_a_model_and_its_images_can_be_in_s3(model, unseen, s3_prefix, tmp_path):
    store, files = open_store(s3_prefix), files_and_labels(unseen)[0][:6]
    for file in files:
        store.write(f"images/{file.name}", file.read_bytes())
    FewShotClassifier.load(model).save(f"{s3_prefix}/model")
    given = [f"{s3_prefix}/images", f"{s3_prefix}/images/{files[0].name}"]
    rows = rayfsl.predict(f"{s3_prefix}/model", given, out=f"{s3_prefix}/labels.csv").rows
    assert [row.label for row in rows] == FewShotClassifier.load(model).predict([*files, files[0]]).tolist()
    assert store.read("labels.csv").count(b"\n") == 8


def test_mistakes_get_a_message(model, support, unseen, small, drawn_data, tmp_path):
    fitted, out, image = FewShotClassifier.load(model), tmp_path / "labels.csv", np.zeros((8, 8, 3), np.uint8)
    (tmp_path / "empty").mkdir()
    (tmp_path / "predictions.csv").write_text("path,label\n")
    (tmp_path / "broken.png").write_text("")
    cases = {
        "not fitted yet": lambda: FewShotClassifier().predict(image),
        "two classes or more, and there is only 'a'": lambda: FewShotClassifier(**small).fit([image], ["a"]),
        "2 images and 1 labels": lambda: FewShotClassifier(**small).fit([image, image], ["a"]),
        "none may be missing": lambda: FewShotClassifier(**small).fit([image, image], [1, float("nan")]),
        "Give a label for each image": lambda: FewShotClassifier(**small).fit([image]),
        "1 of 2 images cannot be read": lambda: FewShotClassifier(**small).fit(
            [image, tmp_path / "broken.png"], [1, 2]
        ),
        "Did you mean `strategy`": lambda: FewShotClassifier(stratgy="lr"),
        "cannot run without --source": lambda: FewShotClassifier(strategy="far"),
        "do not normalise": lambda: fitted.predict(image - 1.5),
        "has the shape": lambda: fitted.predict([np.zeros((9, 9, 9))]),
        "could be one image with its channels first": lambda: fitted.predict(torch.zeros(3, 8, 8)),
        "looks like flattened images": lambda: fitted.predict(np.zeros((5, 784))),
        "not in a set": lambda: FewShotClassifier(**small).fit({"a.png", "b.png"}, [1, 2]),
        "and not a dict": lambda: FewShotClassifier(**small).fit([image, image], {"a": 1, "b": 2}),
        "all single numbers": lambda: FewShotClassifier(**small).fit([image, image], np.eye(2)),
        "is not a file of predictions": lambda: rayfsl.predict(model, unseen, out=tmp_path / "predictions.csv"),
        "exists, and is not a file": lambda: rayfsl.evaluate(model, unseen, out=tmp_path),
        "is a NoneType": lambda: fitted.predict([None]),
        "Cannot read .*broken.png": lambda: fitted.predict(tmp_path / "broken.png"),
        "no file or folder": lambda: rayfsl.predict(model, [unseen, tmp_path / "absent"], out=out),
        "no images in": lambda: rayfsl.predict(model, tmp_path / "empty", out=out),
        "must name a .csv file": lambda: rayfsl.predict(model, unseen, out=tmp_path / "broken.png"),
        "There is no model at": lambda: rayfsl.predict(support, unseen, out=out),
        "is not a model from": lambda: rayfsl.predict(small["backbone"], unseen, out=out),
        "is one of the model's": lambda: rayfsl.evaluate(model, drawn_data / "digits"),
        "holds the output of `rayfsl fit`": lambda: rayfsl.evaluate(model, unseen, out=model),
    }
    for message, call in cases.items():
        with pytest.raises(RayfslError, match=message):
            call()
    assert not out.exists()


def test_a_damaged_or_newer_model_is_refused(model):
    store = open_store(str(model))
    artifact, content = read_artifact(store, MODEL_FILE), bytearray(store.read(MODEL_FILE))
    content[len(content) // 2] ^= 1
    store.write(MODEL_FILE, content)
    with pytest.raises(RayfslError, match="is damaged"):
        FewShotClassifier.load(model)
    artifact.note["format"] = 2
    write_artifact(store, MODEL_FILE, artifact)
    with pytest.raises(RayfslError, match="newer release"):
        FewShotClassifier.load(model)


def test_small_jobs_start_no_ray(support, unseen, small, tmp_path):
    script = (
        "import rayfsl, sys; support, unseen, backbone = sys.argv[1:]; rayfsl.fit(support, backbone=backbone, out='m');"
        "rayfsl.predict('m', unseen, out='l.csv'); rayfsl.evaluate('m', unseen); assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, support, unseen, small["backbone"]], check=True, cwd=tmp_path)


@pytest.mark.ray
def test_workers_give_the_same_labels_in_the_same_order(model, drawn_data, tmp_path):
    (tmp_path / "broken.png").write_text("")
    settings = {
        "model": model,
        "images": [drawn_data / "photos", tmp_path / "broken.png", drawn_data / "digits"],
        "top_k": 2,
    }
    rayfsl.predict(**settings, out=tmp_path / "here.csv")
    with started("predict", tmp_path, **settings, workers=2, out=tmp_path / "spread.csv") as process:
        assert "Ray: 2 worker(s)" in finished(process)
    for ours, expected in zip(read_csv(tmp_path / "spread.csv"), read_csv(tmp_path / "here.csv"), strict=True):
        for key in ("confidence", "confidence_2"):
            assert float(ours.pop(key) or 0) == pytest.approx(float(expected.pop(key) or 0), abs=1e-3)
        assert ours == expected


def test_the_default_backbone_labels_real_photos_with_its_shipped_profile(real_data, drawn_data, tmp_path):
    assert len(shipped.FILE.read_bytes()) < 3e6
    novel = real_data / "mini_imagenet_novel"
    fitted = FewShotClassifier().fit(copy_some(novel, tmp_path / "support", slice(3)))
    assert (fitted.card.backbone, fitted.card.source, fitted.card.notes) == (DEFAULT_BACKBONE, "everyday photos", ())
    assert fitted.card.distance < 0.1
    files, labels = files_and_labels(copy_some(novel, tmp_path / "unseen", slice(3, 7)))
    assert np.mean(fitted.predict(files) == labels) >= 0.85
    assert fitted.is_unfamiliar(files_and_labels(drawn_data / "letters")[0][::50]).mean() > 0.5
