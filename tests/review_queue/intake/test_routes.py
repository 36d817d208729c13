import random

import pytest
from sqlalchemy import select, update

from review_queue.db.models import Evidence, ItemText, Prediction, Task
from tests.review_queue.support import accepted, audited, line


def routed(key, draw, rate, *, doubtful):
    """A line as release 0.1 wrote it."""
    if doubtful:
        return line(key, route="review", audit=draw < rate, review_probability=1)
    return (audited if draw < rate else accepted)(key, review_probability=rate)


@pytest.mark.parametrize(
    ("rates", "decided_at_first"), [((0.1, 0.4), 1), ((0.4, 0.1), 1), ((0.4, 0.1), 0)]
)
def test_weights_add_up_to_the_texts_over_rounds(sqlite_queue, rates, decided_at_first):
    """The draws are spread evenly, so that the sum is exact."""
    queue = sqlite_queue
    for round_, rate in enumerate(rates):
        # The second round also doubts the last 10 texts, which the first had sampled or accepted.
        queue.add(
            *(
                routed(str(n), (n % 10 + 0.5) / 10, rate, doubtful=n < 10 or (round_ and n >= 40))
                for n in range(50)
            )
        )
        if round_ or decided_at_first:
            waiting = [x for x in queue.export(everything=True).values() if x["state"] == "open"]
            queue.import_labels(*((x["id"], None, "calm") for x in waiting))
    verdicts = queue.export().values()
    assert sum(1 / x["review_probability"] for x in verdicts) == pytest.approx(50)
    assert sum(1 / x["sample_rate"] for x in verdicts if x["audit"]) == pytest.approx(50)


@pytest.mark.parametrize(
    ("fields", "would_accept"),
    [
        ({"audit": True}, False),
        ({"audit": True, "route": "accept"}, True),
        ({"audit": True, "reason": "audit"}, True),
        ({"audit": True, "review_probability": 0.1}, True),
        ({"audit": True, "reason": "low confidence", "review_probability": 1}, False),
        ({"audit": True, "would_accept": True}, True),
    ],
)
def test_another_classifiers_audit_lines_are_read_one_way(sqlite_queue, fields, would_accept):
    sqlite_queue.add(line(**fields))
    sqlite_queue.decide("mia", "a", "rude")
    item, record = sqlite_queue.item("a"), sqlite_queue.export()["a"]
    assert item.spot_check == item.would_accept == record["would_accept"] == would_accept
    assert item.audit and record["audit"]


def test_a_decided_item_follows_only_a_routing_that_says_whether_it_was_held_out(sqlite_queue):
    queue = sqlite_queue
    queue.add(line("a"), line("b"))
    queue.import_labels(("a", None, "rude"), ("b", None, "rude"))
    fitted = {"calibrator": "0123456789ab", "held_out": False, "promised": True}
    queue.add(audited("a", label="rude"), accepted("b", label="rude", **fitted))
    a, b = queue.export().values()
    assert (a["label"], a["routed_label"], a["would_accept"]) == ("rude", "calm", False)
    assert (a["audit"], a["sampled_late"]) == (True, True)
    assert {name: b[name] for name in fitted} == fitted
    assert (b["would_accept"], queue.item("b").label) == (True, "calm")


def test_a_higher_priority_is_served_first(queue):
    queue.add(line("a", 0.1), line("b", 0.9, priority=2), line("c", 0.2, priority=-1.5))
    queue.add(line("d", 0.5, priority=2), line("e", 0.3), line("e", 0.3, priority=7))
    assert [queue.claim(name) for name in "vwxyz"] == ["e", "d", "b", "a", "c"]


def test_a_task_can_accept_nothing_without_a_guarantee(sqlite_queue):
    queue = sqlite_queue
    queue.add(accepted("before"))
    with queue.database.write() as session:
        session.execute(update(Task).values(require_guarantee=True))
    queue.add(accepted("bare"), accepted("proven", promised=True), line("doubt", reason="own"))
    assert [(x["state"], x.get("reason")) for x in queue.export(everything=True).values()] == [
        ("accepted", None),
        ("open", "no guarantee"),
        ("accepted", None),
        ("open", "own"),
    ]


@pytest.mark.parametrize("odd", ["high", [1, 2], {"a": [None]}, 10**400])
def test_a_released_line_may_hold_anything_under_the_newer_names(sqlite_queue, odd):
    names = "probs fields priority table show_columns max_miss calibrator promised would_accept"
    foreign = dict.fromkeys([*names.split(), "held_out", "scored_labels"], odd)
    assert sqlite_queue.add(accepted(**foreign)).accepted == 1
    sqlite_queue.run("labels", "merge", "rude", "spam", "--yes")
    record, item = sqlite_queue.export(everything=True)["a"], sqlite_queue.item("a")
    assert {name: record[name] for name in foreign} == foreign
    assert (item.urgency, item.promised, item.calibrator) == (0, False, None)
    assert sqlite_queue.run("export", "--all", "--out", "out.csv").exit_code == 0


@pytest.mark.parametrize("as_job", [False, True])
def test_evidence_is_stored_once(sqlite_queue, request, as_job):
    if as_job:
        request.getfixturevalue("small_steps")
    queue, chance = sqlite_queue, random.Random(0)
    evidence = {str(n): {"hidden": chance.randbytes(30_000).hex()} for n in range(12)}
    sizes = []
    for confidence in (0.1, 0.2, 0.3):
        queue.add(*(line(key, confidence, evidence=x) for key, x in evidence.items()))
        queue.database.close()  # which empties the log into the file
        sizes.append(queue.database.file.stat().st_size)
    assert sizes[-1] < 1.05 * sizes[0]
    assert (queue.count(Evidence), queue.count(Prediction)) == (12, 36)
    assert {key: x["evidence"] for key, x in queue.export(everything=True).items()} == evidence


def test_fields_outlive_a_run_that_was_not_given_them(queue):
    queue.add(line("a", fields={"n": 1}), line("b", fields={"n": 1}))
    queue.add(line("a", 0.1), line("b", fields={"n": "\0\ud83d"}))
    expected = [{"n": 1}, {"n": "\0\ud83d"}]
    assert [x["fields"] for x in queue.export(everything=True).values()] == expected
    assert queue.all(select(ItemText.fields).order_by(ItemText.item_id)) == expected
