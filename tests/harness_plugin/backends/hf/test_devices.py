"""What a GPU needs, as far as it can be checked without one."""

import gc
import weakref
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from harness_plugin import SecondlookError, tasks
from harness_plugin.backends.hf import attention, readings
from harness_plugin.backends.hf.attention import ALIGNMENT, cuda_attention
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.backends.hf.mlp_outputs import MlpOutput, decoder_layers
from harness_plugin.backends.hf.overlap import in_turns
from harness_plugin.backends.hf.planner import Planned
from harness_plugin.backends.hf.runners import sample_requests
from harness_plugin.backends.hf.t5 import T5Runner
from harness_plugin.backends.hf.tree import TreeRunner
from harness_plugin.backends.hf.trie import LabelTrie, Request
from harness_plugin.core.settings import Settings

QUESTIONS = [tasks.label_set("goemotions_ekman").question("the day " * n) for n in range(1, 8)]


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.seen.append((function, args, result))
        return result


def tensors(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from tensors(value)
        elif isinstance(value, torch.Tensor):
            yield value


def checked_cuda_attention(query, key, value, mask, *, scale, **_):
    if mask is not None:
        assert mask.dtype == query.dtype
        assert mask.stride(3) == 1
        assert mask.stride(0) % ALIGNMENT == mask.stride(2) % ALIGNMENT == 0
    assert all(x.stride(3) == 1 and x.shape[:2] == query.shape[:2] for x in (query, key, value))
    return cuda_attention(query, key, value, mask, scale=scale)


@pytest.mark.parametrize("architecture", ["qwen3", "t5"])
@torch.no_grad()
def test_a_batch_is_queued_without_waiting_for_the_device(tiny, architecture, monkeypatch):
    """A tensor on the meta device has no values, so whatever would wait for one fails."""
    config = transformers.AutoConfig.from_pretrained(tiny(architecture))
    t5 = config.is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if t5 else transformers.AutoModelForCausalLM
    with torch.device("meta"):
        model = kind.from_config(config, dtype=torch.bfloat16).eval()
    mlps = [(x.layer[2].DenseReluDense if t5 else x.mlp,) for x in decoder_layers(model)]
    downloads = []
    monkeypatch.setattr(readings, "Download", lambda found, device: downloads.append(found))
    monkeypatch.setattr(attention, "attention", checked_cuda_attention)
    first, second, variant = sample_requests(model)

    with Operations() as operations:
        batch = (T5Runner(model, 1000) if t5 else TreeRunner(model)).start(first.context[:3])
        found = batch.run([first, second], np.arange(2), [MlpOutput(x, 1) for x in mlps])
        readings.Readings(found, [first.trie] * 2, top_k=5, hidden=True)
        readings.Readings(batch.run([variant], np.arange(1), []), [variant.trie])

    assert [list(x) for x in downloads] == [
        ["steps", "best", "top_tokens", "top_probs", "hidden", "gram"],
        ["steps", "best"],
    ]
    assert downloads[0]["gram"].shape == (2, 3, 3)
    uploads = (torch.ops.aten._to_copy.default, torch.ops.aten.lift_fresh.default)
    for function, args, _ in operations.seen:
        assert function in uploads or all(x.is_meta for x in tensors(args) if x.dim()), function


@torch.no_grad()
def test_the_prefix_is_not_copied_and_the_last_layer_runs_only_where_it_is_read(tiny):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny())
    prefix, trie = list(range(10, 311)), LabelTrie([(1,), (2, 3)])
    requests = [Request([*prefix, 5, 6, 7, token], trie) for token in range(8)]
    batch = TreeRunner(model).start(prefix)
    rows = []
    for layer in model.model.layers:
        layer.mlp.up_proj.register_forward_pre_hook(lambda _, args: rows.append(len(args[0])))
    with Operations() as operations:
        batch.run(requests, np.arange(8), [])
    assert rows == [40, 40, 16]
    made = tensors(result for function, _, result in operations.seen if not function.is_view)
    assert not [x.shape for x in made if any(len(prefix) <= size < 400 for size in x.shape)]


def test_the_next_batch_is_started_before_the_host_waits():
    events = []

    def steps(batch):
        (name,) = batch.jobs
        events.append(f"start {name}")
        yield
        events.append(f"wait for {name}")
        return [name]

    done = in_turns([Planned(None, [], [x]) for x in "abc"], steps, nullcontext, at_once=2)
    assert [results for _, results in done] == [["a"], ["b"], ["c"]]
    assert events == ["start a", "start b", "wait for a", "start c", "wait for b", "wait for c"]


def test_a_document_is_too_large_only_if_it_does_not_fit_alone():
    def run(*batches):
        in_use = []

        def steps(batch):
            if sum(in_use) + sum(batch.jobs) > 10:
                raise torch.OutOfMemoryError
            in_use.append(sum(batch.jobs))
            yield
            in_use.pop(0)
            return batch.jobs

        plan = [Planned(None, [], jobs) for jobs in batches]
        return [results for _, results in in_turns(plan, steps, nullcontext, at_once=2)]

    assert run([6], [7], [5, 4, 3]) == [[6], [7], [5], [4, 3]]
    with pytest.raises(SecondlookError, match="One document does not fit"):
        run([6], [11])


def test_batches_in_turns_give_the_same_evidence_and_free_their_memory_at_once(tiny, monkeypatch):
    model = LocalModel.load(Settings(), pretrained=tiny(), batch_size=2)
    expected = {index: x.model_dump_json() for index, x in model.answer(QUESTIONS)}
    passes, start = weakref.WeakSet(), attention.Pass.__init__
    monkeypatch.setattr(
        attention.Pass, "__init__", lambda self, *a, **k: passes.add(self) or start(self, *a, **k)
    )
    model._batches_at_once = 2
    gc.disable()
    try:
        for index, evidence in model.answer(QUESTIONS):
            assert evidence.model_dump_json() == expected.pop(index)
            assert len(passes) <= 1
    finally:
        gc.enable()
    assert not expected


@torch.no_grad()
def test_a_device_whose_kernel_fails_still_packs(tiny, monkeypatch):
    expected = dict(LocalModel.load(Settings(), pretrained=tiny()).answer(QUESTIONS))
    kernel = attention.attention

    def without_fused(*tensors, fused, **options):
        assert not fused
        return kernel(*tensors, fused=fused, **options)

    monkeypatch.setattr(attention, "attention", without_fused)
    model = LocalModel.load(Settings(), pretrained=tiny())
    assert model.path == "tree"
    for index, evidence in model.answer(QUESTIONS):
        np.testing.assert_allclose(
            evidence.loglikelihoods, expected[index].loglikelihoods, atol=1e-4
        )


@pytest.mark.parametrize("architecture", ["t5", "bloom"])
def test_cudnn_gets_no_attention_to_plan(tiny, architecture):
    model, allowed = LocalModel.load(Settings(), pretrained=tiny(architecture)), set()
    head = model._model.get_output_embeddings()
    head.register_forward_hook(lambda *_: allowed.add(torch.backends.cuda.cudnn_sdp_enabled()))
    list(model.answer(QUESTIONS[:1]))
    assert allowed == {False} and torch.backends.cuda.cudnn_sdp_enabled()
