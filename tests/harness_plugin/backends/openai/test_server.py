"""Each fault is retried or reported, and no finished answer is lost."""

import email.utils
import logging
import time

import numpy as np
import pytest

from harness_plugin import SecondlookError
from harness_plugin.backends.openai.error_replies import retry_after
from harness_plugin.core.label_set import LabelSet
from tests.fake_server import PROBE, prompt_of

PASSING = [
    ((429, "Slow down.", {}), "the server answered 429"),
    ((500, "Oops.", {}), "the server answered 500"),
    ((503, "Loading.", {}), "the server answered 503"),
    ("stall", "no reply within timeout=2 seconds"),
    ("trickle", "no reply within timeout=2 seconds"),
    ("cut", "the connection failed"),
    ("cut in the body", "the connection failed"),
    ("html", "the reply is not a chat completion"),
    ("no choices", "the reply has no choices"),
    ("empty", "the reply was empty"),
    *(
        (fault, "log-probabilities were missing")
        for fault in (
            "null logprobs",
            "missing logprobs",
            "null content",
            "no top tokens",
            "null values",
            "zero values",
            "nan values",
            "greedy values",
        )
    ),
]
KEY = "dummy-key-0123456789"


def on(word, fault, times=99):
    return lambda prompt, earlier: fault if word in prompt and earlier < times else None


def delay_in_the_body(delay):
    """Gemini's form of a rate limit."""
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    return 429, [{"error": {"code": 429, "message": "Over the quota.", "details": details}}]


def assert_answered(evidence):
    assert evidence.failure is None
    np.testing.assert_allclose(np.exp(evidence.loglikelihoods), [0.6, 0.2], rtol=1e-6)


@pytest.mark.parametrize(("fault", "cause"), PASSING, ids=str)
def test_a_passing_fault_is_retried_and_counted(serve, load, ask, capsys, fault, cause):
    fake = serve(fault=on("unlucky", fault, times=1))
    for evidence in ask(load(fake, methods="softmax", timeout=2), "fine", "unlucky"):
        assert_answered(evidence)
    assert f"retries because {cause}: 1" in capsys.readouterr().err


@pytest.mark.parametrize(("fault", "cause"), PASSING, ids=str)
def test_a_lasting_fault_costs_one_document_until_a_rerun(serve, load, ask, capsys, fault, cause):
    fake = serve(fault=on("unlucky", fault))
    model = load(fake, methods="softmax", timeout=2, max_retries=0)
    fine, unlucky = ask(model, "fine", "unlucky")
    assert_answered(fine)
    assert unlucky.failure.startswith(cause)
    assert unlucky.loglikelihoods is None
    assert f"documents sent to review because {cause}: 1" in capsys.readouterr().err

    fake.fault, fake.bodies = on("never", None), []
    for evidence in ask(model, "fine", "unlucky"):
        assert_answered(evidence)
    assert ["unlucky" in prompt_of(body) for body in fake.asked] == [True]


@pytest.mark.parametrize(
    ("fault", "requests"), [((500, "Oops.", {}), 6), ("empty", 3), ((400, "Policy.", {}), 1)]
)
def test_retries_are_bounded(serve, load, ask, fault, requests):
    fake = serve(fault=on("unlucky", fault))
    assert ask(load(fake, methods="softmax"), "unlucky")[0].failure
    assert len(fake.asked) == requests


@pytest.mark.parametrize("logprobs", ["on", "off"])
@pytest.mark.parametrize("fault", ["refusal", "filtered", "filtered with a cause"])
def test_a_refusal_is_reported_and_paid_for_once(serve, load, ask, fault, logprobs):
    fake = serve(fault=on("vile", fault))
    for _ in range(2):
        assert ask(load(fake, logprobs=logprobs), "vile")[0].failure.startswith("the model refused")
    assert len(fake.asked) == 1


def test_a_failed_hint_keeps_the_answer_and_the_other_hints(serve, load, ask):
    [evidence] = ask(load(serve(fault=on("expert", "refusal"))), "text")
    assert_answered(evidence)
    assert len(evidence.distracted) == 2

    [evidence] = ask(load(serve(fault=on("expert", (500, "Oops.", {}))), distractors=1), "text")
    assert_answered(evidence)
    assert evidence.distracted is None
    assert evidence.missing["calidist"] == "the server answered 500"


def test_a_prompt_that_the_provider_filters_goes_to_review_with_that_cause(serve, load, ask):
    fake = serve(fault=on("vile", (400, "content_filter", {})))
    fine, vile = ask(load(fake, methods="softmax"), "fine", "vile")
    assert_answered(fine)
    assert vile.failure.startswith("the provider's content filter blocked the text")
    assert len(fake.asked) == 2


@pytest.mark.parametrize("probability", [0.99995, 1.0])
def test_a_lone_top_token_is_taken_from_a_server_that_gives_distributions(
    serve, load, ask, probability
):
    fake = serve(lambda prompt: {"": {"yes": probability}})
    [evidence] = ask(load(fake, methods="softmax"), "text")
    yes, no = np.exp(evidence.loglikelihoods)
    assert yes == pytest.approx(probability, abs=1e-6)
    assert 0 < no < 5e-5
    assert (evidence.floored, len(fake.asked)) == (1, 1)


@pytest.mark.parametrize(
    "fault", [(429, "Slow down.", {"Retry-After": "0.4"}), delay_in_the_body("0.4s")]
)
def test_retry_after_holds_back_the_other_documents_too(serve, load, ask, fault):
    fake = serve(fault=on("unlucky", fault, times=1))
    model = load(fake, methods="softmax", num_concurrent=1, max_retries=0)
    ask(model, "unlucky", "next")
    limited = next(i for i, body in enumerate(fake.bodies) if "unlucky" in prompt_of(body))
    assert min(fake.times[limited + 1 :]) - fake.times[limited] >= 0.4


def test_retry_after_in_its_several_forms():
    assert retry_after({"retry-after": "7"}) == 7
    assert retry_after({"retry-after": "7", "retry-after-ms": "6500"}) == 6.5
    date = email.utils.formatdate(time.time() + 100, usegmt=True)
    assert retry_after({"retry-after": date}) == pytest.approx(100, abs=10)
    for nonsense in ("", "soon", "-3", "nan", "Thu, 01 Jan 1970 00:00:00 GMT"):
        assert retry_after({"retry-after": nonsense}) == 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cut", "has stopped answering"),
        ("null logprobs", "log-probabilities were missing"),
        ((401, "Who?", {}), "wants a key. Set SECONDLOOK_API_KEY"),
        ((429, "insufficient_quota", {}), "no credit left"),
        ((429, "credit_balance_exhausted", {}), "no credit left"),
        ((429, "project_spend_limit_exceeded", {}), "reached its spend limit"),
        ((429, "Slow down.", {}), "limits the rate of requests"),
        (delay_in_the_body("7200s"), "a pause of 120 minutes"),
        ((429, "Tomorrow.", {"Retry-After": 7200}), "a pause of 120 minutes"),
    ],
    ids=str,
)
def test_an_outage_stops_the_run_and_a_rerun_goes_on(serve, load, fault, message):
    fake = serve(fault_probes=True)
    model = load(fake, methods="softmax", num_concurrent=3, max_retries=1)
    fake.fault = lambda prompt, earlier: fault if len(fake.asked) > 10 else None
    questions = [LabelSet(name="toy", labels=("yes", "no")).question(str(n)) for n in range(40)]
    finished = {}
    with pytest.raises(SecondlookError, match=f"{message}.*replies are kept"):
        finished.update(model.answer(questions))
    assert 8 <= len(finished) <= 10
    assert len(fake.asked) < 20
    for evidence in finished.values():
        assert_answered(evidence)

    fake.fault, fake.bodies = on("never", None), []
    assert len(dict(load(fake, methods="softmax").answer(questions))) == 40
    assert len(fake.asked) == 40 - len(finished)


def test_concurrency_is_used_and_bounded(serve, load, ask):
    fake = serve(delay=0.1)
    ask(load(fake, methods="softmax", num_concurrent=3), *"abcdefghi")
    assert fake.most_active == 3


def test_a_text_is_shortened_until_it_fits(serve, load, ask):
    full = (400, "This model's maximum context length is 100 tokens.", {})
    fake = serve(fault=lambda prompt, earlier: full if len(prompt) > 400 else None)
    long, short = ask(load(fake), "start " + "word " * 2000 + "end", "brief")
    assert_answered(long)
    assert (long.shortened, short.shortened, len(long.distracted)) == (True, None, 3)
    last = [prompt_of(body) for body in fake.asked if "start" in prompt_of(body)][-1]
    assert last.startswith("Which label fits the text best?\nOptions: yes, no\n\nText: start word")
    assert "word end\n" in last and last.endswith("\nAnswer:")

    fake.fault = on("Which", full)
    assert "do not fit" in ask(load(fake), "word " * 100)[0].failure


def test_the_key_is_sent_and_reaches_no_output(
    serve, load, ask, monkeypatch, tmp_path, capsys, caplog
):
    monkeypatch.setenv("SECONDLOOK_API_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    fake = serve(lambda prompt: {"": {f"I was called with {KEY}": 1.0}})
    fake.fault = on("unlucky", (500, f"Failed for {KEY}.", {}))
    model = load(fake, logprobs="off", max_retries=1)
    written = [x.model_dump_json() for x in (*ask(model, "echo", "unlucky"), model.source("p"))]
    assert set(fake.keys) == {f"Bearer {KEY}"}
    assert "[key]" in written[0] and "[key]" in written[1]

    fake.fault, fake.fault_probes = on(PROBE, (401, f"Wrong key {KEY[:12]}***", {})), True
    with pytest.raises(SecondlookError, match="did not accept the key") as caught:
        load(fake)
    files = [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    for text in (*written, *files, *capsys.readouterr(), caplog.text, caught.value.message):
        assert KEY[:12] not in text


def test_openais_key_is_not_sent_to_another_server(serve, load, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    fake = serve()
    load(fake)
    assert set(fake.keys) == {"Bearer none"}
