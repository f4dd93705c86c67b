"""The demo, installed outside the checkout. The dependencies come from this environment."""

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
def test_the_installed_demo_runs(origin, tmp_path):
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
    call(site / "bin/rayfsl", "demo", **options)
    results = read_results(tmp_path / "out/demo")
    assert {target["region"] for target in results["targets"]} == {"near", "far-easy", "far-hard"}
    assert "sklearn_digits" in (tmp_path / "out/demo/report.html").read_text()
