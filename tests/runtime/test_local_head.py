"""`cluster/local-head`, with a recipe submitted to it as the docs say."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from s3_server import free_port
from support import alive, descendants, is_loopback, read_results, wait_until

pytestmark = pytest.mark.ray
CHECKOUT = Path(__file__).parents[2]


def test_a_submitted_recipe_runs_on_a_head_that_stays_on_loopback(quick, tmp_path):
    recipe, log = tmp_path / "recipe.yaml", tmp_path / "log"
    recipe.write_text(json.dumps(quick | {"targets": "digits", "workers": 1}, default=str))
    ports = {"PORT": str(free_port()), "DASHBOARD_PORT": str(free_port())}
    with log.open("w") as output:
        command = [CHECKOUT / "cluster/local-head", "--object-store-memory", str(100 << 20)]
        head = subprocess.Popen(command, env=os.environ | ports, stdout=output, stderr=output)
    head.log = log
    try:
        wait_until(lambda: "Ray runtime started" in log.read_text(), head)
        settings = Path(log.read_text().splitlines()[0].split()[-1])
        script = 'source "$0" && ray job submit -- python "$@"'
        command = ["bash", "-c", script, settings, CHECKOUT / "jobs/entrypoint.py", recipe]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0 and len(read_results(quick["out"])["results"]) == 4, done.stdout + done.stderr
        listeners = []
        for child in alive(descendants(head)):
            with suppress(psutil.NoSuchProcess):
                listeners += [each.laddr for each in child.net_connections("inet") if each.status == "LISTEN"]
        assert int(ports["DASHBOARD_PORT"]) in {each.port for each in listeners} and all(map(is_loopback, listeners))
    finally:
        head.terminate()
        head.wait(60)
    shutil.rmtree(settings.parent)
