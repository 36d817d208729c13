import pytest

from review_queue.contract.routes import Route
from review_queue.exports.stored_items import read_items
from review_queue.intake.rerouting import Rerouted, Routing, reroute
from tests.review_queue.support import accepted, line

pytestmark = pytest.mark.usefixtures("small_steps")
DIGEST = "0123456789ab"
DOUBT = {"doubt": "low confidence"}


def route(queue, **by_key):
    usual = {"label": "calm", "confidence": 0.8, "method": "fused", "calibrator": DIGEST}
    usual |= {"doubt": None, "promised": True, "held_out": True}
    usual |= {"audit": False, "sample_rate": 0.25}
    routings = []
    for key, given in by_key.items():
        fields = usual | given
        place = {name: fields.pop(name, None) for name in ("asked", "run_id")}
        routings.append(Routing(item_id=queue.item(key).id, route=Route.decided(**fields), **place))
    return reroute(queue.database, queue.item(next(iter(by_key))).task_id, routings)


def test_untouched_items_move_and_the_export_shows_the_newest_routing(queue):
    methods = {"softmax": {"label": "calm", "confidence": 0.5}}
    lines = [line("a", reason="low confidence", methods=methods), *map(accepted, "bcd"), line("e")]
    queue.add(*lines)
    queue.decide("mia", "e", "rude")
    routings = {"a": {}, "b": DOUBT, "c": {"label": "spam"}, "d": {"audit": True}, "e": {}}
    assert route(queue, **routings) == Rerouted(opened=2, closed=1, changed=5)
    assert queue.feed()[1:] == [
        ("a", ["calm"], "model"),
        ("b", None, None),
        ("c", ["spam"], "model"),
        ("d", None, None),
    ]
    exported = queue.export(everything=True)
    assert [(x["route"], x["reason"], x["review_probability"]) for x in exported.values()] == [
        ("accept", None, 0.25),
        ("review", "low confidence", 1),
        ("accept", None, 0.25),
        ("review", "audit", 0.25),
        ("review", None, 1),
    ]
    for record in exported.values():
        assert (record["confidence"], record["calibrator"]) == (0.8, DIGEST)
    assert exported["a"]["methods"] == methods | {"fused": {"label": "calm", "confidence": 0.8}}
    assert (queue.item("e").confidence, exported["e"]["gold"]) == (0.5, ["rude"])

    assert route(queue, **routings).changed == 0
    assert queue.add(*lines).known == 5
    assert queue.export(everything=True) == exported


def test_asked_items_come_first_in_their_order_until_they_are_let_go(queue):
    queue.add(line("doubt", 0), *map(accepted, "abc"), line("urgent", priority=1))
    route(queue, a={"asked": 2}, b={"asked": 0, "audit": True}, c={"asked": 1})
    queue.add(accepted("b", 0.7))  # a later run does not take it away
    assert [queue.claim(name) for name in "vwxyz"] == ["urgent", "b", "c", "a", "doubt"]
    found = queue.export(everything=True)
    assert [(found[x]["reason"], found[x]["review_probability"]) for x in "abc"] == [
        ("sample", 1),
        ("sample", 0.25),
        ("sample", 1),
    ]
    route(queue, a={}, c=DOUBT)
    assert (queue.item("a").state, queue.item("c").priority) == ("accepted", 0.8)


def test_a_routing_of_an_older_line_is_left_out(sqlite_queue):
    queue = sqlite_queue
    queue.add(line("a"), line("b"))
    read_at = {"run_id": queue.item("a").newest_run_id}
    queue.add_live(line("a", text="Edited"))
    queue.run("purge", "--id", "b", "--yes")
    assert route(queue, a=read_at, b=read_at).changed == 0


def test_items_are_read_with_their_newest_lines(queue):
    queue.add(*(line(x, evidence={"of": x}, gold=["rude"]) for x in "abcd"), line("e", task="else"))
    queue.add(line("b", evidence={"of": "later"}))
    queue.run("purge", "--id", "c", "--yes")
    task_id = queue.item("a").task_id
    light = list(read_items(queue.database, task_id, evidence=False))
    assert [x.item.key for x in light] == ["a", "b", "d"]
    assert not [x for x in light if {"evidence", "gold"} & x.line.keys()]
    full = read_items(queue.database, task_id, evidence=True, ids=[5, 4, 3, 2])
    assert [x.line["evidence"]["of"] for x in full] == ["later", "d"]
    assert list(read_items(queue.database, task_id, evidence=True, ids=[])) == []
