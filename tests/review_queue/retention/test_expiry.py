from datetime import datetime, timedelta

import pytest
from sqlalchemy import select

from review_queue.db import columns
from review_queue.db.models import Item, Receipt, Task, Verdict
from review_queue.db.open_items import count_open_items
from review_queue.retention import expiry, scrubbing
from tests.review_queue.posting import Hand, Platform, set_up, text
from tests.review_queue.retention.test_purging import assert_no_secret
from tests.review_queue.support import accepted, audited, line

HOOK = "http://127.0.0.1:9/hook"  # nothing is sent, since no worker runs


@pytest.fixture
def later(site, monkeypatch):
    """Moves the clock on by some days, and carries out every task's retention."""

    class Clock(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + cls.ahead

    def move(days):
        Clock.ahead += timedelta(days=days)
        tasks = site.queue.all(select(Task.id))
        return sum(expiry.expire(site.queue.database, task) for task in tasks)

    monkeypatch.setattr(columns, "datetime", Clock)
    return move


def figures(queue):
    tone = queue.stats()["tasks"]["tone"]
    return {name: tone[name] for name in ("scored", "accepted", "decided", "overruled")}


def test_old_texts_entries_and_rows_go_and_the_figures_stay(site, later, small_steps):
    queue, platform = site.queue, Platform(site)
    set_up(queue)
    secret = {"text": "SECRET", "evidence": "SECRET"}
    platform.post(*(text(f"old{n}", text=f"SECRET {n}") for n in range(5)))
    Hand(queue).score(evidence="SECRET")
    queue.add(line("decided", text="SECRET words"), line("open", **secret), audited("audit"))
    queue.add_live(accepted("kept", task="other"))
    queue.decide("mia", "decided", "rude", note="SECRET")
    assert later(400) == 0, "nothing is erased unless a lead sets it"

    queue.add_live(accepted("new"))
    before = figures(queue)
    asked = queue.run("task", "set", "tone", "--keep", "30d")
    assert "8 texts" in asked.output and "30 days" in queue.run("task", "show", "tone").output
    assert (later(0), later(0)) == (8, 0)
    scrubbing.scrub(queue.database, rewrite="small")
    assert_no_secret(queue)
    assert figures(queue) == before
    assert list(queue.export(everything=True)) == ["kept", "new"]
    assert [key for key, *_ in queue.feed()] == ["kept", "new", "open", "audit"]
    assert (queue.count(Item), queue.count(Receipt), count_open_items(queue.database)) == (5, 0, 0)
    missed = [platform.request("GET", f"verdicts?after={n}").json.get("missed") for n in (0, 3, 7)]
    assert missed == [None, True, None]

    posted = platform.post(text("old0"), text("decided")).json["items"]
    assert [item["state"] for item in posted] == ["unscored"] * 2, "an old comment's edit is read"
    Hand(queue).score()
    later(31)
    assert figures(queue) == before | {name: before[name] + 2 for name in ("scored", "accepted")}
    assert queue.stats()["dropped"] == 2


def test_no_cursor_or_number_is_given_out_twice(site, later):
    queue = site.queue
    queue.add_live(accepted("a"), accepted("b"))
    queue.add(accepted("c"))
    queue.run("task", "set", "tone", "--keep", "12h")
    assert "erase the old texts" in Platform(site).live()["problems"][0]
    later(1)
    queue.add_live(accepted("d"))
    assert (queue.item("d").id, max(queue.all(select(Verdict.id)))) == (4, 3)


def test_an_unsent_message_and_a_recent_appeal_are_spared(site, later):
    queue, platform = site.queue, Platform(site)
    queue.run("webhook", "add", HOOK)
    queue.add_live(accepted("a"), accepted("b"), accepted("c"))
    queue.run("task", "set", "tone", "--keep", "30d")
    later(29)
    platform.appeal("b")
    assert later(2) == 2
    assert (queue.count(Verdict), list(queue.export(everything=True))) == (4, ["b"])
    queue.run("webhook", "remove", HOOK)
    queue.run("task", "set", "tone", "--keep", "forever")
    assert (later(60), queue.count(Verdict)) == (0, 4)
    queue.run("task", "set", "tone", "--keep", "30d")
    assert (later(0), queue.count(Verdict)) == (1, 1)
