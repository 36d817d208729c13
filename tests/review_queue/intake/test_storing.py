import json
import subprocess
import sys

import pytest
from scipy import stats
from sqlalchemy import select

import review_queue
from review_queue import QueueError
from review_queue.db import bulk
from review_queue.db.models import Base, Guidelines, Item, ItemText, Prediction, Run
from review_queue.intake import storing
from review_queue.tasks import settings
from tests.review_queue.support import accepted, audited, line

AWKWARD = ["nul \0", "lone \ud83d", "literal \\u0000", "mark \ufdd00041", "🙂\r\n", "%s ' ? :x"]


def test_routes_and_totals(queue):
    result = queue.add(line("bare"), "", accepted("yes"), accepted("too"), audited("chance"))
    assert (result.lines, result.queued, result.accepted, result.waiting) == (4, 2, 2, 2)
    assert "Queued 2 of 4 predictions for review (2 accepted); run `secondlook serve" in str(result)
    figures = queue.stats()
    assert (figures["items"], figures["scored"], figures["accepted_share"]) == (2, 4, 0.5)
    assert [(x["total"], x["accepted"], x["audited"]) for x in figures["runs"]] == [(4, 2, 1)]


def test_no_answer_is_never_accepted(sqlite_queue):
    sqlite_queue.add(accepted(label="", confidence=0))
    assert sqlite_queue.item("a").state == "open"


def test_enqueueing_again_changes_nothing(queue):
    lines = [line("a", guidelines="Be fair."), accepted("b")]
    queue.add(*lines)
    before = queue.stats(), queue.export(everything=True)
    assert queue.add(*lines).known == 2
    assert (queue.stats(), queue.export(everything=True)) == before
    assert [queue.count(table) for table in (Run, Prediction, Guidelines)] == [1, 2, 1]


def test_a_bad_last_line_stores_nothing(queue):
    with pytest.raises(QueueError, match=r"Line 3: .*confidence"):
        queue.add(line("a"), "\n", line("b", confidence=2))
    assert {queue.count(table) for table in Base.metadata.sorted_tables} == {0}


def test_the_same_id_with_other_text_is_a_conflict(queue, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH_ROWS", 1)  # so that "new" has been written by then
    queue.add(line("a"))
    queue.decide("mia", "a", "rude")
    with pytest.raises(QueueError, match=r"Line 2: id 'a' .* other text"):
        queue.add(line("new"), line("a", text="Something else"))
    assert [(x["text"], x["final"]) for x in queue.export(everything=True).values()] == [
        ("Text a", ["rude"])
    ]


def test_an_id_twice_in_one_file(queue):
    with pytest.raises(QueueError, match=r"Line 2: .* also on line 1"):
        queue.add(line("a"), line("a", text="Other"))
    result = queue.add(line("a", 0.1), line("a", 0.2), line("a", task="other", text="Other"))
    assert (result.queued, result.known) == (2, 1)
    assert queue.all(select(Item.confidence).order_by(Item.id)) == [0.2, 0.5]


def test_a_later_run_adds_its_prediction_and_keeps_the_decisions(queue):
    queue.add(line("a", evidence="old"))
    queue.decide("mia", "a", "rude")
    queue.add(accepted("a", label="spam", evidence="new"))
    exported = queue.export()["a"]
    assert (exported["evidence"], exported["gold"]) == ("new", ["rude"])
    assert queue.count(Prediction) == 2


def test_rerouting_closes_only_what_no_longer_needs_a_person(queue):
    keys = ("free", "held", "begun", "escalated", "reopened")
    queue.add(*map(line, keys), audited("audit"), accepted("sure"), accepted("changed"))
    queue.need(2)
    queue.decide("mia", "free", action="skip")
    assert queue.claim("mia") in ("held", "audit")
    queue.decide("omar", "begun", "rude")
    queue.decide("omar", "escalated", action="escalate")
    queue.reopen("reopened")

    result = queue.add(
        *map(accepted, keys),
        audited("audit", 0.99),
        line("sure"),
        accepted("changed", label="spam"),
    )
    assert (result.closed, result.queued, result.known) == (2, 1, 5)
    states = [queue.item(key).state for key in (*keys, "audit", "sure")]
    assert states == ["accepted", "accepted", "open", "disputed", "open", "open", "open"]
    assert queue.item("held").held_by is None
    assert queue.stats()["items"] == 5
    assert queue.feed() == [
        ("free", ["calm"], "model"),
        ("held", ["calm"], "model"),
        ("sure", None, None),
        ("changed", ["spam"], "model"),
    ]


def test_any_string_is_stored_exactly(queue):
    queue.add(*(line(x, task=x, text=x, labels=[x], label=x, guidelines=x) for x in AWKWARD))
    for text in AWKWARD:
        queue.decide("mia", text, text, note=text)
    assert queue.all(select(ItemText.text).order_by(ItemText.item_id)) == AWKWARD
    for text, record in queue.export().items():
        assert record["text"] == record["task"] == record["votes"][0]["note"] == text
        assert record["gold"] == [text]
    assert list(queue.export()) == AWKWARD


def test_a_raw_lone_surrogate_in_a_python_string(sqlite_queue):
    sqlite_queue.add(json.dumps(json.loads(line(text="\\\udc00")), ensure_ascii=False))
    assert sqlite_queue.export(everything=True)["a"]["text"] == "\\\udc00"


def test_the_longest_id_fits_the_index(queue):
    key = "".join(chr(0xD800 + n * 37 % 1024) for n in range(300))
    assert queue.add(line(key, text="x")).queued == 1


def test_the_audit_sample_is_spread_evenly_whatever_its_confidence(sqlite_queue):
    doubtful = [line(f"d{n}", (n / 3000) ** 2) for n in range(1500)]
    sqlite_queue.add(*doubtful, *(audited(f"a{n}", n / 300) for n in range(300)))
    order = sqlite_queue.all(select(Item.key).order_by(Item.priority, Item.id))
    assert [key for key in order if key[0] == "d"] == [f"d{n}" for n in range(1500)]
    places = [order.index(f"a{n}") / len(order) for n in range(300)]
    assert stats.kstest(places, "uniform").pvalue > 0.01
    assert stats.spearmanr(places, range(300)).pvalue > 0.01


def test_guidelines_follow_the_predictions_until_a_lead_writes_some(queue):
    queue.add(line("a", guidelines="First"))
    queue.add(line("b", guidelines="Second"))
    with queue.database.write() as session:
        settings.set_guidelines(
            session, settings.task_named(session, "tone"), "Ours", author="lena"
        )
    queue.add(line("c", guidelines="Third"))
    written = queue.all(select(Guidelines.text).order_by(Guidelines.version))
    assert written == ["First", "Second", "Ours"]


def test_the_database_is_not_locked_while_lines_arrive(queue):
    queue.add(line("a"))

    def slowly():
        yield line("b")
        queue.decide("mia", "a", "rude")
        yield line("c")

    assert storing.store(queue.database, slowly()).waiting == 2


def test_the_public_functions_use_the_environment_then_the_default(tmp_path, monkeypatch):
    review_queue.check()
    assert (tmp_path / "secondlook.db").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("SECONDLOOK_DB", "sqlite:///deep/er.db")
    assert "`secondlook serve` to review the 1 " in str(review_queue.enqueue([line()]))
    assert (tmp_path / "deep/er.db").exists()
    assert f"--db sqlite:///{tmp_path}/x.db" in str(review_queue.enqueue([line()], "x.db"))


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("review_queue.commands", "sqlalchemy flask"),
        ("review_queue.web.server", "torch numpy alembic harness_plugin"),
    ],
)
def test_imports_stay_light(modules, unwanted):
    code = f"import sys, {modules}; print(*set({unwanted.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
