"""Where each benchmark comes from, and what its download looks like."""

from typing import Any, NamedTuple


class Origin(NamedTuple):
    where: str
    layout: str
    torchvision: tuple[tuple[str, dict[str, Any]], ...] = ()  # the datasets that fetch it, with their arguments


IMAGENET = "<WordNet id>/*.JPEG, with each class's archive unpacked"
ORIGINS = {
    "mini-imagenet": Origin(
        "a copy that the RFS or FRN repository links to, or ImageNet-1k with Ravi and Larochelle's lists",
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
