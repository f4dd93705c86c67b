"""Names from the user's files stay text."""

import csv
import os
import shutil
import subprocess

import pytest
from support import Page

import rayfsl
from rayfsl.report.closing import print_outcome

TARGET = "=1+1 <img src=x> $\\bad{$ [red]猫\x1b"
CLASS = "<script>alert(1)<\\script> $^$"


@pytest.fixture(params=["run", "manyway"])
def results(request, quick, own_data):
    (own_data / "digits/digit_0").rename(own_data / "digits" / CLASS)
    settings = quick | {"data_root": own_data, "source": "photos", "ways": 10}
    settings |= {"methods": "simpleshot,auto"} if request.param == "manyway" else {"finetune.episodes": 0}
    return getattr(rayfsl, request.param)((own_data / "digits").rename(own_data / TARGET), **settings)


def test_names_stay_text_in_the_page_the_csv_and_the_terminal(results, quick, capsys):
    page = Page((quick["out"] / "report.html").read_text())
    assert TARGET in page.text and (CLASS in page.text) == (results.job == "manyway")
    assert "script" not in page.tags and all(address.startswith("data:") for address in page.addresses)
    assert {row["target"] for row in csv.DictReader((quick["out"] / "results.csv").open())} == {f"'{TARGET}"}
    print_outcome(results)
    assert "[red]猫\\x1b" in capsys.readouterr().out


def test_a_browser_shows_every_plot(results, quick, tmp_path):
    if not (chromium := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    # The page allows no script, so a frame around it looks at its pictures.
    (quick["out"] / "frame.html").write_text(
        '<iframe src="report.html" onload="document.body.textContent = \'widths \' + '
        '[...this.contentDocument.images].map(image => image.naturalWidth > 100)"></iframe>'
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'browser'}"]
    shown = subprocess.run(
        [*command, (quick["out"] / "frame.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    assert f"widths {'true' if results.job == 'run' else 'true,true,true'}<" in shown.stdout
