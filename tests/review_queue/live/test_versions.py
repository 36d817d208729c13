"""Edits, versions and late retries, from the platform's side."""

from datetime import timedelta

from sqlalchemy import select, update

from review_queue.db.columns import now
from review_queue.db.models import Appeal, Arrival, Item
from tests.review_queue.posting import Hand, text


def told(platform):
    entries = platform.request("GET", "verdicts").json["verdicts"]
    return [(x["version"], x["final"], x["decided_by"]) for x in entries]


def post(platform, words, version=None, key="a", **fields):
    return platform.post(text(key, text=words, version=version, **fields))


def test_a_full_stop_does_not_undo_a_ruling_and_the_same_text_regains_it(platform):
    queue, hand = platform.queue, Hand(platform.queue)
    for words in ("You fool", "You fool.", "You fool..", "You fool"):
        post(platform, words)
        hand.score()
        if len(queue.feed()) == 1:
            queue.rule("a", "rude")
    assert told(platform) == [
        *((None, ["calm"], "model"), (None, ["rude"], "person")),
        *((None, None, None), (None, ["rude"], "person")),
    ]
    assert queue.item("a").copy_of == queue.item("a").id, "nobody has read it a second time"
    queue.rule("a", "spam")
    queue.undo_ruling()
    assert queue.item("a").final == ["rude"]


def test_an_open_appeal_outlasts_an_edit(site, platform):
    queue, hand = platform.queue, Hand(platform.queue)
    queue.user("omar")
    post(platform, "You fool")
    hand.score("review")
    queue.decide("mia", "a", "rude")
    platform.appeal("a", "A joke between friends")
    for words in ("You fool!", "You fool"):
        post(platform, words)
        hand.score()
        assert (platform.item("a")["state"], platform.item("a")["reason"]) == ("open", "appeal")
    assert queue.claim("mia") is None
    assert "A joke between friends" in site.moderator("omar").get("/review").text


def test_a_verdict_names_its_version_and_an_older_one_changes_nothing(platform):
    queue, hand = platform.queue, Hand(platform.queue)
    post(platform, "Hello", 1)
    hand.score("review")
    assert post(platform, "You fool", 2).json["items"][0]["version"] == 2
    queue.decide("mia", "a", "calm")
    for stage in (lambda: None, hand.score):
        stage()
        assert post(platform, "Hello", 1).json["items"][0]["version"] == 2
    assert told(platform) == [(1, ["calm"], "person"), (2, None, None)]
    assert (queue.export(everything=True)["a"]["text"], queue.count(Arrival)) == ("You fool", 0)

    queue.decide("mia", "a", "rude")
    platform.post(text(text="You fool", version=4), text(text="Sorry", version=3))
    assert told(platform)[2:] == [(2, ["rude"], "person"), (4, ["rude"], "person")]
    clash = post(platform, "Other words", 4)
    assert (clash.status_code, "higher version" in clash.json["error"]) == (409, True)


def test_entries_carry_the_models_answer(sqlite_platform):
    post(sqlite_platform, "Buy it, fool", 7)
    scores = {"rude": 0.6, "spam": 0.9}
    Hand(sqlite_platform.queue).score(label="spam", scores=scores, promised=True)
    (entry,) = sqlite_platform.request("GET", "verdicts").json["verdicts"]
    said = {"version": 7, "label": "spam", "confidence": 0.9, "scores": scores, "promised": True}
    assert entry.items() >= said.items() <= sqlite_platform.item("a").items()
    for bad in ({"version": -1}, {"version": "2"}, {"version": 2**63}, {"author": " "}):
        assert sqlite_platform.post(text(**bad)).status_code == 400


def test_a_repeated_or_outdated_appeal_changes_nothing(platform):
    queue, hand = platform.queue, Hand(platform.queue)
    post(platform, "You fool", 2)
    hand.score(label="rude")
    assert platform.appeal("a", "Of the first wording", version=1).json["state"] == "accepted"
    platform.appeal("a", version=2)
    queue.decide("mia", "a", "rude")
    assert platform.appeal("a", version=2).json["state"] == "decided"
    assert queue.count(Appeal) == 1


def test_a_purge_by_age_spares_an_item_whose_edit_waits(platform):
    queue = platform.queue
    platform.post(text("a"), text("b"))
    Hand(queue).score()
    post(platform, "You fool")
    with queue.database.write() as session:
        session.execute(update(Item).values(created_at=now() - timedelta(days=99)))
    for age, count in (("90d", "1 item"), ("0h", "0 items")):
        assert queue.run("purge", "--older-than", age, "--yes").output == f"Purged {count}.\n"
    assert queue.all(select(Arrival.text)) == ["You fool"]
    assert (platform.item("a")["state"], platform.item("b")["purged"]) == ("unscored", True)
