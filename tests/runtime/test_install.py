"""The demo and the classifier, installed outside the checkout. The dependencies come from this environment."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import read_results

pytestmark = pytest.mark.ray
CHECKOUT = Path(__file__).parents[2]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_package_runs(origin, drawn_data, tmp_path):
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", CHECKOUT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    elif shutil.which("git") and (CHECKOUT / ".git").exists():
        package = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert call(sys.executable, "-c", "import rayfsl; print(rayfsl.__file__)", **options).startswith(str(site))
    if origin == "wheel":
        for folder in sorted((drawn_data / "photos").iterdir())[:10:2]:
            for number, file in enumerate(sorted(folder.iterdir())[:6]):
                (place := tmp_path / (f"parts/{folder.name}" if number else "new")).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, place / f"{folder.name} {number}.png")
        assert "everyday photos" in call(site / "bin/rayfsl", "fit", "parts", "--out", "model", **options)
        call(site / "bin/rayfsl", "predict", "model", "new", "--out", "labels.csv", **options)
        rows = list(csv.DictReader((tmp_path / "labels.csv").read_text().splitlines()))
        assert len(rows) == 5 and sum(row["path"] == f"new/{row['label']} 0.png" for row in rows) >= 4
    call(site / "bin/rayfsl", "demo", **options)
    results = read_results(tmp_path / "out/demo")
    assert {target["region"] for target in results["targets"]} == {"near", "far-easy", "far-hard"}
    assert "sklearn_digits" in (tmp_path / "out/demo/report.html").read_text()
