from sqlalchemy import select

from review_queue.db.models import Item, Report
from review_queue.review import adjudication
from tests.review_queue.posting import Hand, text
from tests.review_queue.support import accepted, line


def test_a_reported_text_keeps_its_label_until_a_verdict_replaces_it(platform):
    queue = platform.queue
    queue.add(line("doubtful", 0.1), accepted("a"))
    queue.need(2)
    assert platform.report("a").json["final"] == ["calm"]
    for name, label in (("mia", "rude"), ("omar", "spam")):
        assert queue.claim(name) == "a"
        queue.decide(name, "a", label)
        assert (queue.item("a").state, queue.feed()) == ("accepted", [])
    with queue.database.read() as session:
        assert adjudication.next_disputed(session) == queue.item("a").id
    assert queue.claim("ana") == "doubtful"
    queue.rule("a", "rude")
    assert queue.feed() == [("a", ["rude"], "person")]
    record = queue.export()["a"]
    assert (record["audit"], record["review_probability"]) == (False, 1), "it is no random sample"


def test_reports_add_up_and_each_reporter_counts_once(platform):
    queue = platform.queue
    queue.add(*map(accepted, "abc"))
    for key, reporter in (("a", "u1"), ("a", "u1"), ("a", "u1"), ("b", None), ("b", 7)):
        platform.report(key, reporter=reporter)
    assert queue.all(select(Item.reports).order_by(Item.id)) == [1, 2, 0]
    assert [queue.claim(name) for name in ("mia", "omar", "ana")] == ["b", "a", None]
    queue.decide("mia", "b", "rude")
    queue.undo("mia")
    assert (queue.item("b").final, queue.claim("mia")) == (["calm"], "b")


def test_a_report_outlasts_the_wait_for_a_model_and_an_edit(platform):
    queue, hand = platform.queue, Hand(platform.queue)
    platform.post(text("a"))
    assert platform.report("a", reporter="u1").json["state"] == "unscored"
    hand.score()
    platform.report("a", reporter="u1")
    platform.post(text("a", text="Text a."))
    hand.score()
    assert (queue.item("a").state, queue.item("a").reports) == ("accepted", 1)
    assert queue.claim("mia") == "a"


def test_what_cannot_be_reported(sqlite_platform):
    platform, queue = sqlite_platform, sqlite_platform.queue
    queue.add(accepted("a"))
    platform.post(text("new"))
    for key in ("a", "new"):
        platform.report(key)
    queue.run("purge", "--id", "a", "--id", "new", "--yes")
    assert (queue.count(Report), queue.claim("mia")) == (0, None)
    assert [platform.report(key).status_code for key in ("a", "unknown")] == [409, 404]
    assert '"reason" is empty' in platform.report("a", " ").json["error"]
