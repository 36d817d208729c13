from sqlalchemy import select

from review_queue.calibrators import history
from review_queue.contract.routes import Route
from review_queue.db import bulk
from review_queue.db.models import StoredGate, Task
from review_queue.exports.stored_items import read_items
from review_queue.intake import rerouting
from review_queue.intake.rerouting import Routing
from tests.review_queue.support import accepted, line

DIGEST = "0123456789ab"


def change(queue, write, rows, *more, rate=0.0):
    with queue.database.write() as session:
        bulk.begin(session)
        history.locked(session, 1)
        session.get_one(StoredGate, 1).rate = rate
        session.flush()
        return write(session, session.get_one(Task, 1), rows, *more)


def routing(queue, key, *, doubt=None, run_id=None):
    item = queue.item(key)
    answer = {"label": "spam", "confidence": 0.8, "method": "fused", "calibrator": DIGEST}
    route = Route.decided(**answer, doubt=doubt)
    return Routing(item.id, run_id or item.newest_run_id, route, {}, propose=doubt is None)


def test_only_open_untouched_items_move_and_the_export_shows_the_newest_routing(queue):
    methods = {"softmax": {"label": "calm", "confidence": 0.5}}
    queue.add(line("a", methods=methods), line("b"), accepted("c"), line("d"), line("e"))
    queue.decide("mia", "d", "rude")
    routings = [routing(queue, x) for x in "acd"] + [routing(queue, "e", run_id=9)]
    routings.append(routing(queue, "b", doubt="low confidence"))
    assert change(queue, rerouting.reroute, routings, False) == []
    exported = queue.export(everything=True)
    assert [(x["label"], x.get("reason")) for x in exported.values()] == [
        ("spam", "no guarantee"),
        ("spam", "low confidence"),
        *[("calm", None)] * 3,
    ]
    assert exported["a"]["methods"]["fused"] == {"label": "spam", "confidence": 0.8}
    assert queue.feed()[1:] == []

    change(queue, rerouting.accept, [1, 2, 3, 4, 5], True)
    assert queue.feed()[1:] == [("a", ["spam"], "model")] and queue.item("a").promised


def test_what_is_asked_for_comes_first_then_audits_doubtful_texts_and_held_ones(queue):
    queue.add(*map(line, ("held", "doubtful", "audit", "asked")))
    doubts = [routing(queue, key, doubt="low confidence") for key in ("doubtful", "asked")]
    change(queue, rerouting.reroute, [routing(queue, "held"), *doubts], False)
    assert change(queue, rerouting.reroute, [routing(queue, "audit")], False, rate=1.0) == [3]
    change(queue, rerouting.ask, [(4, 0)])
    assert [queue.claim(name) for name in "wxyz"] == ["asked", "audit", "doubtful", "held"]
    assert queue.export(everything=True)["asked"]["reason"] == "sample"


def test_a_new_line_changes_no_final_label_and_no_proposal(queue):
    queue.add(accepted("a"), line("b"))
    change(queue, rerouting.reroute, [routing(queue, "b")], False)
    queue.add(line("a", label="rude"), accepted("b", label="rude", promised=True))
    found = queue.export(everything=True)
    assert [(x["label"], x["route"]) for x in found.values()] == [
        ("calm", "accept"),
        ("spam", "review"),
    ]
    assert queue.feed() == []


def test_items_are_read_with_or_without_their_evidence(queue):
    queue.add(*(line(key, evidence={"n": n}) for n, key in enumerate("abc")))
    (task,) = queue.all(select(Task))
    light = list(read_items(queue.database, task, evidence=False, ids=[1, 2]))
    assert ["evidence" in x.line for x in light] == [False, False]
    full = read_items(queue.database, task, evidence=True, ids=[3, 2])
    assert [x.line["evidence"] for x in full] == [{"n": 1}, {"n": 2}]
