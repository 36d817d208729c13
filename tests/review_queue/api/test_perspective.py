import json

import pytest
from sqlalchemy import select

from review_queue.api import perspective
from review_queue.db.models import Arrival, Base, Item
from tests.review_queue.receiver import eventually
from tests.review_queue.support import accepted, audited, line

LABELS = {"labels": ["fine", "toxic", "threat", "spam"], "label": "fine"}


def values(answer):
    return {x: each["summaryScore"]["value"] for x, each in answer.json["attributeScores"].items()}


@pytest.mark.parametrize("unstored", [True, False])
def test_corals_threshold_agrees_with_the_flag_whatever_its_attribute(sqlite_service, unstored):
    for text in ("Thanks", "Audited", "Early", "Idiot", "Watches", "Hmm", "Garbled", "Both"):
        flagged = sqlite_service.moderate(text).json["results"][0]["flagged"]
        answer = sqlite_service.analyze(
            text, "TOXICITY", "NYT_REJECT", doNotStore=unstored, languages=["en"]
        )
        assert [value > 0.8 for value in values(answer).values()] == [flagged] * 2
        assert answer.json["languages"] == ["en"]


def test_each_attribute_has_its_own_score_and_threshold(sqlite_service):
    wanted = {"TOXICITY": {}, "THREAT": {"scoreThreshold": 0.2}, "SPAM": {"scoreThreshold": 0.2}}
    answer = sqlite_service.analyze(
        "Idiot 😀", requestedAttributes=wanted, clientToken="17", spanAnnotations=True
    )
    assert values(answer) == {"TOXICITY": pytest.approx(0.91 + 0.09 * 0.9), "THREAT": 0.25}
    assert answer.json["attributeScores"]["THREAT"]["spanScores"][0]["end"] == 8
    (record,) = sqlite_service.queue.export(everything=True).values()
    assert answer.json["clientToken"] == record["fields"]["clientToken"] == "17"


def test_do_not_store_changes_no_table(service):
    def contents():
        tables = [x for x in Base.metadata.sorted_tables if x.name != "workers"]
        with service.queue.database.read() as session:
            return [session.execute(select(table)).all() for table in tables]

    before = contents()
    for spelling in ("doNotStore", "do_not_store"):
        assert values(service.analyze("Idiot \ud83d\0", **{spelling: True}))["TOXICITY"] > 0.9
    assert "'donotstore'" in service.analyze("Idiot", donotstore=True).json["error"]["message"]
    assert contents() == before


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"comment": {"text": " "}}, "COMMENT_EMPTY"),
        ({"comment": None}, "COMMENT_EMPTY"),
        ({"comment": {"text": "é" * 10_241}}, "COMMENT_TOO_LONG"),
        ({"comment": {"text": "<b>Hi</b>", "type": "HTML"}}, "UNSUPPORTED_COMMENT_FORMAT"),
        ({"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        ({"requestedAttributes": {"A": {"scoreType": "RAW"}}}, "UNSUPPORTED_SCORE_TYPE"),
        ({"doNotStore": "yes"}, "INVALID_REQUEST"),
        ({"\ud83d": 1}, "INVALID_REQUEST"),
    ],
)
def test_errors_have_perspectives_form(sqlite_service, change, kind):
    error = sqlite_service.analyze("Thanks", **change).json["error"]
    assert (error["code"], error["details"][0]["errorType"]) == (400, kind)


def test_a_key_in_the_address_reaches_no_log_answer_or_metric(sqlite_service, monkeypatch, caplog):
    service, app = sqlite_service, sqlite_service.site.app
    app.testing = False
    monkeypatch.setattr(perspective, "judge_named", lambda name: 1 / 0)
    body = json.dumps({"comment": {"text": "Thanks"}, "requestedAttributes": {"TOXICITY": {}}})
    answers = [
        app.test_client().post(f"{path}?key={service.token}", data=body)
        for path in ("/v1alpha1/comments:analyze", "/v1alpha1/nothing", "/v1/moderations")
    ]
    assert [answer.status_code for answer in answers] == [500, 404, 401]
    answers.append(
        app.test_client().get("/metrics", headers={"Authorization": f"Bearer {service.token}"})
    )
    assert "ZeroDivisionError" in caplog.text and "comments:analyze" in answers[-1].text
    assert service.token not in caplog.text + "".join(f"{x.headers}{x.text}" for x in answers)


def suggested(queue):
    eventually(lambda: not queue.count(Arrival))
    records = queue.export().values()
    return {x["text"]: x["gold"] for x in records if x.get("verdict_origin") == "suggested"}


def test_a_suggested_score_is_a_verdict_that_leaves_audits_and_final_labels_alone(service):
    queue = service.queue
    queue.run("task", "set", "tone", "--no-require-guarantee", "--yes")
    queue.add(
        line("open", text="Hmm", **LABELS),
        line("decided", text="Watches", **LABELS),
        audited("audit", text="Audited", **LABELS),
        accepted("told", text="Thanks", **LABELS),
    )
    queue.decide("mia", "decided", "spam")
    for text in ("Hmm\r\n", "Watches", "Audited", "Thanks", "Idiot"):
        assert service.suggest(text, TOXICITY=1).json == {}
    service.suggest("Early", TOXICITY=0)
    service.suggest("Both", TOXICITY=0.8, THREAT=1, SPAM=0)
    service.suggest("Garbled", THREAT=0)
    assert suggested(queue) == {
        **{text: ["toxic"] for text in ("Hmm", "Thanks", "Idiot")},
        **{"Early": ["fine"], "Both": ["threat", "toxic"]},
    }
    finals = [queue.item(key).final for key in ("open", "decided", "audit", "told")]
    assert finals == [["toxic"], ["spam"], None, ["fine"]]

    before = queue.count(Item)
    service.suggest("Idiot", TOXICITY=0)
    assert (suggested(queue)["Idiot"], queue.count(Item)) == (["fine"], before)
    assert service.moderate("Idiot").json["results"][0]["flagged"], "it only teaches"


def test_a_decision_as_coral_sends_it(sqlite_service):
    about = {"url": "https://example.org/story?commentID=9", "Coral_comment_id": "9"}
    body = {
        "comment": {"text": "Idiot"},
        "context": {"entries": [{"text": json.dumps(about)}]},
        "attributeScores": {"TOXICITY": {"summaryScore": {"value": 1}}},
        "languages": ["en"],
        "communityId": "Coral:https://example.org/",
        "clientToken": "comment:9",
    }
    path = f"/v1alpha1/comments:suggestscore?key={sqlite_service.token}"
    assert sqlite_service.call(path, body).json == {"clientToken": "comment:9"}
    assert suggested(sqlite_service.queue) == {"Idiot": ["toxic"]}


def test_a_suggestion_that_names_no_label_is_refused_whatever_its_score(sqlite_service):
    for value in (0, 1):
        assert "`categories`" in sqlite_service.suggest("Hmm", ODD=value).json["error"]["message"]
    assert sqlite_service.queue.count(Arrival) + sqlite_service.queue.count(Item) == 0
