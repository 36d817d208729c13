"""The captured MLP outputs, against the residual stream that transformers computes."""

import numpy as np
import pytest
import torch

from harness_plugin.backends.hf.mlp_outputs import find_mlp_outputs
from harness_plugin.backends.hf.plain import PlainRunner
from harness_plugin.backends.hf.runners import fastest_exact, sample_requests
from harness_plugin.backends.hf.trie import LabelTrie, Request
from harness_plugin.core.questions import Question
from harness_plugin.core.trajectory_features import features
from harness_plugin.harness.calibrated_hf import CalibratedHF

# For each architecture: its layers, and in a layer what attention adds to the stream.
LLAMA = ("model.layers", ["self_attn"])
STREAMS = {
    **dict.fromkeys(["llama", "qwen3", "phi3", "phi4_mini", "moe"], LLAMA),
    **dict.fromkeys(["gemma2", "gemma3"], ("model.layers", ["post_attention_layernorm"])),
    "lfm2": ("model.layers", ["self_attn", "conv"]),
    "qwen3_5": ("model.layers", ["self_attn", "linear_attn"]),
    "gpt2": ("transformer.h", ["attn"]),
    "gpt_neox": ("gpt_neox.layers", ["attention"]),
    "bloom": ("transformer.h", ["self_attention.dense"]),
    "t5": ("decoder.block", ["layer.0.SelfAttention", "layer.1.EncDecAttention"]),
}

ONE = np.arange(1)


def last(output):
    return (output[0] if isinstance(output, tuple) else output)[0, -1].clone()


def mlp_outputs_of(model):
    plain = PlainRunner(model, 1000)
    return plain, find_mlp_outputs(model, lambda: plain.run(sample_requests(model)[:1], ONE, []))


@pytest.mark.parametrize("architecture", STREAMS)
@torch.no_grad()
def test_mlp_outputs_add_up_to_the_residual_stream(tiny, architecture):
    lm = CalibratedHF(tiny(architecture))
    model = lm.model
    question = Question("the film ", "was good", "", "\nanswer", ("a", "b"), (" joy", " annoyed"))
    context = lm.tok_encode(question.prompt)
    plain, mlp_outputs = mlp_outputs_of(model)
    batch = fastest_exact(model, plain, 1000).start(context[:2])
    mlp = batch.run([Request(context, LabelTrie([(7,), (8, 9)]))], ONE, mlp_outputs).mlp_outputs[0]
    ((_, evidence),) = lm.engine.answer([question])

    path, attention = STREAMS[architecture]
    layers = model.get_submodule(path)
    others, ends = [], []
    layers[0].register_forward_pre_hook(lambda _, args: others.append(last(args[0])))
    layers[-1].register_forward_hook(lambda _, args, output: ends.append(last(output)))
    for module in (x for layer in layers for name, x in layer.named_modules() if name in attention):
        module.register_forward_hook(lambda _, args, output: others.append(last(output)))
    start = {"decoder_input_ids": torch.tensor([[0]])} if architecture == "t5" else {}
    logits = model(torch.tensor([context]), **start).logits[0, -1]

    assert len(mlp) == len(layers)
    torch.testing.assert_close(sum(others) + mlp.sum(0), ends[0], atol=1e-3, rtol=1e-4)
    gram = (mlp.double() @ mlp.double().T).numpy()
    np.testing.assert_allclose(evidence.features, features(gram), atol=2e-3)
    from_hidden = model.get_output_embeddings()(torch.tensor(evidence.hidden).float())
    torch.testing.assert_close(from_hidden, logits, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("architecture", "parts", "scale"),
    [
        ("gemma4", ["post_feedforward_layernorm"], 0.8),
        ("granite4", ["shared_mlp"], 0.5),
        ("granite4_hybrid", ["shared_mlp", "block_sparse_moe"], 0.5),
    ],
)
@torch.no_grad()
def test_mlp_outputs_that_a_layer_scales_or_adds_together(tiny, architecture, parts, scale):
    lm = CalibratedHF(tiny(architecture))
    question = Question("the film ", "was good", "", "\nanswer", ("a", "b"), (" joy", " annoyed"))
    ((_, evidence),) = lm.engine.answer([question])
    layers, outputs = lm.model.model.layers, []
    for module in (layer.get_submodule(name) for layer in layers for name in parts):
        module.register_forward_hook(lambda _, args, output: outputs.append(last(output)))
    lm.model(torch.tensor([lm.tok_encode(question.prompt)]))
    mlp = scale * torch.stack(outputs).view(len(layers), len(parts), -1).sum(1).double()
    np.testing.assert_allclose(evidence.features, features((mlp @ mlp.T).numpy()), atol=2e-3)


@pytest.mark.parametrize("architecture", ["mamba", "bart"])
@torch.no_grad()
def test_no_mlp_outputs_without_a_sum_of_mlp_and_attention(tiny, architecture):
    assert mlp_outputs_of(CalibratedHF(tiny(architecture)).model)[1] is None
