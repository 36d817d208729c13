import os
import re
from functools import cache
from pathlib import Path

import pytest

os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the other cores run other tests
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
QUICK = re.compile(
    r"tests/(test_docs|test_released_surface"
    r"|harness_plugin/(core|metrics|files/test_(real_exports|predictions_file)|methods/test_semantic"
    r"|calibration/test_routing|backends/hf/test_(layout|winners)|backends/openai/test_voting"
    r"|harness/test_(resuming|hint_placement|drop_in.py::test_(every_kind|samples|cached))"
    r"|harness/test_run.py::test_(the_command|every_method|a_group|predict_only))"
    r"|review_queue/(contract|rates|intake/test_(lines|storing)|review/test_decisions))"
)
"""A walk through every layer, with no download, no browser and no database server."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if QUICK.match(item.nodeid) and "postgresql" not in item.nodeid:
            item.add_marker("quick")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("llama")` is the folder of a tiny random model. See tests/tiny.py for the others."""

    @cache
    def folder(architecture="llama", seed=0):
        from tests.tiny import save

        return save(architecture, tmp_path_factory.mktemp(architecture), seed)

    return folder


@pytest.fixture(scope="session")
def smollm2():
    """SmolLM2-135M-Instruct as an lm-eval model, loaded once. Leave it as it was found."""
    from harness_plugin.harness.calibrated_hf import CalibratedHF

    return CalibratedHF("HuggingFaceTB/SmolLM2-135M-Instruct", methods="softmax", queue="off")


@pytest.fixture
def shared_data(monkeypatch):
    """The public data sets, as SECONDLOOK_DATA."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    monkeypatch.setenv("SECONDLOOK_DATA", str(SHARED_DATA))
    return SHARED_DATA


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SECONDLOOK_DB", raising=False)
