import numpy as np
import pytest
import torch
from transformers.pytorch_utils import Conv1D

from harness_plugin import Classifier, SecondlookError
from harness_plugin.backends.hf import int8, loading
from harness_plugin.core.pool import difference

pytestmark = pytest.mark.skipif(not loading.has_onednn(), reason="int8 needs an x86 processor")
TEXTS = ["Thanks, that fixed it.", "What a stupid moron you are.", "The bus was late again today."]


@pytest.mark.parametrize("layer", [torch.nn.Linear(256, 64), Conv1D(128, 64)])
@torch.no_grad()
def test_a_token_is_near_its_exact_value_whatever_shares_its_batch(layer):
    torch.manual_seed(0)
    inputs = torch.randn(2, 5, 256 if isinstance(layer, torch.nn.Linear) else 64)
    inputs[0, 0] *= 1000
    exact = layer(inputs)
    int8._quantise_layer(layer, in_language_model=True)
    found = layer(inputs)
    assert ((found - exact).norm(dim=2) / exact.norm(dim=2)).max() < 0.03
    assert torch.equal(layer(inputs[1, 2:3]), found[1, 2:3])


def test_a_real_model_keeps_its_answers_and_is_another_source():
    exact, rounded = (
        Classifier(["fine", "insult"], model="google/flan-t5-small", dtype=x).score(TEXTS)
        for x in ("float32", "int8")
    )
    gaps = np.diff([[p.scores["insult"] for p in run] for run in (exact, rounded)], axis=0)
    assert 0 < np.abs(gaps).max() < 0.03
    assert "semantic" in rounded[0].methods
    assert difference(exact[0].source, rounded[0].source) == "dtype=unset, not dtype=int8"


def test_a_model_that_rounding_would_spoil_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(int8, "_WEIGHT_STEPS", 1)
    with pytest.raises(SecondlookError, match="is not accurate in int8"):
        Classifier(["a", "b"], model=tiny("t5"), dtype="int8")


def test_it_is_refused_on_an_accelerator():
    with pytest.raises(SecondlookError, match="device=cpu"):
        loading.choose_dtype("int8", "cuda")
