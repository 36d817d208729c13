"""Sequence classifiers, against transformers' own pipeline."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner

from cli import main
from harness_plugin import Classifier, LabelSet, SecondlookError, read_predictions
from harness_plugin.pipeline.arguments import classifiers_own
from tests.tiny import ARCHITECTURES

WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] a good bad film day the was not very sep [ ] red heart ( )"
WORDS += " b c d e f g h i l m n o p r s t v w y S E P"
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"max_position_embeddings": 32, "initializer_range": 0.5, "pad_token_id": 0}
MOODS = ("NEGATIVE", "NEUTRAL", "POSITIVE")
TEXTS = ["a good film", "the day was not very good", "bad", "a very very bad bad film day"]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    @cache
    def folder(kind="bert", labels=MOODS, **options):
        path = tmp_path_factory.mktemp(kind)
        vocabulary = {word: index for index, word in enumerate(WORDS.split())}
        names = ["input_ids", "attention_mask"]
        longest = {"model_max_length": 24} if options.pop("states_its_length", True) else {}
        words = transformers.BertTokenizer(vocabulary, model_input_names=names, **longest)
        words.save_pretrained(path)
        options = (
            SIZES | options | {"hidden_dim" if kind == "distilbert" else "intermediate_size": 32}
        )
        if kind == "xlnet":
            options = {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 32, "pad_token_id": 0}
        elif kind == "bart":
            options = ARCHITECTURES["bart"][1] | {"pad_token_id": 0, "eos_token_id": 3}
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(vocabulary), id2label=dict(enumerate(labels)), **options
        )
        torch.manual_seed(0)
        transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(path)
        return str(path)

    return folder


def stock(model, texts=TEXTS):
    pipeline = transformers.pipeline("text-classification", model, top_k=None, device="cpu")
    return [{x["label"]: x["score"] for x in found} for found in pipeline(texts)]


def ours(model, labels, texts=TEXTS):
    found = Classifier(labels, model=model, queue="off").score(texts)
    return [dict(zip(x.labels, x.methods["softmax"].probs, strict=True)) for x in found]


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "llama", "albert"])
def test_it_agrees_with_the_pipeline_in_any_batch(classifier, kind):
    model = classifier(kind)
    loaded = Classifier(MOODS[::-1], model=model)
    together = loaded.score(TEXTS)
    for found, expected in zip(together, stock(model), strict=True):
        probs = dict(zip(found.labels, found.methods["softmax"].probs, strict=True))
        assert probs == pytest.approx(expected, abs=1e-4)
    alone = loaded.score(TEXTS[2:3])[0].evidence
    np.testing.assert_allclose(alone.hidden, together[2].evidence.hidden, atol=1e-2)
    if kind == "albert":  # its layers share one module
        assert alone.features is None and "trajectory" in alone.missing
    else:
        assert alone.features.shape == (2, 11)
        np.testing.assert_allclose(alone.features, together[2].evidence.features, atol=1e-2)


def test_one_label_may_stand_for_the_rest(classifier):
    labels = LabelSet(name="t", labels=[{"name": "upset", "answer": "negative"}, "fine"])
    for found, expected in zip(ours(classifier(), labels), stock(classifier()), strict=True):
        upset = expected["NEGATIVE"]
        assert found == pytest.approx({"upset": upset, "fine": 1 - upset}, abs=1e-4)


@pytest.mark.parametrize("labels", [("toxic",), ("insult", "toxic", "threat")])
def test_an_independent_label_keeps_its_probability(classifier, labels):
    model = classifier(labels=labels, problem_type="multi_label_classification")
    for found, expected in zip(ours(model, ["fine", "toxic"]), stock(model), strict=True):
        assert found["toxic"] == pytest.approx(expected["toxic"], abs=1e-4)


def test_independent_outputs_are_each_labels_own_score(classifier, tmp_path, monkeypatch):
    labels = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")
    model = classifier(labels=labels, problem_type="multi_label_classification")
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("\n".join(TEXTS))
    run("score", "in.txt", "--model", model, "--out", "out.jsonl", "--no-queue")
    for p, expected in zip(read_predictions("out.jsonl"), stock(model), strict=True):
        assert p.scores == pytest.approx(expected, abs=1e-4)
        assert (p.task, p.harmless, p.multi_label) == (Path(model).name, "none", True)
    assert classifiers_own(model, {}, None, None).harmless == "none"
    with pytest.raises(SecondlookError, match="cannot be the harmless one"):
        Classifier(["fine", "toxic"], harmless="toxic", model=model)


def test_a_long_text_is_scored_where_no_length_is_stated(classifier):
    model = classifier("roberta", states_its_length=False)
    (p,) = Classifier(MOODS, model=model).score(["good " * 40])
    assert p.label and p.reason == "not read whole"


@pytest.mark.parametrize("kind", ["xlnet", "bart"])
def test_the_hidden_state_is_the_one_that_the_head_reads(classifier, kind):
    path = classifier(kind, states_its_length=False)
    found = Classifier(MOODS, model=path).score(TEXTS)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(path)
    for p in found:
        inputs = transformers.AutoTokenizer.from_pretrained(path)(p.text, return_tensors="pt")
        probs, last = model(**inputs).logits[0].softmax(0), model.base_model(**inputs)[0][0, -1]
        assert p.methods["softmax"].probs == pytest.approx(probs.tolist(), abs=1e-4)
        np.testing.assert_allclose(p.evidence.hidden, last.detach(), atol=1e-2)


def test_a_model_of_entailment_is_refused(classifier):
    model = classifier(labels=("contradiction", "neutral", "entailment"))
    with pytest.raises(SecondlookError, match="whether one sentence follows from another"):
        Classifier(["neutral", "hateful"], model=model)


@pytest.mark.parametrize("labels", [["spam", "ham"], MOODS[:2], [*MOODS, "other"]])
def test_labels_that_it_cannot_choose_between_are_refused(classifier, labels):
    with pytest.raises(SecondlookError, match="labels are NEGATIVE, NEUTRAL, POSITIVE"):
        Classifier(labels, model=classifier())


def test_a_regression_is_refused(classifier):
    with pytest.raises(SecondlookError, match="gives a score and no label"):
        Classifier(["a", "b"], model=classifier(labels=("score",), problem_type="regression"))


def test_what_it_could_not_read_is_never_accepted(classifier):
    texts = ["good " * 22, "good " * 22 + "bad", "спасибо", "good [SEP] film", "❤️"]
    fits, long, foreign, special, heart = Classifier(
        MOODS, model=classifier(), review_rate=0, audit_rate=0
    ).score(texts)
    assert [x.route for x in (fits, special, heart)] == ["accept"] * 3
    assert (long.reason, foreign.reason) == ("not read whole", "unreadable")
    spelled = ours(classifier(), MOODS, ["good [ sep ] film", "( red heart )"])
    for found, expected in zip((special, heart), spelled, strict=True):
        assert found.methods["softmax"].probs == pytest.approx(list(expected.values()), abs=1e-5)


def test_score_takes_its_own_labels_and_fits_on_its_layers(classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS.split()[5:14], 6)) for _ in range(90)]
    rows = [f"{text},{MOODS[2 * ('good' in text)]}\n" for text in texts]
    Path("in.csv").write_text("text,label\n" + "".join(rows))
    run("score", "in.csv", "--model", classifier(), "--out", "out.jsonl", "--no-queue")
    found = list(read_predictions("out.jsonl"))
    assert {tuple(x.labels) for x in found} == {MOODS}
    assert {x.method for x in found} == {"fused"}
    assert "trajectory" in found[0].methods
    right = {m: np.mean([x.methods[m].label in x.gold for x in found]) for m in found[0].methods}
    assert right["fused"] > right["softmax"] + 0.1


def test_a_real_sentiment_model_agrees_with_the_pipeline():
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = ["A lovely, moving film.", "Dull.", "It is a film, and it has an end.", "Not bad!"]
    expected = stock(model, texts)
    for found, wanted in zip(ours(model, ["NEGATIVE", "POSITIVE"], texts), expected, strict=True):
        assert found == pytest.approx(wanted, abs=1e-4)
