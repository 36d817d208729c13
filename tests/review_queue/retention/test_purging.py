from datetime import timedelta

from sqlalchemy import select, update

from review_queue.db.columns import now
from review_queue.db.models import Appeal, Arrival, Base, Draft, Item
from review_queue.review.decisions import Outcome
from tests.review_queue.support import accepted, line


def assert_no_secret(queue):
    with queue.database.read() as session:
        rows = [session.execute(select(table)).all() for table in Base.metadata.sorted_tables]
        assert "SECRET" not in repr([list(map(tuple, table)) for table in rows])
    if file := queue.database.file:
        assert not [x for x in file.parent.glob("queue.db*") if b"SECRET" in x.read_bytes()]


def test_purge_erases_text_evidence_and_notes_but_not_the_verdict(queue):
    secret = {"text": "SECRET words", "evidence": "SECRET vector"}
    other = secret | {"text": "Other SECRET words"}
    queue.add(*(line(str(n)) for n in range(300)), line("a", **secret), line("b", **other))
    queue.decide("mia", "a", "rude", note="It says SECRET")
    shown = queue.ticket("mia", "b")

    assert queue.run("purge", "--id", "a", "--id", "b", "--yes").output == "Purged 2 items.\n"
    assert queue.send(shown, "rude", note="SECRET") is Outcome.PURGED
    assert_no_secret(queue)
    assert queue.feed() == [("a", ["rude"], "person"), ("b", None, None)]
    assert [queue.stats()[name] for name in ("decided", "dropped", "open")] == [1, 1, 300]

    assert queue.add(line("a", **secret)).purged == 1
    assert len(queue.export(everything=True)) == 300


def test_purge_by_age_asks_first(queue):
    queue.add(line("old"), accepted("older"), line("new"))
    with queue.database.write() as session:
        old = now() - timedelta(days=91)
        session.execute(update(Item).where(Item.key != "new").values(created_at=old))
    refused = queue.run("purge", "--older-than", "90d", stdin="n\n")
    assert "Erase 2 items, 1 of them still waiting" in refused.output
    assert len(queue.export(everything=True)) == 3
    queue.run("purge", "--older-than", "90d", stdin="y\n")
    assert list(queue.export(everything=True)) == ["new"]


def test_purge_refuses_what_is_unclear(sqlite_queue):
    queue = sqlite_queue
    queue.add(line("a"), line("a", task="other"), line("b"))
    for options, message in (
        ([], "Say what to purge"),
        (["--task", "tone"], "Say what to purge"),
        (["--id", "a"], "Choose one with --task"),
        (["--id", "b", "--id", "c"], "No item has the id 'c'"),
        (["--older-than", "3m"], "90d or 12h"),
    ):
        result = queue.run("purge", "--yes", *options)
        assert (result.exit_code != 0, message in result.output) == (True, True)
    assert queue.stats()["open"] == 3
    queue.run("purge", "--yes", "--id", "a", "--task", "other")
    assert queue.stats()["tasks"]["tone"]["open"] == queue.stats()["open"] == 2


def test_purge_erases_all_else_that_holds_users_words(queue, small_steps):
    queue.add(line("a", text="SECRET first", fields={"parent": "SECRET"}), *map(line, "bcde"))
    queue.add_live(line("a", text="SECRET edit"))
    queue.import_labels(("unseen", "SECRET", "rude"), ("stays", None, "rude"))
    item, user_id = queue.item("a"), queue.user("mia")
    about = {"item_id": item.id, "round": item.round, "labels": ["rude"]}
    posted = {"task_id": item.task_id, "urgency": 0, "received_at": now(), "attempts": 0}
    with queue.database.write() as session:
        session.add(Draft(**about, user_id=user_id, note="SECRET", edited_at=now()))
        session.add(Appeal(**about, revision=1, decided_by="model", reason="SECRET"))
        session.add_all(Arrival(**posted, key=key, text="SECRET") for key in ("a", "unscored"))

    keys = [f"--id={key}" for key in (*"abcd", "unscored", "unseen")]
    said = queue.run("purge", "--yes", *keys).output
    assert said == "Purged 4 items and 2 unscored texts and 1 waiting imported label.\n"
    assert_no_secret(queue)
    assert queue.add(line("unseen", text="Other"), line("stays")).imported == 1
