import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from review_queue.db.models import Arrival, Decision, Revision
from review_queue.live import bodies
from tests.review_queue.posting import Hand, set_up, text
from tests.review_queue.receiver import eventually
from tests.review_queue.support import line


def states(answer):
    return [(item["id"], item["state"]) for item in answer.json["items"]]


def test_a_text_is_unscored_until_a_worker_has_it_and_then_reaches_the_feed(platform):
    assert states(platform.post(text("a"), text(7))) == [("a", "unscored"), ("7", "unscored")]
    assert (platform.item("7")["state"], platform.item("7")["final"]) == ("unscored", None)
    Hand(platform.queue).score(promised=True)
    assert platform.item("a") == {
        **{"task": "tone", "id": "a", "state": "accepted", "final": ["calm"]},
        **{"decided_by": "model", "label": "calm", "confidence": 0.9, "reason": None},
        **{"promised": True, "purged": False, "version": None, "scores": None},
    }
    assert platform.queue.feed() == [("a", ["calm"], "model"), ("7", ["calm"], "model")]
    assert "has no item" in platform.item("b")["error"]
    assert "has no item" in platform.item("a", task="other")["error"]


def test_a_repeat_changes_nothing_at_any_stage(platform):
    hand = Hand(platform.queue)
    platform.post(text())
    claimed = hand.claim()
    platform.post(text())
    assert hand.finish(claimed) == 1
    assert states(platform.post(text())) == [("a", "accepted")]
    assert (platform.queue.count(Arrival), len(platform.queue.feed())) == (0, 1)


def test_what_score_tidied_is_not_taken_for_an_edit(sqlite_platform):
    sqlite_platform.queue.add(line("a", text="Café au lait\nplease"))
    posted = text("a", text=" Cafe\u0301 au\xa0lait\r\nplease\n")
    assert states(sqlite_platform.post(posted)) == [("a", "open")]


def test_any_text_and_fields_come_back_exactly(platform):
    odd = text("\0 \ud83d/?&", text=" \0 \ud83d \\u0000 \u2028 ", fields={"\0": ["\ud83d", 1.5]})
    platform.post(odd, text("urgent", priority=2), text("late", priority=-0.5))
    urgent, claimed, late = Hand(platform.queue).claim()
    assert (claimed.id, claimed.text, claimed.fields) == (odd["id"], odd["text"], odd["fields"])
    assert [(x.id, x.priority) for x in (urgent, late)] == [("urgent", 2), ("late", -0.5)]


def test_an_edit_is_scored_afresh_and_old_decisions_stay_with_the_old_text(platform):
    queue, hand = platform.queue, Hand(platform.queue)
    platform.post(text())
    hand.score("review")
    queue.decide("mia", "a", "rude")
    edited = platform.post(text(text="Sorry.")).json["items"][0]
    assert (edited["state"], edited["final"]) == ("unscored", None)
    hand.score()
    assert (platform.item("a")["state"], platform.item("a")["reason"]) == ("open", "edit")
    assert queue.feed() == [("a", ["rude"], "person"), ("a", None, None)]
    exported = queue.export(everything=True)["a"]
    assert (exported["text"], exported["votes"]) == ("Sorry.", [])
    (old,) = queue.all(select(Revision))
    assert (old.text, old.verdict, queue.count(Decision)) == ("Text a", ["rude"], 1)


def test_a_prediction_for_an_earlier_wording_is_never_stored(platform):
    slow, quick = Hand(platform.queue, "slow"), Hand(platform.queue, "quick")
    platform.post(text(text="First"), text(text="Second"))
    claimed = slow.claim()
    assert [x.text for x in claimed] == ["Second"]
    platform.post(text(text="Third"))
    assert quick.score("review") == 1
    assert slow.finish(claimed) == 0
    assert platform.queue.export(everything=True)["a"]["text"] == "Third"


def test_an_edit_that_is_taken_back_leaves_the_verdict(platform):
    hand = Hand(platform.queue)
    platform.post(text())
    hand.score()
    platform.post(text(text="Oops"))
    claimed = hand.claim()
    assert states(platform.post(text())) == [("a", "accepted")]
    assert (hand.finish(claimed), platform.queue.count(Revision)) == (0, 0)


def test_a_purged_id_is_not_stored_again_nor_given_its_old_labels(platform):
    platform.post(text("a"))
    Hand(platform.queue).score()
    platform.post(text("b"))
    assert platform.queue.run("purge", "--id", "a", "--id", "b", "--yes").exit_code == 0
    (again,) = platform.post(text("a", text="Something else")).json["items"]
    assert (again["state"], again["final"], again["purged"]) == ("dropped", None, True)
    assert platform.queue.count(Arrival) == 0


def test_a_full_backlog_refuses_only_what_is_new_and_tells_the_lead(platform):
    set_up(platform.queue, max_backlog=2)
    set_up(platform.queue, "other")
    assert platform.post(*map(text, "abc")).status_code == 200
    refused = platform.post(text("x", task="other"), text("a", text="Edited"), text("d"))
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "10")
    assert platform.queue.all(select(Arrival.text).order_by(Arrival.id)) == [
        f"Text {key}" for key in "abc"
    ]
    assert platform.post(text("a")).status_code == 200
    assert any("is full" in problem for problem in platform.live()["problems"])
    Hand(platform.queue).score()
    assert platform.post(text("d")).status_code == 200
    assert platform.live()["problems"] == []


def test_the_same_ids_from_many_requests_at_once_are_stored_once(platform):
    texts = [text(str(n)) for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: platform.post(*texts[:: (-1) ** n]), range(4)))
    assert [answer.status_code for answer in answers] == [200] * 4
    assert platform.queue.count(Arrival) == 20


def test_wait_answers_once_every_text_is_scored_or_when_the_time_is_up(platform):
    hand = Hand(platform.queue)
    assert states(platform.post(text("a"), wait=0.05)) == [("a", "unscored")]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(platform.post, text("b"), text("c", priority=1), wait=1000)
        eventually(lambda: platform.queue.count(Arrival) == 3)
        hand.finish(hand.claim(1))
        assert not threading.Event().wait(0.05) and not waiting.done()
        hand.score("review")
        assert states(waiting.result()) == [("b", "open"), ("c", "accepted")]


NESTED = json.loads('{"a":' * 21 + "1" + "}" * 21)


@pytest.mark.parametrize(
    ("bad", "status", "words"),
    [
        ("{", 400, "not JSON"),
        (json.dumps([text()]), 400, "not in a list"),
        ('{"task": "tone", "id": "b", "text": "x", "priority": NaN}', 400, "NaN"),
        ('{"task": "tone", "id": "b", "text": "x", "fields": {"n": 1e999}}', 400, "too large"),
        ({"task": "tone", "id": "b"}, 400, '"text" is missing'),
        (text(text=" \n"), 400, '"text" is empty'),
        (text(text="x" * 100_001), 400, "the limit is 100,000"),
        (text(text="\ufb2c" * 33_334), 400, "100,002 characters once its accents"),
        (text(True), 400, '"id" is True'),
        (text(priority="high"), 400, "must be a number"),
        (text(fields=[1]), 400, "must be an object"),
        (text(fields=NESTED), 400, "20 levels"),
        (text(fields={"a": "x" * 2**20}), 400, "larger than 1 MB"),
        (text(parent="Hello"), 400, "'parent' is not one of"),
        (text(task="tones"), 404, "secondlook setup"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named_and_nothing_is_stored(sqlite_platform, bad, status, words):
    body = f"{json.dumps(text('good'))}\n\n{bad if isinstance(bad, str) else json.dumps(bad)}"
    answer = sqlite_platform.request("POST", "texts", data=body)
    assert (answer.status_code, answer.json["line"]) == (status, 3)
    assert words in answer.json["error"]
    assert sqlite_platform.queue.count(Arrival) == 0


def test_bodies_as_programs_really_send_them(sqlite_platform, monkeypatch):
    def post(body, **options):
        return sqlite_platform.request("POST", "texts", data=body, **options)

    two = f"{json.dumps(text('a'))}\r\n{json.dumps(text('b', text='é'), ensure_ascii=False)}\r\n"
    assert len(post(two.encode("utf-8-sig")).json["items"]) == 2
    assert len(post(two.encode("utf-16")).json["items"]) == 2
    assert len(post(two, content_type="application/x-www-form-urlencoded").json["items"]) == 2
    assert states(post(json.dumps(text("c"), indent=2))) == [("c", "unscored")]
    assert sqlite_platform.queue.count(Arrival) == 3
    assert "empty" in post("\n").json["error"]
    assert "UTF-8" in post(two.encode("latin-1")).json["error"]
    monkeypatch.setattr(bodies, "MOST_TEXTS", 1)
    assert "several requests" in post(two).json["error"]
