"""Queues that releases filled, and exported. Never remake those files with later code."""

import json
import shutil
from pathlib import Path

import pytest
from sqlalchemy import select

from review_queue.db import transfer
from review_queue.db.engine import open_database
from review_queue.db.models import Arrival, Event, Evidence, Item, ItemText, Prediction, Revision
from review_queue.db.open_items import count_open_items
from tests.review_queue.support import Queue, command
from tests.review_queue.web.site import Site

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def released(blank_url):
    """Puts a fixture's queue in a database of either kind, with the tables of the release."""

    def load(name, revision="0001"):
        shutil.copy(FIXTURES / name / "queue.db", "old.db")
        with (
            open_database("old.db", prepare=False) as old,
            open_database(blank_url, prepare=False) as new,
        ):
            new.upgrade(to=revision)
            transfer.copy(old, new)
        lines = (FIXTURES / name / "export.jsonl").read_text().splitlines()
        return {record["id"]: record for record in map(json.loads, lines)}

    return load


def exported_as_then(url, then):
    """Upgrade the queue, and give those fields of its export that the release's had."""
    assert command("db", "upgrade", "--db", url).exit_code == 0
    with open_database(url) as database:
        now = Queue(database).export(everything=True)
    return {key: {name: now[key][name] for name in then[key]} for key in now}


def test_a_queue_and_the_backup_made_before_its_upgrade_keep_everything(released, blank_url):
    then = released("release-0.1")
    assert "`secondlook db backup`, then" in command("stats", "--db", blank_url).output
    assert command("db", "backup", "saved.db", "--db", blank_url).exit_code == 0
    assert exported_as_then(blank_url, then) == exported_as_then("saved.db", then) == then


def test_a_queue_of_several_rounds_gets_its_newest_routing(released, blank_url):
    then = released("release-0.1-rounds")
    # The audit rate rose from 0.02 to 0.2, and the release still weighted this item by the first.
    assert then["drawn"]["review_probability"] == 0.02
    then["drawn"]["review_probability"] = 0.2
    assert exported_as_then(blank_url, then) == then

    with open_database(blank_url) as database:
        queue = Queue(database)
        routing = {
            key: (x.routed_label, x.would_accept, x.audit, x.sampled_late, x.sample_rate)
            for key in ("doubt", "drawn", "sure", "late", "silent", "gone")
            for x in [queue.item(key)]
        }
        assert routing == {
            "doubt": ("calm", False, False, False, 0.2),
            "drawn": ("calm", True, True, False, 0.2),
            "sure": ("calm", True, True, False, 0.2),
            "late": ("calm", False, True, True, 0.2),
            "silent": ("", False, False, False, 0.02),
            "gone": ("calm", False, False, False, None),
        }
        assert (queue.item("nul\0").reason, queue.item("nul\0").method) == ("why\0", "m\ud83d")
        fields = queue.all(select(ItemText.fields).where(ItemText.fields.is_not(None)))
        assert (fields, queue.claim("omar")) == ([{"parent": "Before", "n": 7}], "columns")
        assert count_open_items(database) == queue.stats()["open"] == 5

        assert (queue.count(Prediction), queue.count(Evidence)) == (16, 6)
        queue.add(json.dumps(then["sure"] | {"confidence": 0.7}))
        assert (queue.count(Prediction), queue.count(Evidence)) == (17, 6)


def test_a_queue_with_a_guarantee_live_texts_and_a_killed_job_keeps_everything(released, blank_url):
    then = released("release-0.2", "0005")
    for key in ("job3", "job5"):
        del then[key]["decided_at"]  # They are accepted whenever the job is finished.
    assert exported_as_then(blank_url, then) == then
    assert (then["job5"]["final"], then["p1"]["reason"]) == (["calm"], "appeal")
    with open_database(blank_url) as database:
        queue = Queue(database)
        assert queue.all(select(Arrival.text)) == ["Not scored yet"]
        assert queue.all(select(Revision.text)) == ["Post 0"]
        told = select(Item.key, Event.labels).join(Event).filter_by(kind="told").order_by(Event.id)
        with database.read() as session:
            replayed = sorted(map(tuple, session.execute(told)), key=lambda x: x[0])
        assert replayed == sorted((x[:2] for x in queue.feed()), key=lambda x: x[0])
        lead = Site(queue).lead("newcomer")
        for key, words in {"p0": "It had read", "p1": "The author appealed"}.items():
            assert words in lead.get(f"/items/{queue.item(key).id}").text
