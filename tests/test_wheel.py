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
import importlib, logging, os, pkgutil, harness_plugin, review_queue, secondlook_cli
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
secondlook_cli.main(["report", predictions, "--out", "report.html"], standalone_mode=False)

import lm_eval.__main__, lm_eval.evaluator, lm_eval.tasks.manager
lm_eval.evaluator.add_env_info = lambda results: None  # It runs pip.
index = lm_eval.tasks.manager.TaskIndex  # Listing lm-eval's own tasks takes ten seconds.
files = index._iter_yaml_files
index._iter_yaml_files = lambda root: () if root.parent.name == "lm_eval" else files(root)
lm_eval.__main__.cli_evaluate()
assert logging.getLogger().level > logging.INFO, "a served run would print every request"
os.environ["SECONDLOOK_DATA"] = "nowhere"
lm_eval.__main__.cli_evaluate()
"""


@pytest.fixture
def unpacked(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    return tmp_path / "site"


def test_the_wheel_works_without_the_checkout(unpacked, tiny, own_folder, tmp_path):
    assert {path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"} == {
        "harness_plugin",
        "review_queue",
        "secondlook_cli.py",
        "secondlook.pth",
        "_secondlook_autoload.py",
    }
    predictions = ROOT / "tests" / "fixtures" / "release-0.1" / "predictions.jsonl"
    Path("goemotions").mkdir()
    Path("goemotions/test.tsv").write_text("Thank you!\t15\tx1\nHow sad.\t25\tx2\n")
    command = ["--model", "calibrated_hf", "--tasks", "goemotions"]
    given = {"PYTHONPATH": unpacked, "PREDICTIONS": predictions, "SECONDLOOK_DATA": tmp_path}
    done = subprocess.run(
        [sys.executable, "-c", EVERYTHING, *command, "--model_args", f"pretrained={tiny()}"],
        env=os.environ | given,
        capture_output=True,
        text=True,
    )
    assert "semantic" in done.stdout and Path("secondlook.db").exists(), done.stderr
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Cannot read nowhere/goemotions/test.tsv" in done.stderr.splitlines()[-1]
    assert "<svg" in (tmp_path / "report.html").read_text()
