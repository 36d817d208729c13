import threading
from datetime import timedelta

import openai
import pytest
from openai.types import ModerationCreateResponse
from werkzeug.serving import make_server

from review_queue.api import judging
from review_queue.db.columns import now
from review_queue.db.models import Arrival, Item


def flagged_for(result):
    assert result["flagged"] == any(result["categories"].values())
    for name, score in result["category_scores"].items():
        assert score > 0.9 if result["categories"][name] else score < 0.5
    return {name for name, flag in result["categories"].items() if flag}


def test_a_text_is_flagged_unless_the_rule_lets_it_pass_as_harmless(service):
    threat = {"violence", "harassment/threatening"}
    expected = {
        **{"Thanks": set(), "Audited": set(), "Early": set(), " \n": set()},
        **{"Idiot": {"harassment"}, "Watches": {"spam"}, "Hmm": threat},
        **{"Both": {"harassment", *threat}, "Garbled": {"harassment", "spam", *threat}},
    }
    answer = service.moderate(list(expected)).json
    assert list(map(flagged_for, answer["results"])) == list(expected.values())
    first = answer["results"][0]
    assert (first["category_scores"]["harassment"], first["category_scores"]["spam"]) == (
        0.06,
        0.03,
    )
    assessed = {name for name, types in first["category_applied_input_types"].items() if types}
    assert assessed == expected["Garbled"]
    assert (answer["model"], service.queue.count(Item)) == ("tone", 8)
    assert service.item(f"{answer['id']}-4")["label"] == "toxic"


def test_a_persons_verdict_goes_first(service):
    for text, label in (("Hmm", "fine"), ("Early bird", "spam")):
        service.queue.decide("mia", service.moderate(text).json["id"], label)
    assert list(map(flagged_for, service.moderate(["Hmm", "Early bird"]).json["results"])) == [
        set(),
        {"spam"},
    ]
    for text, score in (("Hmm", 0), ("Early bird", 1)):
        scores = service.analyze(text, doNotStore=True).json["attributeScores"]
        assert scores["TOXICITY"]["summaryScore"]["value"] == score


def test_the_openai_client_needs_only_the_address_and_the_key(sqlite_service):
    server = make_server("127.0.0.1", 0, sqlite_service.site.app)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.port}/v1"
    with openai.OpenAI(base_url=address, api_key=sqlite_service.token) as client:
        create = client.moderations.create
        parts = [{"type": "text", "text": "Idiot"}, {"type": "text", "text": "Thanks"}]
        answer = create(model="omni-moderation-latest", input=parts)
        ModerationCreateResponse.model_validate(answer.to_dict(), strict=True)
        assert [(x.flagged, x.categories.harassment) for x in answer.results] == [(True, True)]
        with pytest.raises(openai.BadRequestError, match="image") as refusal:
            create(input=[*parts, {"type": "image_url", "image_url": {"url": "data:,"}}])
        assert refusal.value.code == "unsupported_input"
        with pytest.raises(openai.AuthenticationError, match="token add"):
            client.with_options(api_key="sk-other").moderations.create(input="Thanks")
    server.shutdown()
    assert sqlite_service.queue.count(Item) == 1


def test_the_task_is_the_one_named_or_the_tokens_or_the_only_one(sqlite_service):
    service = sqlite_service
    service.set_up("other", harmless=None)
    narrow = service.queue.run("token", "add", "chat", "--task", "tone").stdout.strip()
    assert "--task TASK" in service.moderate("Thanks").json["error"]["message"]
    assert service.moderate("Thanks", model="tone").json["model"] == "tone"
    assert (
        service.moderate("Thanks", narrow, model="text-moderation-latest").json["model"] == "tone"
    )
    assert service.moderate("Thanks", narrow, model="other").status_code == 403
    assert "--harmless" in service.moderate("Thanks", model="other").json["error"]["message"]


def test_a_label_set_may_name_the_categories_and_a_renamed_label_keeps_them(sqlite_service):
    service = sqlite_service
    labels = [{"name": name} for name in ("fine", "threat")]
    labels += [{"name": "toxic", "categories": []}, {"name": "spam", "categories": ["illicit"]}]
    service.set_up(labels=labels)
    assert flagged_for(service.moderate("Idiot").json["results"][0]) == {"toxic"}
    for old, new in (("spam", "advert"), ("fine", "okay")):
        assert service.queue.run("labels", "rename", old, new).exit_code == 0
    results = service.moderate(["Watches", "Thanks"]).json["results"]
    assert list(map(flagged_for, results)) == [{"illicit"}, set()]


def test_what_is_not_scored_in_time_is_an_error(sqlite_service, monkeypatch):
    service = sqlite_service
    service.paused = True
    monkeypatch.setattr(judging, "WAIT_SECONDS", 0.05)
    for answer in (service.moderate("Thanks"), service.analyze("Thanks", doNotStore=True)):
        assert (answer.status_code, list(answer.json)) == (503, ["error"])
        assert "no answer within" in answer.json["error"]["message"]


def test_without_a_worker_the_error_comes_at_once_and_nothing_is_stored(
    sqlite_service, monkeypatch
):
    monkeypatch.setattr(judging, "now", lambda: now() + timedelta(hours=1))
    assert "secondlook work" in sqlite_service.moderate("Thanks").json["error"]["message"]
    assert sqlite_service.queue.count(Arrival) == 0


def test_bad_input_is_refused_in_openais_form(sqlite_service):
    too_long = "\ufb2c" * 33_334
    for texts in (None, [], 7, ["Thanks", 7], [{"type": "text"}], too_long, ["Thanks"] * 1_001):
        answer = sqlite_service.moderate(texts)
        assert (answer.status_code, answer.json["error"]["type"]) == (400, "invalid_request_error")
    assert sqlite_service.site.nobody().get("/v1/models").json["error"]["message"]
    assert sqlite_service.queue.count(Arrival) + sqlite_service.queue.count(Item) == 0
