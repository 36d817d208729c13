"""Half precision against float32, on the CPU."""

import numpy as np
import pytest
import torch
import transformers
from transformers.models.cohere.modeling_cohere import CohereLayerNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from harness_plugin import tasks
from harness_plugin.backends.hf import attention, kernels
from harness_plugin.backends.hf.attention import attention as kernel
from harness_plugin.backends.hf.layout import lay_out
from harness_plugin.backends.hf.mlp_outputs import find_mlp_outputs
from harness_plugin.backends.hf.trie import LabelTrie, Request
from harness_plugin.harness.calibrated_hf import CalibratedHF

LEAF = LabelTrie([(0,)])


@pytest.fixture(scope="module")
def real_attention(smollm2):
    """The length of a prefix, and each layer's queries, keys and values for one prompt. Most of a
    trained model's attention rests on the first token, which no random model shows."""
    layers = []

    def record(module, query, key, value, mask, **options):
        layers.append([x[0].transpose(0, 1).bfloat16() for x in (query, key, value)])
        return transformers.AttentionInterface()["sdpa"](module, query, key, value, mask, **options)

    question = tasks.label_set("goemotions_ekman").question("Why would anyone do that? Awful.")
    transformers.AttentionInterface.register("recording", record)
    smollm2.model.set_attn_implementation("recording")
    try:
        with torch.no_grad():
            smollm2.model(**smollm2.tokenizer(question.prompt, return_tensors="pt"))
    finally:
        smollm2.model.set_attn_implementation("sdpa")
    return len(smollm2.tokenizer.encode(question.before)), layers


def causal(query, key, value):
    heads = (x.transpose(0, 1)[None] for x in (query, key, value))
    output = torch.nn.functional.scaled_dot_product_attention(
        *heads, is_causal=True, enable_gqa=True
    )
    return output[0].transpose(0, 1)


@pytest.mark.parametrize("fused", [True, False])
def test_attention_beside_a_sink_is_as_near_float32_as_pytorchs(real_attention, fused):
    shared, layers = real_attention
    layout = lay_out([Request(list(range(len(layers[0][0]))), LEAF)], np.arange(1), shared, None)
    prefix = [(key[:shared], value[:shared]) for _, key, value in layers]
    current = attention.Pass(layout, prefix, None, keep=False, fused=fused)
    errors = []
    for layer in layers:
        exact = causal(*(x.float() for x in layer))[shared:]
        found = current.attend(*(x[shared:] for x in layer), None, None), causal(*layer)[shared:]
        errors.append([((x - exact).norm(dim=-1) / exact.norm(dim=-1)).mean() for x in found])
    ours, theirs = np.array(errors).T
    assert (ours < 1.6 * theirs).all() and ours.max() < 0.004


def test_the_unfused_kernel_takes_scores_that_float16_cannot_hold():
    large = torch.full((1, 1, 2, 8), 200, dtype=torch.float16)
    with torch.autocast("cpu", torch.float16):
        output, _ = kernel(large, large, large, None, scale=None, softcap=None, fused=False)
    assert torch.equal(output, large)


@pytest.mark.parametrize(("kind", "is_rms"), [(LlamaRMSNorm, True), (CohereLayerNorm, False)])
def test_a_norm_that_subtracts_the_mean_is_not_replaced(kind, is_rms):
    norm = kind(64).bfloat16()
    norm.weight.data.fill_(0.02)
    assert kernels._is_rms_norm(norm) == is_rms


@torch.no_grad()
def test_half_of_granites_mlp_is_not_taken_for_the_whole(tiny):
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tiny("granite4_hybrid"), dtype=torch.bfloat16
    )
    model.get_input_embeddings().weight.mul_(50)  # as trained: a layer adds little to the stream
    found = find_mlp_outputs(model, lambda: model(torch.arange(5, 14)[None], use_cache=False))
    assert [len(layer.modules) for layer in found] == [2, 2, 2]


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gpt2", "moe", "t5", "bart"])
def test_mixed_precision_gives_all_the_evidence(tiny, architecture):
    questions = [tasks.label_set("goemotions_ekman").question(text) for text in ("joy", "a day")]
    exact = CalibratedHF(tiny(architecture)).engine
    mixed = CalibratedHF(tiny(architecture), mixed_precision_dtype="bfloat16").engine
    assert mixed.path == exact.path
    expected = dict(exact.answer(questions))
    for index, found in mixed.answer(questions):
        assert found.missing == expected[index].missing and len(found.distracted) == 3
        np.testing.assert_allclose(found.loglikelihoods, expected[index].loglikelihoods, rtol=0.05)
