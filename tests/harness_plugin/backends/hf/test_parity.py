"""The engine against stock `hf` and plain transformers, on every kind of architecture."""

import random

import numpy as np
import peft
import pytest
import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from harness_plugin import tasks
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.backends.hints import Hints
from harness_plugin.core.questions import Question
from harness_plugin.core.records import Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.harness.calibrated_hf import CalibratedHF
from tests.tiny import ARCHITECTURES, WORDS

PLAIN = {"bloom", "mamba", "bart", "sinks", "granite4_hybrid", "lfm2", "qwen3_5"}
LABELS = ["joy", "anger", "annoyance", "annoyed again", "not toxic yet", "x", "admiration"]
COMMENTS = ["I love this!", "Why would anyone do that to a dog? Awful people.", "ok"]


def random_questions(seed, count=7, longest=30):
    """Ragged choices of one to several tokens, after a shared instruction."""
    rng = random.Random(seed)
    for _ in range(count):
        labels = tuple(rng.sample(LABELS, rng.randint(2, 6)))
        text = " ".join(rng.choices(WORDS.split(), k=rng.randint(1, longest)))
        endings = tuple(f" {label}" for label in labels)
        yield Question("which label fits\n\ntext ", text, "", "\nanswer", labels, endings)


def requests(questions):
    pairs = [(x.prompt, ending) for x in questions for ending in x.continuations]
    return [Instance("loglikelihood", {}, pair, 0) for pair in pairs]


def scores(model, questions):
    found = dict(model.score(questions))
    return [found[index] for index in range(len(questions))]


def stock(folder, **options):
    return HFLM(folder, device="cpu", dtype="float32", **options)


def assert_same(ours, theirs):
    assert [value for value, _ in ours] == pytest.approx([value for value, _ in theirs], abs=1e-3)
    assert [greedy for _, greedy in ours] == [greedy for _, greedy in theirs]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_loglikelihoods_are_stock_hfs(tiny, architecture):
    questions = [*random_questions(1), *random_questions(2, count=2, longest=1)]
    model = LocalModel.load(Settings(), pretrained=tiny(architecture))
    assert (model.path == "plain") == (architecture in PLAIN)
    ours = [response for scored in scores(model, questions) for response in scored.responses]
    assert_same(ours, stock(tiny(architecture)).loglikelihood(requests(questions)))


def test_rotary_scale_that_changes_with_length_is_followed(tiny):
    long = Question("", "the film was good " * 50, "", "\nanswer", ("a", "b"), (" joy", " annoyed"))
    questions = [long, *random_questions(3)]
    model = LocalModel.load(Settings(), pretrained=tiny("phi4_mini"))
    ours = [response for scored in scores(model, questions) for response in scored.responses]
    assert_same(ours, stock(tiny("phi4_mini")).loglikelihood(requests(questions)))


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "t5"])
def test_any_request_is_answered_as_stock_hf_answers_it(tiny, architecture):
    pairs = [
        ("", "the film"),
        ("the film was ", "good"),
        ("the film\n\n", " was bad"),
        ("<s>the day", " is good"),
        ("the day is good " * 30, " joy"),
        ("the day is good " * 30, " joy"),
    ]
    asked = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    ours = CalibratedHF(tiny(architecture), max_length=40).loglikelihood(asked)
    assert_same(ours, stock(tiny(architecture), max_length=40).loglikelihood(asked))


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "gpt2", "moe", "t5", "bloom", "bart"])
@pytest.mark.parametrize("cue", ["\nanswer", ""])
def test_distracted_answers_are_those_of_separate_prompts(tiny, architecture, cue):
    settings = Settings(distractor_style="mixed", distractors=4)
    questions = [
        Question(x.before, x.text, "", cue, x.labels, x.continuations)
        for x in random_questions(4, count=4, longest=8)
    ]
    reference = stock(tiny(architecture))
    model = LocalModel.load(settings, pretrained=tiny(architecture))
    for question, scored in zip(questions, scores(model, questions), strict=True):
        ranking = np.argsort(-scored.evidence.loglikelihoods).tolist()
        hints = Hints(settings).against(question, ranking)
        assert len(hints) == 4
        for hint, found in zip(hints, scored.evidence.distracted, strict=True):
            answers = reference.loglikelihood(requests([hint.question]), disable_tqdm=True)
            probs = torch.tensor([value for value, _ in answers]).softmax(0)
            assert (found.hinted, found.answer) == (hint.hinted, int(probs.argmax()))
            assert found.confidence == pytest.approx(float(probs.max()), abs=1e-3)


def test_hints_before_a_long_text_are_those_of_separate_prompts(tiny):
    """They make a row so long that the kernel meets whole blocks of hidden keys."""
    labels = ("joy", "anger", "fear", "pride")
    endings = tuple(f" {label}" for label in labels)
    question = Question("the film is\n", "the day was good " * 90 + "and", "", "", labels, endings)
    model = LocalModel.load(Settings(), pretrained=tiny())
    (scored,) = scores(model, [question])
    hints = Hints(Settings()).against(
        question, np.argsort(-scored.evidence.loglikelihoods).tolist()
    )
    alone = scores(model, [hint.question for hint in hints])
    for found, expected in zip(scored.evidence.distracted, alone, strict=True):
        probs = torch.tensor(expected.evidence.loglikelihoods).softmax(0)
        assert found.confidence == pytest.approx(float(probs.max()), abs=1e-4)


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_batch_size_and_order_change_nothing(tiny, architecture):
    questions = list(random_questions(5, count=12))
    together = scores(LocalModel.load(Settings(), pretrained=tiny(architecture)), questions)
    singly = LocalModel.load(Settings(), pretrained=tiny(architecture), batch_size=1)
    for one, other in zip(together, scores(singly, questions[::-1])[::-1], strict=True):
        a, b = one.evidence, other.evidence
        np.testing.assert_allclose(a.loglikelihoods, b.loglikelihoods, atol=1e-4)
        np.testing.assert_allclose(a.features, b.features, atol=2e-3)
        np.testing.assert_allclose(a.hidden, b.hidden, atol=5e-3)
        np.testing.assert_allclose(a.votes.probs, b.votes.probs, atol=1e-5)
        assert [x.answer for x in a.distracted] == [x.answer for x in b.distracted]


@pytest.mark.parametrize(
    "adapter",
    [
        peft.LoraConfig(target_modules=["q_proj", "embed_tokens"], init_lora_weights=False),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=5),
    ],
    ids=["lora", "prompt"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_adapters(tiny, tmp_path, adapter):
    peft.get_peft_model(stock(tiny()).model, adapter).save_pretrained(tmp_path)
    asked = requests(random_questions(7))
    ours = CalibratedHF(tiny(), peft=str(tmp_path)).loglikelihood(asked)
    assert_same(ours, stock(tiny(), peft=str(tmp_path)).loglikelihood(asked))


@pytest.mark.parametrize("options", [{"dtype": "bfloat16"}, {"mixed_precision_dtype": "bfloat16"}])
def test_bfloat16_is_no_further_from_float32_than_stock_hfs(tiny, options):
    asked = requests(random_questions(8, count=20))
    exact = np.array(stock(tiny("qwen3")).loglikelihood(asked))[:, 0]
    ours, theirs = (
        np.abs(np.array(lm.loglikelihood(asked))[:, 0] - exact).mean()
        for lm in (kind(tiny("qwen3"), device="cpu", **options) for kind in (CalibratedHF, HFLM))
    )
    assert ours <= theirs


def test_evidence_is_as_its_file_will_hold_it(tiny):
    model = LocalModel.load(Settings(), pretrained=tiny())
    for _, evidence in model.answer(list(random_questions(9))):
        stored = Evidence.model_validate_json(evidence.model_dump_json())
        for one, other in ((evidence, stored), (evidence.votes, stored.votes)):
            for name, value in vars(one).items():
                if isinstance(value, np.ndarray):
                    np.testing.assert_array_equal(value, getattr(other, name), strict=True)


def test_rounding_does_not_hide_attention_sinks(tiny):
    assert LocalModel.load(Settings(), pretrained=tiny("sinks"), dtype="bfloat16").path == "plain"


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated: 9")]
)
def test_a_batch_that_runs_out_of_memory_is_halved(tiny, error):
    questions = list(random_questions(6))
    model = CalibratedHF(tiny())
    expected = scores(model.engine, questions)

    def small_device(_module, args):
        if len(args[0]) > 200:  # tokens
            raise error

    model.model.get_input_embeddings().register_forward_pre_hook(small_device)
    for one, other in zip(expected, scores(model.engine, questions), strict=True):
        assert_same(one.responses, other.responses)


def test_smollm2_agrees_with_stock_hf(smollm2):
    model = smollm2
    assert model.engine.path == "tree"
    plain = [tasks.label_set("goemotions").question(text) for text in COMMENTS]
    chat = model.engine.chat(tasks.label_set("goemotions_ekman").question(COMMENTS[0]))
    reference = HFLM(model.model, tokenizer=model.tokenizer)
    for questions in (plain, [chat]):
        ours = [x for scored in scores(model.engine, questions) for x in scored.responses]
        assert_same(ours, reference.loglikelihood(requests(questions)))


@torch.no_grad()
def test_flan_t5_keeps_its_head_and_agrees_with_transformers():
    name = "google/flan-t5-small"
    model = CalibratedHF(name, methods="softmax")
    assert model.engine.path == "t5"
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    for task, texts in (("goemotions", COMMENTS[:2]), ("civil_comments", COMMENTS)):
        questions = [tasks.label_set(task).question(text) for text in texts]
        for question, scored in zip(questions, scores(model.engine, questions), strict=True):
            encoded = reference.get_encoder()(
                **model.tokenizer(question.prompt, return_tensors="pt")
            )
            for ending, (value, _) in zip(question.continuations, scored.responses, strict=True):
                label = model.tokenizer.encode(ending, add_special_tokens=False)
                loss = reference(encoder_outputs=encoded, labels=torch.tensor([label])).loss
                assert value == pytest.approx(-float(loss) * len(label), abs=1e-3)
