import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, select, update
from sqlalchemy.exc import DBAPIError

from review_queue import QueueError
from review_queue.db.models import CurrentDecision, Decision
from review_queue.review import adjudication, decisions
from review_queue.review.decision_log import lock_item
from review_queue.review.decisions import Outcome
from review_queue.verdicts import settling
from tests.review_queue.support import accepted, line

EXPIRED = timedelta(seconds=-1)


def together(action, arguments):
    gate = threading.Barrier(len(arguments))

    def run(argument):
        gate.wait()
        return action(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(run, arguments))


def test_most_doubtful_first_and_ties_by_id(queue):
    queue.add(line("z", 0.5), line("y", 0.5), line("sure", 1), line("lost", 0), accepted("no", 0.1))
    assert [queue.claim(name) for name in "abcde"] == ["lost", "z", "y", "sure", None]


def test_a_reload_gives_the_same_item(queue):
    queue.add(line("a"), line("b"))
    assert queue.claim("mia") == "a"
    queue.add(line("worse", 0.1))
    assert queue.claim("mia") == "a"


def test_a_claim_keeps_to_its_task(queue):
    queue.add(line("a", 0.1), line("b", task="other"))
    assert queue.claim("mia") == "a"
    assert queue.claim("mia", task_id=queue.item("b").task_id) == "b"


def test_people_who_ask_at_once_get_different_items(queue):
    queue.add(*(line(str(n)) for n in range(8)))
    names = [f"user{n}" for n in range(10)]
    for name in names:
        queue.user(name)
    assert sorted(filter(None, together(queue.claim, names))) == list("01234567")


def test_postgresql_skips_a_locked_item_instead_of_waiting(postgresql_queue):
    queue = postgresql_queue
    queue.add(line("a"), line("b"))
    with queue.database.write() as session:
        lock_item(session, queue.item("a").id)
        assert queue.claim("mia") == "b"


def test_an_abandoned_item_returns_however_often(queue):
    queue.add(line("a"))
    assert {queue.claim(f"user{n % 3}", lease=EXPIRED) for n in range(12)} == {"a"}
    assert [queue.claim("mia"), queue.claim("omar")] == ["a", None]


def test_a_decision_after_the_lease_counts(queue):
    queue.add(line("a"))
    queue.claim("mia", lease=EXPIRED)
    late = queue.ticket("mia", "a")
    assert queue.claim("omar") == "a"
    queue.decide("omar", "a", "calm")
    assert queue.send(late, "rude", note="Back from lunch") is Outcome.COUNTED
    assert queue.item("a").state == "disputed"
    assert queue.feed() == [("a", ["calm"], "person"), ("a", None, None)]


def test_a_decision_after_a_ruling_is_kept_but_does_not_count(queue):
    queue.add(line("a"))
    late = queue.ticket("mia", "a")
    queue.rule("a", "spam")
    assert queue.send(late, "rude", note="Mine") is Outcome.TOO_LATE
    assert queue.item("a").verdict == ["spam"]
    assert "Mine" in queue.all(select(Decision.note))


def test_a_person_outranks_a_closing_that_crossed_their_decision(queue):
    queue.add(line("a"))
    ticket = queue.ticket("mia", "a")
    queue.add(accepted("a"))
    queue.send(ticket, "rude")
    assert (queue.item("a").final, queue.item("a").review_probability) == (["rude"], 1)


def test_undoing_a_skip_does_not_take_the_item_from_someone_else(queue):
    queue.add(line("a"))
    queue.decide("mia", "a", action="skip")
    assert queue.claim("omar") == "a"
    assert queue.undo("mia").held_by == queue.user("omar")
    assert queue.count(CurrentDecision) == 0


def test_one_form_sent_many_times_at_once_is_one_decision(queue):
    queue.add(line("a"))
    ticket = queue.ticket("mia", "a")
    outcomes = together(lambda _: queue.send(ticket, "rude"), range(6))
    assert (outcomes.count(Outcome.COUNTED), outcomes.count(Outcome.REPEATED)) == (1, 5)
    assert queue.decide("mia", "a", "rude") is Outcome.REPEATED  # from a second tab
    assert queue.decide("mia", "a", "spam") is Outcome.ALREADY_DECIDED
    assert queue.count(Decision) == 1


def test_a_retry_does_not_bring_back_an_undone_decision(queue):
    queue.add(line("a"))
    ticket = queue.ticket("mia", "a")
    queue.send(ticket, "rude")
    queue.undo("mia")
    queue.send(ticket, "rude")
    assert queue.item("a").state == "open"


def test_decisions_are_independent_and_agreement_gives_the_verdict(queue):
    queue.add(line("a", multi_label=True))
    queue.need(2)
    queue.decide("mia", "a", "spam", "rude")
    assert [queue.claim("mia"), queue.claim("omar")] == [None, "a"]
    queue.decide("omar", "a", "rude", "spam")
    assert queue.feed() == [("a", ["rude", "spam"], "person")]


def test_disagreement_and_escalation_go_to_a_lead(queue):
    queue.add(line("a"), line("b"))
    queue.need(2)
    queue.decide("mia", "a", "calm")
    queue.decide("omar", "a", "rude")
    queue.decide("mia", "b", action="escalate")
    assert (queue.stats()["disputed"], queue.claim("noor"), queue.feed()) == (2, None, [])
    queue.rule("a", "spam")
    assert queue.feed() == [("a", ["spam"], "person")]
    with pytest.raises(QueueError, match="cannot be undone"):
        queue.undo("omar")


def test_the_slower_of_two_leads_is_told(queue):
    queue.add(line("a"))
    stale = queue.ticket("leo", "a", "lead")
    queue.rule("a", "spam")
    with pytest.raises(QueueError, match="since you opened"), queue.database.write() as session:
        adjudication.rule(session, lock_item(session, stale.item_id), stale, ["calm"])


def test_undo_goes_back_step_by_step_and_returns_the_item(queue):
    queue.add(line("a"), line("b"), line("c"))
    queue.decide("mia", "a", "rude")
    queue.decide("mia", "b", action="escalate")
    assert queue.claim("mia") == "c"
    for key in "ba":
        queue.undo("mia")
        assert queue.claim("mia") == key
    kinds = queue.all(select(Decision.kind).order_by(Decision.id))
    assert kinds == ["label", "escalate", "undo", "undo"]
    assert queue.feed() == [("a", ["rude"], "person"), ("a", None, None)]


def test_nobody_undoes_anothers_decision(queue):
    queue.add(line("a"))
    queue.decide("mia", "a", "rude")
    omar = queue.user("omar")
    with pytest.raises(QueueError, match="your own"), queue.database.write() as session:
        decisions.undo(session, omar, 1)


def test_reopening_starts_a_new_round_with_the_newest_labels(queue):
    queue.add(line("a"), accepted("b"))
    queue.decide("mia", "a", "rude")
    queue.add(line("a", labels=["calm", "harsh"]))
    queue.reopen("a")
    queue.reopen("b")
    assert queue.claim("mia") == "a"
    queue.decide("mia", "a", "harsh")
    queue.decide("mia", "b", "calm")
    exported = queue.export()
    assert [vote["labels"] for vote in exported["a"]["votes"]] == [["harsh"]]
    assert exported["a"]["labels"] == ["calm", "harsh"]
    assert exported["b"]["review_probability"] == 1


def test_changing_the_number_of_decisions(queue):
    queue.add(line("a"), line("b"))
    queue.need(3)
    late = queue.ticket("omar", "a")
    queue.decide("mia", "a", "rude")
    queue.need(1)
    assert [queue.item(key).state for key in "ab"] == ["decided", "open"]
    queue.need(3)
    queue.send(late, "rude")
    assert queue.item("a").state == "decided"


def test_times_are_utc_whatever_the_servers_zone(queue):
    queue.add(line("a"))
    before = datetime.now(UTC)
    queue.decide("mia", "a", "rude", seconds=5)
    (decision,) = queue.all(select(Decision))
    assert decision.created_at.utcoffset() == timedelta(0)
    assert before <= decision.created_at <= datetime.now(UTC)
    assert decision.seconds >= 5


@pytest.mark.parametrize("change", [update(Decision).values(labels=["calm"]), delete(Decision)])
def test_the_database_refuses_to_rewrite_history(queue, change):
    queue.add(line("a"))
    queue.rule("a", "rude")
    with pytest.raises(DBAPIError, match="append-only"), queue.database.write() as session:
        session.execute(change)


def test_a_later_verdict_cannot_commit_ahead_of_an_earlier_one(postgresql_queue):
    queue = postgresql_queue
    queue.add(line("a"), line("b"), line("c"))
    with ThreadPoolExecutor(1) as pool:
        with queue.database.write() as session:
            settling.restore_import(session, lock_item(session, 1), ["rude"], "old.csv")
            second = pool.submit(queue.decide, "mia", "b", "spam")
            with pytest.raises(TimeoutError):
                second.result(timeout=0.3)
            assert queue.feed() == []
            settling.restore_import(session, lock_item(session, 3), ["calm"], "old.csv")
        second.result()
    assert [key for key, *_ in queue.feed()] == ["a", "c", "b"]  # "b" had no cursor while it waited
