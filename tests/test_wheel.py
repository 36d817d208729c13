"""A wheel moves some files, which the editable install of the other tests would not notice."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]

EVERYTHING = """
import importlib, os, pkgutil, harness_plugin, review_queue, secondlook_cli
for package in (harness_plugin, review_queue):
    assert package.__file__.startswith(os.environ["PYTHONPATH"]), package.__file__
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)

from harness_plugin import tasks
from review_queue.db.engine import open_database
from review_queue.web.app import create_app

assert len(tasks.label_set("goemotions").names) == 28
with open_database("sqlite:///queue.db") as database:
    client = create_app(database).test_client()
    assert client.get("/login").status_code == client.get("/static/review.js").status_code == 200
predictions = os.environ["PREDICTIONS"]
secondlook_cli.main(["report", predictions, "--out", "report.html"])
"""


@pytest.fixture
def unpacked(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    return tmp_path / "site"


def test_the_wheel_works_without_the_checkout(unpacked, tmp_path):
    assert {path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"} == {
        "harness_plugin",
        "review_queue",
        "secondlook_cli.py",
        "secondlook.pth",
        "_secondlook_autoload.py",
    }
    predictions = ROOT / "tests" / "fixtures" / "release-0.1" / "predictions.jsonl"
    done = subprocess.run(
        [sys.executable, "-c", EVERYTHING],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(unpacked), "PREDICTIONS": str(predictions)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "<svg" in (tmp_path / "report.html").read_text()
