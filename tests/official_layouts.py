"""A small tree of each benchmark as it is published, from the real label files where there are any."""

import csv
import json
import pickle
import shutil
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat, savemat
from timm.data import ImageNetInfo

PER_CLASS = 4
LARGE = (40, 30)


def pixels(name, shape):
    return np.random.default_rng(zlib.crc32(str(name).encode())).integers(0, 256, shape, np.uint8)


def picture(file, size=(8, 8), mode="RGB"):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(file.parts[-3:], (size[1], size[0], 3))).convert(mode).save(file)


def write_text(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))


def first_of_each(rows, label, count=PER_CLASS):
    seen = Counter()
    return [row for row in rows if seen.update([label(row)]) or seen[label(row)] <= count]


def class_folders(root, names, suffix="jpg", count=PER_CLASS, mode="RGB"):
    for name in names:
        for number in range(count):
            picture(root / name / f"{Path(name).name}_{number}.{suffix}", mode=mode)


def meta_dataset_split(labels, name):
    return json.loads((labels / f"meta_dataset_splits/{name}_splits.json").read_text().replace('"valid"', '"val"'))


def all_classes(labels, name):
    return sorted(each for names in meta_dataset_split(labels, name).values() for each in names)


def mini_imagenet(root, labels):
    for split in ("train", "val", "test"):
        header, *rows = (labels / f"mini_imagenet/{split}.csv").read_text().split()
        rows = first_of_each(rows, lambda row: row[-9:])
        write_text(root / f"{split}.csv", [header, *rows])
        for row in rows:
            picture(root / "images" / row.partition(",")[0])


def cifar_classes(labels, split):
    return sorted(name for _, name in json.loads((labels / f"cifar_fs/{split}.json").read_text()))


def cifar_fs(root, labels):
    names = sorted(name for split in ("train", "val", "test") for name in cifar_classes(labels, split))
    (folder := root / "cifar-100-python").mkdir(parents=True)
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": names}, 2))
    for part, count in (("train", 300), ("test", 100)):
        batch = {"data": pixels(part, (count, 3072)), "fine_labels": [number % 100 for number in range(count)]}
        (folder / part).write_bytes(pickle.dumps(batch, 2))


def omniglot(root, labels):
    for part in ("background", "evaluation"):
        alphabets = (labels / f"omniglot/{part}_alphabets.txt").read_text().split()
        names = [f"{alphabet}/character{number:02d}" for alphabet in alphabets for number in range(1, 6)]
        class_folders(root / f"omniglot-py/images_{part}", names, "png", 3, "1")


def aircraft(root, labels):
    folder, names = root / "fgvc-aircraft-2013b/data", set()
    for part, count in (("trainval", 1), ("test", 3)):
        rows = first_of_each(
            (labels / f"aircraft/images_variant_{part}.txt").read_text().splitlines(), lambda row: row[8:], count
        )
        write_text(folder / f"images_variant_{part}.txt", rows)
        names |= {row[:7] for row in rows}
    shutil.copy(labels / "aircraft/images_box.txt", folder)
    for name in names:
        picture(folder / f"images/{name}.jpg", LARGE)


def cub(root, labels):
    shutil.copytree(labels / "cub", root / "CUB_200_2011")
    paths = [line.split()[1] for line in (labels / "cub/images.txt").read_text().splitlines()]
    for path in first_of_each(paths, lambda path: path[:3], 3):
        picture(root / "CUB_200_2011/images" / path)


def dtd(root, labels):
    class_folders(root / "dtd/images", all_classes(labels, "dtd"))
    write_text(root / "dtd/images/waffled/.directory", ["[Dolphin]"])
    write_text(root / "dtd/labels/train1.txt", ["banded/banded_0.jpg"])


def quickdraw(root, labels):
    root.mkdir()
    for name in all_classes(labels, "quickdraw"):
        np.save(root / f"{name}.npy", pixels(name, (PER_CLASS, 784)))


def fungi(root, labels):
    names = all_classes(labels, "fungi")
    categories = [{"id": int(name[:4]), "name": name[5:]} for name in names]
    for part, numbers in (("train", (0, 1)), ("val", (2,))):
        content = {"categories": categories, "images": [], "annotations": []}
        for category, number in ((category, number) for category in categories[:60] for number in numbers):
            identity, path = (
                3 * category["id"] + number,
                f"images/{category['id']}_{category['name'].replace(' ', '_')}/{number}.JPG",
            )
            content["images"].append({"id": identity, "file_name": path})
            content["annotations"].append({"image_id": identity, "category_id": category["id"]})
            picture(root / path)
        write_text(root / f"{part}.json", [json.dumps(content)])


def flower(root, labels):
    classes = np.array(first_of_each(loadmat(labels / "flowers/imagelabels.mat")["labels"][0], int, 3))
    for number in range(len(classes)):
        picture(root / f"flowers-102/jpg/image_{number + 1:05d}.jpg")
    savemat(root / "flowers-102/imagelabels.mat", {"labels": classes[None]})


def gtsrb(root, labels):
    for label in range(6):
        folder, table = root / f"GTSRB/Final_Training/Images/{label:05d}", labels / "gtsrb/GT-00014.csv"
        names = [row["Filename"] for row in csv.DictReader(table.read_text().splitlines(), delimiter=";")]
        for name in first_of_each(names, lambda name: name[:5], 2)[:6]:
            picture(folder / name)
        shutil.copy(table, folder / f"GT-{label:05d}.csv")
    picture(root / "GTSRB/Final_Test/Images/00000.ppm")


def mscoco(root, labels):
    (root / "annotations").mkdir(parents=True)
    for part in ("train2017", "val2017"):
        file = Path(
            shutil.copy(labels / "coco/instances_train2017_small.json", root / f"annotations/instances_{part}.json")
        )
        for image in json.loads(file.read_text())["images"]:
            picture(root / part / image["file_name"], (image["width"], image["height"]))


def cropdisease(root, labels):
    for part in ("train", "test"):
        class_folders(root / "dataset" / part, [f"Corn_(maize)___Blight {number}" for number in range(6)], "JPG")


def eurosat(root, labels):
    class_folders(root / "2750", ["AnnualCrop", "Forest", "Highway", "Pasture", "River", "SeaLake"])


def isic(root, labels):
    header, *rows = (labels / "isic/ISIC2018_Task3_Test_GroundTruth.csv").read_text().split()
    rows = first_of_each(rows, lambda row: row[13:])
    write_text(root / "ISIC2018_Task3_Training_GroundTruth/ISIC2018_Task3_Training_GroundTruth.csv", [header, *rows])
    for row in rows:
        picture(root / f"ISIC2018_Task3_Training_Input/{row[:12]}.jpg")


def chestx(root, labels):
    lines = (labels / "chestx/Data_Entry_2017.csv").read_text().splitlines()
    write_text(root / "Data_Entry_2017.csv", lines)
    for number, line in enumerate(lines[1:]):
        picture(root / f"images_{number % 2 + 1:03d}/images" / line.partition(",")[0], mode="L")


def imagenet_1k(root, labels):
    """Its WordNet is made up: six classes under each of two nodes of each split."""
    names, edges = ImageNetInfo().label_names()[:36], []
    for number, top in enumerate(("n00000009", "n02075296", "n03183080")):
        edges.append(f"n00000001 {top}")
        for half in (2 * number, 2 * number + 1):
            edges += [f"{top} n0000010{half}", *(f"n0000010{half} {name}" for name in names[6 * half : 6 * half + 6])]
    class_folders(root / "train", names, "JPEG")
    class_folders(root / "val", names[:2], "JPEG")
    write_text(root / "wordnet.is_a.txt", edges)


def imagenet_21k(root, labels):
    class_folders(root, [*(f"n000002{number:02d}" for number in range(20)), "n01440764"], "JPEG", 20)
    class_folders(root, ["n00000300"], "JPEG", 19)


def write(root, labels):
    for each in (
        mini_imagenet,
        cifar_fs,
        omniglot,
        aircraft,
        cub,
        dtd,
        quickdraw,
        fungi,
        flower,
        gtsrb,
        mscoco,
        cropdisease,
        eurosat,
        isic,
        chestx,
        imagenet_1k,
        imagenet_21k,
    ):
        each(root / each.__name__.replace("_", "-"), labels)
    return root
