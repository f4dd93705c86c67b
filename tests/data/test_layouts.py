"""Each benchmark's reader, on a small tree in its official layout."""

import csv
import hashlib
import json
import os
import pickle
import shutil
import tarfile
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import official_layouts
import pytest
from official_layouts import cifar_classes, class_folders, meta_dataset_split, pixels
from PIL import Image
from support import preprocessing
from torchvision import datasets

import rayfsl
from rayfsl.config.layouts import LAYOUTS
from rayfsl.config.locations import Dataset, parse_dataset
from rayfsl.data.decode import decode_all
from rayfsl.data.manifests import Columns
from rayfsl.data.reading import read_dataset
from rayfsl.errors import RayfslError


def listing(written, root, group=None, **fields):
    return read_dataset(Dataset(**parse_dataset(written, str(root)) | fields), None, Columns(group=group))


def read(*arguments, **options):
    return listing(*arguments, **options).images


def loaded(images, row):
    return images.loader.load(images.location, images.paths[row].as_py())


# Classes and images.
SIZES = {
    "mini-imagenet@train:mini-imagenet": (64, 256),
    "mini-imagenet@val:mini-imagenet": (16, 64),
    "cifar-fs@test:cifar-fs": (20, 80),
    "omniglot:omniglot": (150, 450),
    "md-omniglot@train:omniglot": (125, 375),
    "md-omniglot@val:omniglot": (25, 75),
    "md-omniglot:omniglot": (100, 300),
    "aircraft:aircraft": (100, 300),
    "md-aircraft:aircraft": (15, 60),
    "cub:cub": (200, 600),
    "cub@train:cub": (100, 300),
    "cub@test:cub": (50, 150),
    "md-cub:cub": (30, 90),
    "dtd:dtd": (47, 188),
    "md-dtd@train:dtd": (33, 132),
    "quickdraw:quickdraw": (345, 1380),
    "md-quickdraw@val:quickdraw": (52, 208),
    "fungi:fungi": (60, 180),
    "md-fungi:fungi": (7, 21),
    "flower:flower": (102, 306),
    "md-flower:flower": (16, 48),
    "gtsrb:gtsrb": (6, 36),
    "md-gtsrb:gtsrb": (6, 36),
    "mscoco:mscoco": (36, 196),
    "md-mscoco:mscoco": (20, 115),
    "cropdisease:cropdisease": (6, 24),
    "eurosat:eurosat": (6, 24),
    "isic:isic": (7, 28),
    "chestx:chestx": (7, 143),
    "imagenet-1k:imagenet-1k": (36, 144),
    "md-imagenet@val:imagenet-1k": (12, 48),
    "imagenet-21k:imagenet-21k": (22, 439),
    "imagenet-mnc:imagenet-21k": (18, 360),
    "imagenet-mnc@val:imagenet-21k": (2, 40),
}


def test_every_layout_is_tested():
    assert {written.split(":")[0].split("@")[0] for written in SIZES} == LAYOUTS.keys() - {"folders", "manifest"}


@pytest.mark.parametrize("written", SIZES)
def test_a_benchmark_is_read_and_decodes(written, downloads):
    found = listing(written, downloads)
    images = found.images
    assert (len(images.class_names), len(images)) == SIZES[written]
    assert not found.missing and images.groups is None and len(set(images.ids)) == len(images)
    assert (
        len(
            decode_all(pickle.loads(pickle.dumps(images.take(np.array([0, len(images) - 1])))), preprocessing(), 1).rows
        )
        == 2
    )


@pytest.mark.parametrize(
    "name", ["aircraft", "flower", "mscoco", "isic", "chestx", "fungi", "cub", "dtd", "gtsrb", "quickdraw"]
)
def test_a_download_is_recognised_without_its_name(name, downloads):
    found = listing(name, downloads)
    assert (
        np.array_equal(found.images.ids, read(f"{name}:{name}", downloads).ids)
        and f"benchmark {name}" in found.notes[0]
    )


def test_a_stray_label_file_does_not_make_class_folders_a_benchmark(real_data, own_data):
    shutil.copy(real_data / "labels/flowers/imagelabels.mat", own_data / "flowers")
    assert len(read("flowers", own_data).class_names) == 6


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_the_class_splits_are_the_published_ones(split, downloads, real_data):
    labels = real_data / "labels"
    for name, file in {"aircraft": "aircraft", "cub": "cu_birds", "dtd": "dtd", "quickdraw": "quickdraw"}.items():
        assert {*read(f"md-{name}@{split}:{name}", downloads).class_names} == {*meta_dataset_split(labels, file)[split]}
    assert {*read(f"md-flower@{split}:flower", downloads).class_names} == {
        each[:3] for each in meta_dataset_split(labels, "vgg_flower")[split]
    }
    for name, file in {"fungi": "fungi", "mscoco": "mscoco"}.items():
        if split != "train" or name == "fungi":
            expected = {*meta_dataset_split(labels, file)[split]} & {
                *read(f"{name}:{name}", downloads).class_names,
                "toaster",
            }
            assert {*read(f"md-{name}@{split}:{name}", downloads).class_names} == expected
    assert list(read(f"cifar-fs@{split}:cifar-fs", downloads).class_names) == cifar_classes(labels, split)


def test_the_whole_label_files_give_the_published_counts(real_data, tmp_path):
    for name in ("aircraft", "flowers", "mini_imagenet"):
        shutil.copytree(real_data / "labels" / name, tmp_path / name)
    expected = {
        "aircraft:aircraft": (100, 3333),
        "md-aircraft@train:aircraft": (70, 7000),
        "flower:flowers": (102, 8189),
    }
    for written, sizes in (expected | {"mini-imagenet@test:mini_imagenet": (20, 12_000)}).items():
        found = listing(written, tmp_path)
        assert (len(found.images.class_names), len(found.missing)) == sizes
    assert "F/A-18" in read("aircraft:aircraft", tmp_path).class_names
    images = read("flower:flowers", tmp_path)
    assert images.class_names[images.labels[images.paths.to_pylist().index("jpg/image_00001.jpg")]] == "077"


def test_isic_and_chestx_follow_their_columns_in_any_published_order(real_data, tmp_path):
    labels = real_data / "labels"
    shutil.copy(
        labels / "isic/ISIC2018_Task3_Training_GroundTruth.reordered.csv",
        tmp_path / "ISIC2018_Task3_Training_GroundTruth.csv",
    )
    diagnoses = {
        row["image_id"]: row["dx"]
        for row in csv.DictReader((labels / "isic/HAM10000_metadata.csv").read_text().splitlines())
    }
    images = read("isic:.", tmp_path)
    assert [images.class_names[label].lower() for label in images.labels] == [
        diagnoses[path[:-4]] for path in images.paths.to_pylist()
    ]
    lines = (
        shutil.copy(labels / "chestx/sample_labels.csv", tmp_path / "Data_Entry_2017_v2020.csv")
        .read_text()
        .splitlines()
    )
    images, counts = read("chestx:.", tmp_path), Counter(line.split(",")[1] for line in lines)
    assert (
        images.class_sizes.tolist() == [counts[name] for name in images.class_names]
        and "Pneumonia" not in images.class_names
    )


def test_boxes_inversion_and_array_rows_give_the_right_pixels(downloads):
    labels = json.loads((downloads / "mscoco/annotations/instances_train2017.json").read_text())
    boxes = read("md-mscoco@val:mscoco", downloads)
    row = next(row for row, path in enumerate(boxes.paths.to_pylist()) if "#30093:" in path)
    assert next(each["bbox"] for each in labels["annotations"] if each["id"] == 30093) == [
        380.74,
        112.85,
        40.62,
        248.82,
    ]
    whole = np.asarray(Image.open(downloads / "mscoco/train2017/000000554625.jpg"))
    assert np.array_equal(loaded(boxes, row), whole[87:386, 376:425])
    inverted = read("md-omniglot:omniglot", downloads)
    original = Image.open(downloads / "omniglot" / inverted.paths[0].as_py().partition("#")[0])
    assert np.array_equal(loaded(inverted, 0), 255 * ~np.asarray(original))
    drawings = read("quickdraw:quickdraw", downloads)
    assert np.array_equal(loaded(drawings, 2), pixels(drawings.class_names[0], (4, 784))[2].reshape(28, 28))
    cifar = read("cifar-fs@train:cifar-fs", downloads)
    assert (cifar.class_names[0], cifar.paths[0].as_py()) == ("apple", "cifar-100-python/test#0")
    assert np.array_equal(np.asarray(loaded(cifar, 0))[..., 1].ravel(), pixels("test", (100, 3072))[0, 1024:2048])


def test_hierarchies_and_groups(downloads):
    imagenet = read("md-imagenet:imagenet-1k", downloads).hierarchy
    assert sorted(map(len, imagenet.sets)) == [6, 6, 12] and not imagenet.draws_ways
    assert [len(each) for each in read("md-omniglot:omniglot", downloads).hierarchy.sets] == [5] * 20
    assert (
        len(set(read("gtsrb", downloads, "track").groups)) == 18
        and len(set(read("mscoco", downloads, "photo").groups)) <= 16
    )
    patients = read("chestx", downloads, "patient")
    assert len(set(patients.groups)) == len({path[-16:-8] for path in patients.paths.to_pylist()}) < len(patients)
    with pytest.raises(RayfslError, match=r"asks for lesion, but .* has none"):
        read("isic", downloads, "lesion")


def test_the_mnc_split_is_seeded_and_drops_seen_and_small_classes(downloads):
    test, val = (set(read(f"imagenet-mnc@{split}:imagenet-21k", downloads).class_names) for split in ("test", "val"))
    assert not test & val and not {"n01440764", "n00000300"} & (test | val)
    assert set(read("imagenet-mnc:imagenet-21k", downloads, split_seed=1).class_names) != test


def test_the_other_published_forms(tmp_path):
    names, data = ["n01930112", "n01981276"], pixels("mini", (4, 84, 84, 3))
    forms = {
        "miniImageNet_category_split_test.pickle": {
            "data": data,
            "labels": [80, 81, 80, 81],
            "catname2label": dict(zip(names, (80, 81), strict=True)),
        },
        "mini-imagenet-cache-test.pkl": {
            "image_data": data,
            "class_dict": {names[0]: [0, 2], names[1]: np.array([1, 3])},
        },
        "test.pickle": {b"data": data, b"labels": np.array([7, 93, 7, 93])},
    }
    for protocol, (file, content) in enumerate(forms.items(), 3):
        (tmp_path / file).mkdir()
        (tmp_path / file / file).write_bytes(pickle.dumps(content, protocol))
        images = read(f"{'cifar-fs' if file == 'test.pickle' else 'mini-imagenet'}@test:{file}", tmp_path)
        assert list(images.class_names) == (["007", "093"] if file == "test.pickle" else names)
        assert np.array_equal([loaded(images, row) for row in range(4)], data[[0, 2, 1, 3]])
    for folder, name, layout in (
        ("test", names[0], "mini-imagenet"),
        ("data", "baby", "cifar-fs"),
        ("quickdraw", "wine_bottle", "md-quickdraw"),
    ):
        class_folders(tmp_path / layout / folder, [name, "n01532829"])
        assert read(f"{layout}@test:{layout}", tmp_path).class_names == (name,)


def test_a_second_copy_is_refused_and_strays_are_not_classes(downloads, tmp_path):
    for name in ("dtd", "dtd (1)"):
        shutil.copytree(downloads / "dtd/dtd", tmp_path / "twice" / name)
    with pytest.raises(RayfslError, match="twice, in dtd"):
        read("dtd:twice", tmp_path)
    shutil.copytree(downloads / "eurosat", tmp_path / "eurosat")
    official_layouts.picture(tmp_path / "eurosat/EuroSAT/overview.jpg")
    assert listing("eurosat:eurosat", tmp_path).notes == ["The benchmark itself has 10 classes"]
    assert len(read("eurosat:eurosat", tmp_path)) == 24 and not listing("md-dtd@train:dtd", downloads).notes
    class_folders(tmp_path / "mini", ["n01440764", "n01532829"])
    assert read("mini-imagenet@train:mini", tmp_path).class_names == ("n01532829",)


def test_a_pickle_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "test.pickle").write_bytes(pickle.dumps({"data": MakesAFolder()}))
    with pytest.raises(RayfslError, match=r"asks to run posix\.mkdir"):
        read("cifar-fs@test:.", tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("mini-imagenet", "has the splits train, val, test. Name one"),
        ("aircraft:dtd", "has no images_variant_test.txt. Expected, for aircraft: images/ beside"),
        ("omniglot:dtd", "no images of this benchmark"),
        ("dtd@test:dtd", "dtd has no splits"),
        ("md-mscoco@train:mscoco", "has the splits val, test"),
        ("aircraf:aircraft", "there is no layout 'aircraf'"),
        ("cropdisease", "holds the splits test, train"),
        ("chestx/Data_Entry_2017.csv", "has no column named path"),
        ("flower/flowers-102/imagelabels.mat", "is a file"),
    ],
)
def test_a_wrong_place_or_name_gets_a_message(written, message, downloads):
    with pytest.raises(RayfslError, match=message):
        rayfsl.check(written, data_root=downloads)


def test_download_fetches_what_torchvision_can_and_says_where_the_rest_is(real_data, tmp_path, monkeypatch):
    official_layouts.dtd(tmp_path / "packed", real_data / "labels")
    with tarfile.open(archive := tmp_path / "dtd-r1.0.1.tar.gz", "w:gz") as packed:
        packed.add(tmp_path / "packed/dtd", "dtd")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.DTD, "_URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        with pytest.raises(RayfslError, match=r"Fetching dtd failed .* Get it from Describable"):
            rayfsl.download("dtd", out=tmp_path / "data")
        monkeypatch.setattr(datasets.DTD, "_MD5", hashlib.md5(archive.read_bytes()).hexdigest())
        with pytest.raises(rayfsl.IncompleteJobError, match=r"chestx cannot be fetched .* Data_Entry_2017") as raised:
            rayfsl.download(["chestx", "md-dtd"], out=tmp_path / "data")
        server.shutdown()
    assert len(read(f"md-dtd:{raised.value.results.fetched['md-dtd']}", tmp_path)) == 28
