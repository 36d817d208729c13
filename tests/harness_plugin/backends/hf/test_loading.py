"""Models that stock `hf` loads in its own ways, or not at all."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
import transformers
from torch import distributed, nn
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

from harness_plugin import SecondlookError
from harness_plugin.backends.hf.loading import (
    checkpoint_dtype,
    choose_dtype,
    is_ordinary,
    unsplit,
    weights_digest,
)
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import Settings
from harness_plugin.harness.calibrated_hf import CalibratedHF
from tests.tiny import GROUPED, tokenizer

QUESTION = LabelSet(name="x", labels=["joy", "anger"]).question("the film was good")


def evidence(engine):
    return next(engine.answer([QUESTION]))[1]


class Quantised(torch.Tensor):
    """Like torchao's weights, it wraps integers and a scale, and refuses most operations."""

    def __new__(cls, integers, scale):
        return cls._make_wrapper_subclass(cls, integers.shape, dtype=scale.dtype)

    def __init__(self, integers, scale):
        self.integers, self.scale = integers, scale

    def __tensor_flatten__(self):
        return ["integers", "scale"], None

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is nn.functional.linear:
            return function(args[0], args[1].integers * args[1].scale, *args[2:])
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        if function is not torch.ops.aten.detach.default:
            raise NotImplementedError(function)
        return cls(args[0].integers, args[0].scale)


def test_quantised_weights_run_and_are_told_apart(tiny):
    def quantised(seed):
        model = transformers.AutoModelForCausalLM.from_pretrained(tiny(seed=seed))
        for layer in (x for x in model.modules() if isinstance(x, nn.Linear)):
            weight = Quantised((layer.weight * 127).round().to(torch.int8), torch.tensor(1 / 127))
            layer.weight = nn.Parameter(weight, requires_grad=False)
        return model

    model = quantised(0)
    found = evidence(CalibratedHF(model, tokenizer=tokenizer()).engine)
    with torch.no_grad():
        logits = model(torch.tensor([tokenizer().encode(QUESTION.prompt)])).logits[0, -1]
    expected = logits.log_softmax(0)[tokenizer().encode(" joy anger")]
    np.testing.assert_allclose(found.loglikelihoods, expected, atol=1e-4)
    assert "quantised" in found.missing["semantic"]
    assert weights_digest(model.lm_head) != weights_digest(quantised(1).lm_head)


def test_weights_that_are_split_between_processes_keep_their_digest():
    layer = nn.Linear(8, 8)
    whole = weights_digest(layer)
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        split = distribute_tensor(layer.weight.detach(), init_device_mesh("cpu", (1,)), [Shard(1)])
        layer.weight = nn.Parameter(split)
        assert weights_digest(layer) == whole
        assert not is_ordinary(layer.weight)
        assert is_ordinary(unsplit(layer.weight))
    finally:
        distributed.destroy_process_group()


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_parallelize_on_a_cpu_gives_the_same_answers(tiny, architecture, tmp_path):
    whole = CalibratedHF(tiny(architecture)).engine
    spread = CalibratedHF(tiny(architecture), parallelize=True, offload_folder=tmp_path).engine
    np.testing.assert_allclose(
        evidence(spread).loglikelihoods, evidence(whole).loglikelihoods, atol=1e-4
    )
    other = CalibratedHF(tiny(architecture, seed=1), parallelize=True, offload_folder=tmp_path)
    assert other.engine.source("").settings["weights"] != spread.source("").settings["weights"]


@torch.no_grad()
def test_mistral_3_reads_text_without_images(tmp_path):
    words = tokenizer()
    text = GROUPED | {"model_type": "ministral3", "vocab_size": len(words), "pad_token_id": 0}
    vision = dict.fromkeys(["hidden_size", "intermediate_size", "image_size"], 16)
    vision |= {"num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
    config = transformers.Mistral3Config(text_config=text, vision_config=vision)
    model = transformers.Mistral3ForConditionalGeneration(config).eval()
    model.save_pretrained(tmp_path)
    words.save_pretrained(tmp_path)
    logits = model(torch.tensor([words.encode(QUESTION.prompt)])).logits[0, -1]
    expected = logits.log_softmax(0)[words.encode(" joy anger")]
    for engine in (
        LocalModel.load(Settings(), pretrained=str(tmp_path)),
        CalibratedHF(str(tmp_path)).engine,
    ):
        assert engine.path == "tree"
        np.testing.assert_allclose(evidence(engine).loglikelihoods, expected, atol=1e-4)
        assert len(evidence(engine).features) == 3


def test_a_slow_path_is_said_aloud(tiny, caplog):
    LocalModel.load(Settings(), pretrained=tiny("qwen3_5"))
    assert "Qwen3_5ForCausalLM takes the plain path" in caplog.text
    caplog.clear()
    windowed = LocalModel.load(Settings(), pretrained=tiny("gemma3"))
    assert "plain path" not in caplog.text
    evidence(windowed), evidence(windowed)
    assert caplog.text.count("Prompts of more than 16 tokens take the plain path") == 1


def test_lm_eval_refuses_a_sequence_classifier(tmp_path):
    transformers.BertConfig(architectures=["BertForSequenceClassification"]).save_pretrained(
        tmp_path
    )
    with pytest.raises(SecondlookError, match="secondlook score"):
        CalibratedHF(str(tmp_path))


@pytest.mark.parametrize(
    ("device", "stored", "expected"),
    [
        ("cuda:0", "bfloat16", torch.float32),
        ("cuda:0", "float16", "auto"),
        ("mps", "bfloat16", "auto"),
    ],
)
def test_a_card_without_bfloat16_gets_none(monkeypatch, device, stored, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda emulated: emulated)
    config = transformers.LlamaConfig(dtype=stored)
    assert checkpoint_dtype(choose_dtype(None, device), device, config) == expected


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated: 9")]
)
@pytest.mark.parametrize("step", ["from_pretrained", "forward"])
def test_a_model_that_does_not_fit_is_sent_to_the_cpu(tiny, monkeypatch, error, step):
    folder = tiny()
    monkeypatch.setattr(transformers.LlamaForCausalLM, step, Mock(side_effect=error))
    for load in (CalibratedHF, lambda name: LocalModel.load(Settings(), pretrained=name)):
        with pytest.raises(SecondlookError, match=r"does not fit .* device=cpu"):
            load(folder)
