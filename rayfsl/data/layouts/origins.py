"""Where each benchmark comes from, and what its download looks like."""

from typing import Any, NamedTuple


class Origin(NamedTuple):
    where: str
    layout: str
    torchvision: tuple[tuple[str, dict[str, Any]], ...] = ()  # the datasets that fetch it, with their arguments


IMAGENET = "<WordNet id>/*.JPEG, with each class's archive unpacked"
ORIGINS = {
    "mini-imagenet": Origin(
        "a copy that the RFS or FRN repository links to",
        "<WordNet id>/*.jpg; or train.csv, val.csv and test.csv beside images/; or the RFS or cache pickles",
    ),
    "cifar-fs": Origin(
        "CIFAR-100, from the University of Toronto",
        "cifar-100-python/; or <class>/*.png; or train.pickle, val.pickle and test.pickle",
        (("CIFAR100", {}),),
    ),
    "omniglot": Origin(
        "github.com/brendenlake/omniglot",
        "images_background/ and images_evaluation/, each with <alphabet>/character<n>/*.png",
        (("Omniglot", {"background": True}), ("Omniglot", {"background": False})),
    ),
    "aircraft": Origin(
        "FGVC-Aircraft, from Oxford's Visual Geometry Group",
        "images/ beside images_variant_test.txt, images_variant_trainval.txt and images_box.txt",
        (("FGVCAircraft", {}),),
    ),
    "cub": Origin("CUB-200-2011, from Caltech's vision group", "images/<number>.<name>/*.jpg"),
    "dtd": Origin("Describable Textures, from Oxford's Visual Geometry Group", "images/<class>/*.jpg", (("DTD", {}),)),
    "quickdraw": Origin(
        "github.com/googlecreativelab/quickdraw-dataset, as NumPy bitmaps", "<class>.npy; or <class>/*.png"
    ),
    "fungi": Origin("the FGVCx Fungi challenge of 2018", "images/ beside train.json and val.json"),
    "flower": Origin(
        "Flowers-102, from Oxford's Visual Geometry Group", "jpg/ beside imagelabels.mat", (("Flowers102", {}),)
    ),
    "gtsrb": Origin(
        "benchmark.ini.rub.de; torchvision's archive has 26,640 of the papers' 39,209 images",
        "Final_Training/Images/<class>/*.ppm; or Training/<class>/*.ppm",
        (("GTSRB", {}),),
    ),
    "mscoco": Origin(
        "cocodataset.org",
        "val2017/ with instances_val2017.json; for md-mscoco, train2017/ with instances_train2017.json",
    ),
    "cropdisease": Origin("Kaggle's saroz014/plant-disease", "train/<crop>___<condition>/*.JPG"),
    "eurosat": Origin("github.com/phelber/EuroSAT, in RGB", "<Class>/*.jpg", (("EuroSAT", {}),)),
    "isic": Origin(
        "task 3 of the ISIC challenge of 2018",
        "ISIC2018_Task3_Training_Input/ and ISIC2018_Task3_Training_GroundTruth.csv",
    ),
    "chestx": Origin(
        "ChestX-ray14, from the NIH Clinical Center", "Data_Entry_2017.csv, and the PNG files in any folders"
    ),
    "imagenet": Origin("image-net.org", f"{IMAGENET}, and wordnet.is_a.txt"),
    "imagenet-1k": Origin("image-net.org, ILSVRC 2012", IMAGENET),
    "imagenet-21k": Origin("image-net.org, the winter 2021 release", IMAGENET),
    "imagenet-mnc": Origin("ImageNet-21K at image-net.org, the winter 2021 release", IMAGENET),
}
FOLDERS = {"imagenet": "imagenet-1k", "imagenet-mnc": "imagenet-21k"}  # in the recipes, where it is not the name

# Published counts of classes: in all, or for training, validation and test.
CLASSES: dict[str, int | tuple[int, int, int]] = {
    **dict.fromkeys(["mini-imagenet", "cifar-fs"], (64, 16, 20)),
    "omniglot": 964,
    "aircraft": 100,
    "cub": 200,
    "dtd": 47,
    "quickdraw": 345,
    "fungi": 1394,
    "flower": 102,
    "gtsrb": 43,
    "md-gtsrb": 43,
    "mscoco": 77,
    "cropdisease": 38,
    "eurosat": 10,
    "isic": 7,
    "chestx": 7,
    "imagenet-1k": 1000,
    "imagenet-21k": 19_167,
    "imagenet-mnc": (0, 1712, 15_000),
    "md-imagenet": (712, 158, 130),
    "md-omniglot": (883, 81, 659),
    "md-aircraft": (70, 15, 15),
    "md-cub": (140, 30, 30),
    "md-dtd": (33, 7, 7),
    "md-quickdraw": (241, 52, 52),
    "md-fungi": (994, 200, 200),
    "md-flower": (71, 15, 16),
    "md-mscoco": (0, 40, 40),
}
