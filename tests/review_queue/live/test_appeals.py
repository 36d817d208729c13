from sqlalchemy import select

from review_queue.db.models import Appeal
from tests.review_queue.posting import Hand, text
from tests.review_queue.support import accepted, audited, line


def test_a_models_verdict_goes_to_a_person_who_sees_the_reason(site, platform):
    queue = platform.queue
    queue.add(line("doubtful", 0.1), accepted("a"))
    answer = platform.appeal("a", "I was <b>quoting</b> them.").json
    assert (answer["state"], answer["final"], answer["reason"]) == ("open", None, "appeal")
    assert platform.appeal("a", "Please!").json == answer
    assert (queue.count(Appeal), queue.feed()) == (1, [("a", None, None)])
    assert "I was &lt;b&gt;quoting&lt;/b&gt; them." in site.moderator().get("/review").text

    queue.add(accepted("a", 0.99))
    assert queue.item("a").state == "open", "a new prediction does not close an appeal"
    queue.decide("mia", "a", "rude")
    assert queue.feed()[-1] == ("a", ["rude"], "person")


def test_nobody_who_decided_the_text_is_given_its_appeal(platform):
    queue = platform.queue
    queue.add(line("a"))
    queue.decide("ana", "a", "spam")
    queue.undo("ana")
    queue.decide("mia", "a", "rude")
    platform.appeal("a")
    assert (queue.claim("mia"), queue.claim("omar")) == (None, "a")
    queue.decide("omar", "a", "rude")
    platform.appeal("a", "Please look once more.")
    assert [queue.claim(name) for name in ("mia", "omar", "ana")] == [None, None, "a"]


def test_only_a_verdict_can_be_appealed(platform):
    platform.queue.add(line("open"), accepted("purged"), accepted("edited"))
    platform.queue.run("purge", "--id", "purged", "--yes")
    platform.post(text("new"), text("edited", text="Other"))
    for key in ("open", "purged", "new", "edited"):
        assert platform.appeal(key).status_code == 409, key
    assert platform.appeal("unknown").status_code == 404
    assert '"reason" is empty' in platform.appeal("open", " ").json["error"]
    assert platform.appeal("open", "x" * 5_001).status_code == 400
    assert platform.request("POST", "appeals", data=b"\xff").status_code == 400
    assert platform.queue.count(Appeal) == 0


def test_appeals_are_no_random_sample(platform):
    queue = platform.queue
    queue.add(*(accepted(f"a{n}") for n in range(5)), audited("b"), audited("c"))
    queue.decide("mia", "b", "calm")
    queue.decide("mia", "c", "rude")
    for n in range(5):
        platform.appeal(f"a{n}")
        queue.decide("omar", f"a{n}", "spam")
    records = queue.export()
    sampled = {key for key, x in records.items() if x["audit"] or x["review_probability"] < 1}
    assert (len(records), sampled) == (7, {"b", "c"})


def test_the_share_overturned_outlasts_later_appeals_and_edits(platform):
    queue = platform.queue
    queue.add(*map(accepted, ("upheld", "twice", "edited", "waiting", "moved")))
    for key in ("upheld", "twice", "edited", "waiting", "moved"):
        platform.appeal(key)
    queue.decide("mia", "upheld", "calm")
    queue.decide("mia", "edited", "spam")
    queue.decide("mia", "twice", "rude")
    platform.appeal("twice", "Please look once more.")
    queue.decide("omar", "twice", "calm")
    platform.post(text("edited", text="Other"), text("moved", text="Other"))
    Hand(queue).score()
    assert platform.live()["appeals"] == {
        "count": 6,
        "open": 2,
        "model": {"decided": 3, "overturned": 2, "share_overturned": 2 / 3},
        "person": {"decided": 1, "overturned": 1, "share_overturned": 1.0},
    }
    queue.run("labels", "rename", "calm", "fine")
    assert platform.live()["appeals"]["model"]["overturned"] == 2


def test_purge_erases_the_reason(sqlite_platform):
    sqlite_platform.queue.add(accepted("a"))
    sqlite_platform.appeal("a")
    sqlite_platform.queue.run("purge", "--id", "a", "--yes")
    assert sqlite_platform.queue.all(select(Appeal.reason)) == [""]
