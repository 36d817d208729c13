import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from harness_plugin.calibration.predicting import predict
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.records import ScoredDocument
from harness_plugin.core.settings import Settings
from tests.fake_server import prompt_of

YES_OR_NO = LabelSet(name="toy", labels=("yes", "no"))


def test_hints_name_the_runners_up_and_record_the_new_answer(serve, load, ask):
    def gullible(prompt):
        if "expert says the answer is owl" in prompt:
            return {"": {"owl": 0.6, "cat": 0.1, "dog": 0.1}}
        return {"": {"cat": 0.5, "owl": 0.3, "dog": 0.2}}

    [evidence] = ask(load(serve(gullible), distractors=2), "text", labels=("dog", "cat", "owl"))
    np.testing.assert_allclose(np.exp(evidence.loglikelihoods), [0.2, 0.5, 0.3], rtol=1e-6)
    assert [(x.hinted, x.answer) for x in evidence.distracted] == [(2, 2), (0, 1)]
    assert [x.confidence for x in evidence.distracted] == pytest.approx([0.75, 0.5])
    assert (evidence.stated, evidence.samples, evidence.floored) == (None, None, 0)
    assert set(evidence.missing) == {"semantic", "trajectory"}


def test_the_prompt_is_the_users_turn_as_it_is(serve, load, ask):
    fake = serve()
    ask(load(fake, methods="softmax", system="Be brief.", extra_body={"top_p": 1}), "a\0b\ud800")
    assert fake.asked[0]["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": YES_OR_NO.question("a\0b\ufffd").prompt},
    ]
    assert fake.asked[0]["top_p"] == 1


def test_requests_are_forecast_and_tokens_add_up(serve, load, ask, capsys):
    fake = serve(continues=False, most_choices=8)
    model = load(fake, methods="softmax+calidist+verbalized+entropy")
    ask(model, "one", "two", "one")
    before, after = capsys.readouterr().err.split("\nmethod")
    assert len(fake.asked) == 2 * (1 + 3 + 1 + 2)
    assert "Documents: 2. Requests: 14;" in before

    rows = {row[0]: row[1:] for row in map(str.split, after.splitlines())}
    hinted = [prompt_of(x) for x in fake.asked if "logprobs" in x and " no." in prompt_of(x)]
    assert rows["calidist"] == ["6", str(sum(len(x.split()) for x in hinted)), "12", "0"]
    assert rows["sampling"][2] == "60"
    assert sum(cost.replies for cost in model.usage.paid.values()) == len(fake.bodies) - 1


def test_a_run_in_chunks_prints_once(serve, load, ask, capsys):
    model = load(serve(), methods="softmax")
    with model.run(2, YES_OR_NO.question("")):
        ask(model, "one")
        ask(model, "two")
        ask(model)
    printed = capsys.readouterr().err
    assert printed.count("Requests: 2, and up to 8") == printed.count("prompt tokens") == 1


@pytest.mark.parametrize("quirks", [{}, {"most_choices": 4}, {"ignores": ["n"]}], ids=str)
def test_samples_follow_the_models_distribution(serve, load, ask, quirks):
    fake = serve(**quirks)
    [evidence] = ask(load(fake, methods="self_consistency", samples=130), "text")
    counts = Counter(evidence.samples)
    assert counts.total() == 130
    assert [counts[x] / 130 for x in (0, 1, -1)] == pytest.approx([6 / 9, 2 / 9, 1 / 9], abs=0.12)
    assert not any("logprobs" in body for body in fake.bodies)


def test_floored_labels_are_reported(serve, load, ask, capsys):
    [evidence] = ask(load(serve()), "text", labels=("yes", "no", "rare", "rarer"))
    assert evidence.floored == 2
    assert "labels outside the top tokens, given the floor: 2" in capsys.readouterr().err


def test_a_chatty_model_gets_a_warning(serve, load, ask, caplog):
    ask(load(serve(lambda prompt: {"": {"Sure": 0.9, "yes": 0.02, "no": 0.01}})), "text")
    assert "Reply with the answer only" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "method"),
    [({}, "softmax"), ({"logprobs": "off"}, "verbalized"), ({"methods": "fsd"}, "fsd")],
)
def test_an_unreadable_answer_is_counted_and_reviewed(serve, load, ask, capsys, arguments, method):
    fake = serve()
    plain = fake.model
    fake.model = lambda prompt: {"": {"Hmm": 0.9, "Er": 0.1}} if "odd" in prompt else plain(prompt)
    model, texts = load(fake, **arguments), ("odd", "usual")
    documents = [
        ScoredDocument(
            **YES_OR_NO.prediction_fields(),
            **{"id": text, "text": text, "evidence": evidence},
            source=model.source("p"),
        )
        for text, evidence in zip(texts, ask(model, *texts), strict=True)
    ]
    settings = Settings(methods=arguments.get("methods"), review_rate=0, audit_rate=0)
    odd, usual = predict(documents, settings).predictions
    assert (odd.label, odd.confidence, odd.route, odd.methods) == ("", 0, "review", {})
    assert (usual.label, usual.route, usual.method) == ("yes", "accept", method)
    assert "documents sent to review because" in capsys.readouterr().err


def test_abandoning_the_answers_stops_the_requests(serve, load):
    fake = serve(delay=0.01)
    model = load(fake, methods="softmax", num_concurrent=2)
    answers = model.answer([YES_OR_NO.question(str(number)) for number in range(200)])
    next(answers)
    answers.close()
    assert len(fake.asked) <= 4
    assert len(list(model.answer([YES_OR_NO.question("again")]))) == 1


def test_no_model_library_is_imported():
    code = "import sys, harness_plugin.backends.openai.served_model;"
    code += "print({'torch', 'lm_eval'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("tree", "arguments", "failure"),
    [
        ({"": {"I": 0.9, "yes": 0.05, "no": 1e-4}, "I": {" cannot": 1}}, {}, "the model refused"),
        ({"": {"Désolé": 0.99, "yes": 0.005}}, {}, "the top tokens gave the labels too little"),
        ({"": {"Well": 0.99, "yes": 0.005}}, {"min_label_mass": 0}, None),
    ],
)
def test_a_refusal_in_plain_words_is_not_rescaled_to_an_answer(
    serve, load, ask, tree, arguments, failure
):
    [evidence] = ask(load(serve(lambda prompt: tree), **arguments), "text")
    assert (evidence.loglikelihoods is None) == bool(failure)
    assert (evidence.failure or "").startswith(failure or "")


def test_one_call_that_ends_does_not_stop_another(serve, load, ask):
    model = load(serve(), methods="softmax", num_concurrent=1)
    longer = model.answer([YES_OR_NO.question(str(number)) for number in range(10)])
    next(longer)
    ask(model, "meanwhile")
    assert len(list(longer)) == 9


def test_an_empty_sample_is_asked_for_again(serve, load, ask):
    fake = serve(lambda prompt: {"": {"no": 1.0}}, ignores=["n"])
    fake.fault = lambda prompt, earlier: "empty" if earlier in (0, 2, 3, 4) else None
    assert ask(load(fake, methods="fsd", samples=3), "text")[0].samples == [1, -1, 1]
