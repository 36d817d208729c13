import numpy as np
import pytest

from harness_plugin import SecondlookError

SPLIT = {"": {"joy": 0.5, "dis": 0.4}, "dis": {"gust": 0.75, "may": 0.2}}
EMOTIONS = ("joy", "disgust", "dismay")


@pytest.mark.parametrize(
    "quirks",
    [
        {"rejects": ["logprobs"]},
        {"ignores": ["logprobs"]},
        {"ignores": ["top_logprobs"]},
        {"fault_probes": True, "fault": lambda prompt, earlier: "greedy values"},
        {"fault_probes": True, "fault": lambda prompt, earlier: "thinking"},
    ],
    ids=["rejected", "ignored", "no top tokens", "after sampling", "thinks"],
)
def test_without_logprobs_the_model_states_its_confidence(serve, load, ask, capsys, quirks):
    fake = serve(**quirks)
    model = load(fake)
    [evidence] = ask(model, "text")
    assert evidence.loglikelihoods is None
    assert (evidence.stated.answer, evidence.stated.confidence) == (0, 0.8)
    assert [(x.hinted, x.answer, x.confidence) for x in evidence.distracted] == [(1, 0, 0.8)] * 3
    assert evidence.missing["softmax"] in capsys.readouterr().err
    assert model.source("p") != load(serve()).source("p")
    for demand in ({"methods": "softmax"}, {"logprobs": "on"}):
        with pytest.raises(SecondlookError, match=r"is not possible.*logprobs=off"):
            load(fake, **demand)


def test_thinking_is_turned_off(serve, load, ask):
    fake = serve()
    ask(load(fake), "text")
    assert fake.asked[0]["reasoning_effort"] == "none"
    assert fake.asked[0]["chat_template_kwargs"] == {"enable_thinking": False}
    assert len(fake.bodies) - len(fake.asked) == 4


def test_thinking_that_the_template_opened_is_found_by_its_closing_tag(serve, load, ask):
    def thinking(answer):
        words = ["Okay", ",", " let", " me", " see", "</think>", answer]
        return {"".join(words[:n]): {word: 0.9, "~": 0.1} for n, word in enumerate(words)}

    stated = '{"answer": "no", "confidence": 70}'
    fake = serve(lambda prompt: thinking(stated), animals=thinking("Cat"))
    [evidence] = ask(load(fake, methods="verbalized+calidist"), "text")
    assert (evidence.stated.answer, evidence.stated.confidence) == (1, 0.7)
    assert evidence.loglikelihoods is None
    with pytest.raises(SecondlookError, match="the model thinks before it answers"):
        load(fake, methods="softmax")


def test_a_model_that_must_think_gets_room_and_is_reported_when_it_runs_out(serve, load, ask):
    fake = serve(fault_probes=True, fault=lambda prompt, earlier: "only thinking")
    assert "raise max_tokens" in ask(load(fake), "text")[0].failure
    assert [body["max_tokens"] > 4096 for body in fake.asked] == [True]


def test_fields_that_a_strict_server_rejects_are_left_out(serve, load, ask):
    rejects = ["max_tokens", "chat_template_kwargs", "continue_final_message", "n", "seed"]
    fake = serve(rejects=rejects, most_top=5, continues=False)
    [evidence] = ask(load(fake, methods="softmax+fsd", samples=4), "text")
    assert evidence.loglikelihoods is not None
    assert len(fake.asked) == 5
    assert (fake.asked[0]["top_logprobs"], fake.asked[0]["temperature"]) == (5, 0)


@pytest.mark.parametrize(
    ("quirks", "expected"),
    [
        ({}, [0.5, 0.3, 0.08]),
        ({"rejects": ["continue_final_message"]}, [0.5, 0.3, 0.08]),
        ({"continues": False}, [0.5, 0.2, 0.2]),
    ],
)
def test_follow_ups_only_where_the_server_really_continues(serve, load, ask, quirks, expected):
    fake = serve(lambda prompt: SPLIT, **quirks)
    [evidence] = ask(load(fake, methods="softmax"), "text", labels=EMOTIONS)
    np.testing.assert_allclose(np.exp(evidence.loglikelihoods), expected, rtol=1e-6)
    assert len(fake.asked) == 1 + fake.continues


def test_a_schema_is_sent_where_it_is_accepted(serve, load, ask):
    for rejects in ([], ["response_format"]):
        fake = serve(rejects=rejects)
        assert ask(load(fake, methods="verbalized"), "text")[0].stated.confidence == 0.8
        assert ["response_format" in body for body in fake.asked] == [not rejects]


def test_a_blip_during_the_probe_does_not_change_the_mode(serve, load):
    blips = {2: "null logprobs", 3: (429, "Slow down.", {})}
    fake = serve(fault_probes=True, fault=lambda prompt, earlier: blips.get(earlier))
    assert load(fake).source("p").settings["confidence"] == "logprobs"
    fake = serve(fault_probes=True, fault=lambda prompt, earlier: earlier > 1 and blips[3])
    with pytest.raises(SecondlookError, match="429"):
        load(fake)


def test_errors_in_reaching_a_model_name_the_fix(serve, load):
    fake = serve(names=["toy-small", "toy-large"])
    with pytest.raises(SecondlookError, match="model=NAME: toy-small, toy-large"):
        load(fake)
    with pytest.raises(SecondlookError, match=r"404.*most end in /v1"):
        load(fake, model="toy-small", base_url=fake.url.removesuffix("/v1"))
    assert load(fake, model="toy-small", base_url=f"{fake.url}/chat/completions/").name

    fake.fault_probes, fake.fault = True, lambda prompt, earlier: (404, "No such model.", {})
    with pytest.raises(SecondlookError, match="Did you mean 'toy-large'"):
        load(fake, model="toy-larg")
    fake.fault = lambda prompt, earlier: "cut"
    with pytest.raises(SecondlookError, match=r"connection failed.*Check that it is running"):
        load(fake, model="toy-small")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": "trajectory"}, "Use calibrated_hf"),
        ({"methods": "semantic"}, "embeddings=NAME"),
        ({"methods": "softmax", "logprobs": False}, "Leave out logprobs=off"),
    ],
)
def test_impossible_methods_are_refused_before_any_request(serve, load, arguments, message):
    fake = serve()
    with pytest.raises(SecondlookError, match=message):
        load(fake, **arguments)
    assert not fake.bodies
