import os
from functools import cache
from pathlib import Path

import pytest

os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the other cores run other tests
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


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
