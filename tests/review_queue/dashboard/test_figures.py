import re

import pytest
from sqlalchemy import event

from review_queue.dashboard import figures, task_rates
from review_queue.dashboard.agreement import krippendorff_alpha
from review_queue.review import adjudication, decisions, leases
from review_queue.tasks import settings
from tests.review_queue.support import accepted, audited, line


def test_alpha_on_krippendorffs_own_example():
    """Four observers, twelve units, missing data: "Computing Krippendorff's Alpha-Reliability"."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    units = [[value for value in unit if value != "."] for unit in zip(*observers, strict=True)]
    assert krippendorff_alpha(units) == pytest.approx(0.743, abs=0.0005)


@pytest.mark.parametrize("units", [[], ["a", "b"], ["aa", "aaa"]])
def test_an_undefined_alpha_is_not_a_number(units):
    assert krippendorff_alpha(units) is None


def test_a_queue_worked_by_hand(queue, monkeypatch):
    doubtful_audit = line("both", audit=True, reason="low confidence", review_probability=1)
    by_rate = line("e", audit=True, review_probability=0.02)
    queue.add(line("a"), line("b"), doubtful_audit, audited("d"), by_rate, accepted("f"))
    queue.add(line("silent", label=""), line("open"))
    queue.need(2)
    pairs = {"a": "cc", "b": "rr", "both": "cr", "d": "ss", "e": "cc", "silent": "rr"}
    for key, pair in pairs.items():
        for name, letter in zip(("mia", "omar"), pair, strict=True):
            queue.decide(name, key, {"c": "calm", "r": "rude", "s": "spam"}[letter], seconds=4)
    queue.rule("both", "rude")
    queue.add(audited("d", label="spam"))  # a fit on these labels must not flatter the audit

    found = queue.stats()["tasks"]["tone"]
    assert (found["items"], found["open"], found["decided"], found["accepted"]) == (7, 1, 6, 1)
    assert (found["overruled"]["count"], found["overruled"]["of"]) == (2, 3)
    assert (found["audit_error"]["count"], found["audit_error"]["of"]) == (1, 2)
    # 12 values (5 calm, 5 rude, 2 spam) make 144 − 54 unlike pairs; 2 are within an item.
    assert found["alpha"] == pytest.approx(1 - 11 * 2 / 90)

    monkeypatch.setattr(task_rates, "RECENT_LABELS", 1)
    with queue.database.read() as session:
        task = settings.task_named(session, "tone")
        latest = task_rates.recent_error(session, task, task_rates.read_rates(session, task).newest)
        assert (latest.count, latest.of) == (0, 1)
        assert sum(count for _, count in figures.decisions_by_day(session)) == 13
        assert [(x.name, x.decisions) for x in figures.pace(session)] == [("mia", 6), ("omar", 6)]


def test_what_was_undone_is_no_decision(queue):
    queue.add(line("a"), line("b"), line("c"))
    queue.decide("mia", "a", "calm", seconds=4)
    for name, key in (("mia", "b"), ("mia", "b"), ("omar", "c")):
        queue.decide(name, key, "rude", seconds=90)
        queue.undo(name)
    queue.rule("c", "calm")
    lena = queue.user("lena")
    with queue.database.write() as session:
        adjudication.undo_ruling(session, lena, adjudication.ruling_to_undo(session, lena).id)
    with queue.database.read() as session:
        assert sum(count for _, count in figures.decisions_by_day(session)) == 1
        (mia,) = figures.pace(session)
        assert (mia.decisions, round(mia.median_seconds)) == (1, 4)


def test_a_leads_overrule_of_an_accepted_text_is_neither_flagged_nor_audited(queue):
    queue.add(line("flagged"), audited("sampled"), accepted("a"), accepted("b"))
    for key in ("flagged", "sampled"):
        queue.decide("mia", key, "calm")
    queue.rule("a", "rude")
    queue.reopen("b")
    queue.decide("mia", "b", "rude")
    found = queue.stats()
    assert (found["overruled"]["count"], found["overruled"]["of"]) == (0, 1)
    assert (found["audit_error"]["count"], found["audit_error"]["of"]) == (0, 1)


def test_the_released_keys_keep_their_rate_however_few_the_labels(sqlite_queue):
    sqlite_queue.add(audited("a"), audited("b", task="other"))
    assert sqlite_queue.stats()["audit_error"] == {
        "count": 0,
        "of": 0,
        "rate": None,
        "interval": None,
    }
    sqlite_queue.decide("mia", "a", "rude")
    sqlite_queue.decide("mia", "b", "calm")
    found = sqlite_queue.stats()
    assert found["audit_error"]["rate"] == 0.5
    assert found["audit_error"]["interval"] == pytest.approx((0.0945, 0.9055), abs=1e-4)
    assert found["tasks"]["tone"]["audit_error"]["rate"] == 1
    assert found["tasks"]["tone"]["rates"]["error"]["rate"] is None


def test_counting_and_claiming_use_indexes_and_never_touch_evidence(sqlite_queue):
    queue = sqlite_queue
    queue.add(line("a"), line("b"))
    mia = queue.user("mia")
    plans = []

    def explain(connection, cursor, statement, parameters, *_):
        if statement.startswith(("SELECT", "UPDATE")):
            plan = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            plans.extend(row[3] for row in plan)

    event.listen(queue.database.engine, "before_cursor_execute", explain)
    with queue.database.write() as session:
        for task in (None, settings.task_named(session, "tone")):
            task_id = task and task.id
            leases.release(session, mia)
            leases.claim(session, mia, task_id)
            leases.count_open(session, task_id)
            decisions.next_to_undo(session, mia)
            figures.overview(session, task)
        figures.decisions_by_day(session)
        adjudication.count_disputed(session)

    assert any("items_disputed_ix" in plan for plan in plans)
    assert any("COVERING INDEX items_figures_ix" in plan for plan in plans)
    assert any("COVERING INDEX items_routing_ix" in plan for plan in plans)
    assert any("items_sample_ix" in plan for plan in plans)
    assert not [plan for plan in plans if re.search(r"\b(evidence|texts)\b|SCAN predic", plan)]
    assert not [plan for plan in plans if re.fullmatch(r"SCAN (items|decisions|standing)", plan)]
    ordered = [plan for plan in plans if "items_next" in plan]
    assert len(ordered) == 4  # claiming and counting, in one task and in all, with no sort
