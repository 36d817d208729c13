"""Prompts that are tokenised together, in parts, against each one tokenised whole."""

import random
from dataclasses import replace

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, ByT5Tokenizer, PreTrainedTokenizerFast

from harness_plugin import tasks
from harness_plugin.backends.hf.splicer import Splicer
from harness_plugin.backends.hf.tokens import Tokens
from harness_plugin.backends.hints import Hints
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import Settings
from tests import tiny

PIECES = [*tiny.WORDS.split()[:20], *"   \n\n\t.:!?'s-1234é好😀\ud800", "  ", "Text:", "</s>"]
QWEN_WORDS = (
    r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
LABEL_SETS = [
    tasks.label_set("goemotions_ekman"),
    tasks.label_set("civil_comments"),
    LabelSet(name="tight", labels=["a", "b"], template='is it "good"?\n\nText:{text}\nso: '),
]


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 12)))


def trained(pre_tokenizer):
    """On these very prompts, so that it has tokens that span their joints."""
    rng, inner = random.Random(0), Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizer
    prompts = [x.question(random_text(rng)).prompt for x in LABEL_SETS for _ in range(100)]
    # SentencePiece is trained on words or lines, never across a line break.
    lines = [x.replace("\ud800", "") for prompt in prompts for x in prompt.splitlines(True)]
    trainer = trainers.BpeTrainer(vocab_size=700, special_tokens=["</s>"], show_progress=False)
    inner.train_from_iterator(lines, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>")


TOKENIZERS = {
    "with a first token": lambda: tiny.tokenizer("<s> $A"),
    "like Qwen's": lambda: trained(pre_tokenizers.Split(Regex(QWEN_WORDS), "isolated")),
    "merges across words": lambda: trained(
        pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    ),
    "T5": lambda: AutoTokenizer.from_pretrained("google/flan-t5-small"),
    "SmolLM2": lambda: AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "written in Python": ByT5Tokenizer,
}


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_together_and_alone_give_the_same_tokens(kind):
    tokenizer, rng = TOKENIZERS[kind](), random.Random(1)
    causal = kind not in ("T5", "written in Python")
    hints = Hints(Settings(distractor_style="mixed"))
    for label_set in LABEL_SETS:
        questions = [label_set.question(random_text(rng)) for _ in range(30)]
        tokens = Tokens(tokenizer, causal=causal, max_length=1000)
        if label_set is LABEL_SETS[0]:  # Now the longer texts, and more hints, do not fit.
            limit = len(tokens.opening(questions[0])) + 45
            tokens = Tokens(tokenizer, causal=causal, max_length=limit if causal else 1000)
        together = tokens.requests(questions)
        assert together == [tokens.request(question) for question in questions]
        changes = [
            (question, request, hint.question)
            for question, request in zip(questions, together, strict=True)
            for hint in hints.against(question, [0, 1])
        ]
        found = [x.context for x in tokens.variants(changes)]
        assert found == [tokens.request(hinted).context for *_, hinted in changes]


def test_a_text_is_encoded_once_and_without_the_instruction(monkeypatch):
    encoded, encode_all = [], Splicer._encode_all
    monkeypatch.setattr(
        Splicer, "_encode_all", lambda self, texts: encoded.extend(texts) or encode_all(self, texts)
    )
    tokens = Tokens(tiny.tokenizer(), causal=True, max_length=500)
    questions = [LABEL_SETS[0].question(text) for text in ("good film", "bad day")]
    for question, request in zip(questions, tokens.requests(questions), strict=True):
        tokens.variants([(question, request, replace(question, after="\nAn expert says joy."))])
    assert encoded == [f" neutral\n\nComment: {x.text}\nEmotion:" for x in questions]


def test_padding_that_another_caller_left_on_is_not_used():
    tokenizer = tiny.tokenizer()
    tokenizer(["a", "the film was good"], padding="longest", truncation=True, max_length=3)
    prompts = [("", "a"), ("", "the film was good and bad"), ("", "no")]
    found = Splicer(tokenizer).encode_joined(prompts)
    assert [tokenizer.decode(ids) for ids in found] == [rest for _, rest in prompts]
