"""Fit on five images of five classes and label the rest, beside timm with a DataLoader and scikit-learn.

python benchmarks/labelling.py DATA
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import data_folder, race, show
from PIL import Image

from rayfsl.config.classifier import DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE

# Images to label, and the size that they are saved at.
CASES = {"25 small photos": (25, None), "350 small photos": (350, None), "100 photos of 12 MP": (100, (4000, 3000))}
PLAIN = f"""
import csv, timm, torch
from sklearn.linear_model import LogisticRegression
from torchvision.datasets import ImageFolder

model = timm.create_model("{DEFAULT_BACKBONE}", pretrained=True, num_classes=0, img_size={DEFAULT_IMAGE_SIZE}).eval()
size = {{"input_size": (3, {DEFAULT_IMAGE_SIZE}, {DEFAULT_IMAGE_SIZE}), "crop_mode": "squash"}}
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | size)

@torch.inference_mode()
def embed(images):
    batches = torch.utils.data.DataLoader(images, 8, num_workers=1)
    return torch.nn.functional.normalize(torch.cat([model(batch) for batch, _ in batches])).numpy()

support, new = ImageFolder("support", transform), ImageFolder("new", transform)
labels = LogisticRegression().fit(embed(support), support.targets).predict(embed(new))
with open("plain.csv", "w") as file:
    csv.writer(file).writerows((path, support.classes[label]) for (path, _), label in zip(new.samples, labels))
"""
IN_PYTHON = "import rayfsl; rayfsl.FewShotClassifier().fit('support').predict('new')"
CONTENDERS = {
    "plain": [["-c", PLAIN]],
    "FewShotClassifier": [["-c", IN_PYTHON]],
    "fit, then predict": [
        ["-m", "rayfsl", *each.split()] for each in ("fit support --out model", "predict model new --out labels.csv")
    ],
}


def prepare(origin, folder, count, size):
    for each in sorted(origin.iterdir()):
        for number, file in enumerate(sorted(each.iterdir())[: 5 + count // 5]):
            (place := folder / ("support" if number < 5 else "new") / each.name).mkdir(parents=True, exist_ok=True)
            if size:
                Image.open(file).resize(size).save(place / file.name, quality=92)
            else:
                shutil.copy(file, place)


def run(commands, folder):
    for command in commands:
        subprocess.run([sys.executable, *command], cwd=folder, check=True, capture_output=True)


if __name__ == "__main__":
    data = data_folder(__doc__)
    for title, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            prepare(data / "mushrooms_web", Path(folder), *case)
            seconds, _ = race({name: partial(run, commands, folder) for name, commands in CONTENDERS.items()}, 1)
        for name in list(CONTENDERS)[1:]:
            details = f"{seconds[name]:.1f} s against {seconds['plain']:.1f} s"
            show(f"{title}, {name}", seconds["plain"] / seconds[name], at_least=2, details=details)
