"""A GPU against the CPU, which the other tests hold against stock `hf`."""

import numpy as np
import pytest
import torch
import transformers

from harness_plugin import Classifier, tasks
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.core.settings import Settings
from tests.tiny import ARCHITECTURES, SIZES, tokenizer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

TEXTS = ["the day was good " * n for n in range(1, 8)]
QUESTIONS = [tasks.label_set("goemotions_ekman").question(text) for text in TEXTS]


def answered(folder, device, dtype):
    model = LocalModel.load(Settings(), pretrained=folder, device=device, dtype=dtype, batch_size=3)
    found = dict(model.answer(QUESTIONS))
    return model.path, [found[index] for index in range(len(QUESTIONS))]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_float32_gives_the_evidence_of_the_cpu(tiny, architecture):
    path, expected = answered(tiny(architecture), "cpu", "float32")
    own_path, found = answered(tiny(architecture), "cuda", "float32")
    assert own_path == path
    for ours, exact in zip(found, expected, strict=True):
        assert ours.missing == exact.missing
        np.testing.assert_allclose(ours.loglikelihoods, exact.loglikelihoods, atol=1e-3)
        np.testing.assert_allclose(ours.hidden, exact.hidden, atol=1e-2, rtol=1e-2)
        for hint, same in zip(ours.distracted, exact.distracted, strict=True):
            assert hint.answer == same.answer
            assert hint.confidence == pytest.approx(same.confidence, abs=2e-3)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_half_precision_keeps_the_fast_path_and_all_the_evidence(tiny, architecture, dtype):
    path, expected = answered(tiny(architecture), "cpu", "float32")
    own_path, found = answered(tiny(architecture), "cuda", dtype)
    assert own_path == path
    for ours, exact in zip(found, expected, strict=True):
        assert ours.missing == exact.missing and len(ours.distracted) == 3
    # The mean, since rounding can send one token of a mixture to another expert.
    ours, exact = (np.array([x.loglikelihoods for x in each]) for each in (found, expected))
    assert np.abs(ours / exact - 1).mean() < 0.05


@pytest.mark.parametrize("kind", ["BertModel", "BertForSequenceClassification"])
def test_an_encoder_gives_the_evidence_of_the_cpu(tmp_path, kind):
    labels = {0: "joy", 1: "anger"}
    tokenizer().save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(tokenizer()), id2label=labels, **SIZES)
    getattr(transformers, kind)(config).save_pretrained(tmp_path)
    expected, found = (
        Classifier([*labels.values()], model=str(tmp_path), device=device).score(TEXTS)
        for device in ("cpu", "cuda")
    )
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.evidence.hidden, exact.evidence.hidden, atol=0.15)
        assert ours.confidence == pytest.approx(exact.confidence, abs=0.05)
