"""`secondlook learn` on a real queue."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sqlalchemy import select

from benchmarks.moderated import InDatabase, InMemory, in_new_order
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.limits import Limits
from harness_plugin.calibration.predicting import predict
from harness_plugin.commands.learn import learn
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.learning.job import learn_task
from harness_plugin.pipeline.queueing.calibrators import (
    QueuedTask,
    current_calibrator,
    learning_is_due,
)
from review_queue.calibrators import history, learning_runs
from review_queue.db.engine import open_database
from review_queue.db.models import Item, Learning, StoredCalibrator
from review_queue.labels.importing import import_labels
from tests.rare_harm import rare_harm
from tests.synthetic import run

RELEASE = Path(__file__).parents[2] / "fixtures" / "release-0.1"
TEN = Limits(max_error=0.1)


def said(queue, *arguments, status=0):
    result = CliRunner().invoke(learn, ["--db", queue.url, *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def imported(queue, lines, *, uniform=True):
    rows = [(p.id, None, p.gold) for p in lines]
    import_labels(queue.database, None, rows, origin="a test", uniform=uniform)


def proven(queue, count=600, labels=400, **options):
    """A task whose limit of 10% is proven on labels that were imported."""
    task = InDatabase(queue.database, lines := rare_harm(count, **options))
    imported(queue, lines[:labels])
    assert learn_task(queue.database, limits=TEN).promised
    return task, lines


def exported(queue):
    assert queue.run("export", "--all", "--out", "all.jsonl").exit_code == 0
    return [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]


def test_the_loop_reaches_a_guarantee_that_routes_stored_and_new_texts_alike(queue):
    task = InDatabase(queue.database, rare_harm(900, offers="evidence"))
    first = json.loads(said(queue, "--max-error", "0.1", "--max-miss", "hate=0.6", "--json"))
    assert first == {"promised": False, "labels": 0, "asked": 250, "accepted_share": 1}
    asked = {x["id"] for x in exported(queue) if x.get("reason") == "sample"}
    assert set(task.moderate(250)) == asked
    for _ in range(2):
        task.moderate(json.loads(said(queue, "--json"))["asked"])
    words = said(queue, "--out", "c.json", "--ask", "0")
    assert (
        "Guaranteed: with probability 95%, at most 10% of what is accepted is wrong, and" in words
    )

    calibrator, lines = Calibrator.load("c.json"), exported(queue)
    assert current_calibrator(queue.url, "toy").digest == calibrator.fits[0].digest
    documents = [Prediction.model_validate(line) for line in lines]
    for stored, fresh in zip(
        lines, predict(documents, Settings(), calibrator).predictions, strict=True
    ):
        if stored["state"] != "decided":
            routing = ("label", "confidence", "would_accept", "promised", "calibrator")
            assert [stored[name] for name in routing] == [getattr(fresh, x) for x in routing]
            assert (stored["state"] == "accepted") == (fresh.would_accept and not stored["audit"])


@pytest.mark.parametrize(
    ("offers", "limits"),
    [
        ("evidence", Limits(max_miss={"hate": 0.6})),
        ("probs", TEN),
        ("nothing", Limits(max_error=0.05)),
    ],
)
def test_the_queue_in_memory_gives_what_the_real_one_does(sqlite_queue, offers, limits):
    lines = in_new_order(rare_harm(600, offers=offers), 0)
    real, memory = InDatabase(sqlite_queue.database, lines), InMemory(lines, offers)
    for _ in range(4):
        one, other = real.learn(limits), memory.learn(limits)
        assert (one.promised, one.asked, one.rule) == (other.promised, other.asked, other.rule)
        assert one.fit.model_dump()["methods"] == other.fit.model_dump()["methods"]
        assert real.moderate(min(one.asked, 150)) == memory.moderate(150)
    assert one.promised


def test_it_names_the_rare_label_that_an_error_limit_lets_through(sqlite_queue):
    proven(sqlite_queue)
    assert "'hate' texts were accepted under another label. --max-miss hate=" in said(sqlite_queue)


def test_it_says_early_what_is_out_of_reach_and_what_is_within(sqlite_queue):
    InDatabase(sqlite_queue.database, lines := rare_harm(400))
    for prediction in lines[::6]:
        prediction.gold = ["hate"]
    imported(sqlite_queue, lines[:300])
    words = said(sqlite_queue, "--max-error", "0.01")
    assert "out of reach" in words
    assert "is within reach, and would accept about" in words
    (progress,) = sqlite_queue.all(select(Learning.progress))
    assert progress["limits"][0]["state"] == "out of reach"
    assert progress["sentences"] == words.splitlines()


def test_limits_are_remembered_added_to_and_taken_from_the_label_set(sqlite_queue):
    def limits(*arguments):
        said(sqlite_queue, *arguments)
        (stored,) = sqlite_queue.all(select(Learning.limits))
        return stored["max_error"], stored["max_miss"], stored["confidence"]

    task = InDatabase(sqlite_queue.database, rare_harm(30, max_miss={"hate": 0.2}))
    assert limits() == (None, {"hate": 0.2}, 0.95)
    assert limits("--max-error", "0.1", "--confidence", "0.9") == (0.1, {"hate": 0.2}, 0.9)
    assert limits("--max-miss", "hate=0.3") == limits() == (0.1, {"hate": 0.3}, 0.9)
    task.add(rare_harm(5, seed=1, max_miss={"hate": 0.1}))
    assert limits() == (0.1, {"hate": 0.1}, 0.9)
    assert limits("--forget-limits") == limits() == (None, {}, 0.95)


def test_a_task_can_accept_nothing_without_a_guarantee(sqlite_queue):
    def accepted():
        return sqlite_queue.all(select(Item.promised).where(Item.state == "accepted"))

    task = InDatabase(sqlite_queue.database, rare_harm(500))
    first = json.loads(said(sqlite_queue, "--max-error", "0.1", "--require-guarantee", "--json"))
    assert (first["accepted_share"], accepted()) == (0, [])
    said(sqlite_queue, "--no-require-guarantee")
    assert set(accepted()) == {False}
    said(sqlite_queue, "--require-guarantee")
    task.moderate(250)
    said(sqlite_queue, "--ask", "0")
    assert set(accepted()) == {True}


def test_a_lead_goes_back_to_an_earlier_calibrator(queue):
    proven(queue, noise=3)
    earlier = current_calibrator(queue.url, "toy")
    said(queue, "--max-error", "0.3")
    newer = current_calibrator(queue.url, "toy", earlier)
    assert current_calibrator(queue.url, "toy", newer) is newer is not earlier
    assert "errors 10%" in queue.run("calibrators", "list").output
    assert "has no calibrator 'x'" in queue.run("calibrators", "use", "x").output
    for name, current in ((earlier.digest, earlier), ("newest", newer)):
        assert queue.run("calibrators", "use", name).exit_code == 0
        assert learning_is_due(queue.url, "toy")
        said(queue)
        assert current_calibrator(queue.url, "toy").digest == current.digest
        assert set(queue.all(select(Item.calibrator))) == {current.digest}


def test_drift_withdraws_the_guarantee_and_the_newer_texts_are_tested_afresh(sqlite_queue):
    task, _ = proven(sqlite_queue)
    before = current_calibrator(sqlite_queue.url, "toy")
    later = predict(rare_harm(600, seed=1), Settings(audit_rate=0.2), before.calibrator).predictions
    for prediction in later[::3]:
        prediction.gold = ["hate"]
    task.add(later)
    task.moderate(1000)
    assert "The guarantee is withdrawn" in said(sqlite_queue)
    after = current_calibrator(sqlite_queue.url, "toy")
    assert (after.digest, after.promised) == (before.digest, False)
    assert after.calibrator.fits[0].guarantee is None
    assert sqlite_queue.all(select(StoredCalibrator.state)) == ["withdrawn"]
    lines = exported(sqlite_queue)
    assert {x["id"][0] for x in lines if x["state"] == "open" and x["reason"] == "sample"} == {"1"}
    assert not any(x["promised"] for x in lines if x["id"][0] == "1" and x["state"] == "accepted")
    assert all(x["promised"] for x in lines if x["id"][0] == "0")
    assert not learn_task(sqlite_queue.database).promised


def test_verdicts_outlive_a_renamed_label_and_a_new_prompt(sqlite_queue):
    task, lines = proven(sqlite_queue, 700, 500, offers="evidence")
    said(sqlite_queue, "--max-miss", "hate=0.9", "--ask", "0")
    assert sqlite_queue.run("labels", "rename", "hate", "abuse").exit_code == 0
    assert current_calibrator(sqlite_queue.url, "toy") is None
    words = said(sqlite_queue, "--ask", "0")
    assert "has ended, because the labels changed" in words
    assert "90% of the 'abuse' texts" in words

    task.add(rare_harm(700, offers="evidence", noise=0.5, prompt="p2"))
    outcome = learn_task(sqlite_queue.database)
    assert "because the model, the prompt or the settings changed" in " ".join(outcome.sentences)
    assert (outcome.labels, outcome.promised) == (500, True)
    assert outcome.calibrator.fits[0].sources["toy"].prompt == "p2"
    waiting = sqlite_queue.all(select(Item.key).where(Item.state == "open"))
    assert {p.id for p in lines[:500]}.isdisjoint(waiting)
    states = sqlite_queue.all(select(StoredCalibrator.state).order_by(StoredCalibrator.id))
    assert set(states[:-1]) == {"ended"}


@pytest.mark.parametrize("change", [("merge", "label2", "label3", "--yes"), ("add", "new")])
def test_it_learns_after_labels_were_merged_or_added(sqlite_queue, change):
    InDatabase(sqlite_queue.database, lines := run(200, route="accept"))
    imported(sqlite_queue, lines[:150], uniform=False)
    assert sqlite_queue.run("labels", *change).exit_code == 0
    outcome = learn_task(sqlite_queue.database)
    (fit,) = outcome.calibrator.fits
    assert (fit.route_by, fit.labelled, len(fit.labels)) == (
        "fused",
        150,
        3 + 2 * ("add" in change),
    )
    assert outcome.accepted_share == pytest.approx(0.9, abs=0.01)


def test_imported_labels_test_only_where_they_are_said_to_be_uniform(sqlite_queue):
    InDatabase(sqlite_queue.database, lines := rare_harm(1000))
    imported(sqlite_queue, [p for p in lines if p.gold == [p.label]][:600], uniform=False)
    assert not learn_task(sqlite_queue.database, limits=TEN).promised


def test_hints_that_do_not_help_are_not_asked_for(sqlite_queue):
    lines = run(150, route="accept")
    for prediction in lines:
        prediction.evidence.distracted = lines[0].evidence.distracted
    InDatabase(sqlite_queue.database, lines)
    imported(sqlite_queue, lines, uniform=False)
    (fit,) = learn_task(sqlite_queue.database).calibrator.fits
    assert fit.route_by == "fused"
    assert not any("distracted" in method.evidence() for method in fit.methods.values())


def test_it_works_on_the_database_of_release_0_1():
    shutil.copy(RELEASE / "queue.db", "old.db")
    with open_database("old.db", prepare=False) as database:
        database.upgrade()
        with database.read() as session:
            decided = select(Item.key).where(Item.state == "decided", Item.purged_at.is_(None))
            verdicts = session.scalars(decided).all()
        outcomes = [learn_task(database, x, limits=TEN) for x in ("comments", "feelings", "tone")]
    assert sum(outcome.labels for outcome in outcomes) == len(verdicts) > 0
    assert not any(outcome.promised for outcome in outcomes)


def test_a_run_that_is_killed_is_finished_by_the_next(sqlite_queue, monkeypatch):
    InDatabase(sqlite_queue.database, lines := rare_harm(600))
    imported(sqlite_queue, lines[:400])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(QueuedTask, "reroute", lambda *_: 1 / 0)
        learn_task(sqlite_queue.database, limits=TEN)
    assert learning_is_due(sqlite_queue.url, "toy")
    (fit,) = learn_task(sqlite_queue.database).calibrator.fits
    assert set(sqlite_queue.all(select(Item.calibrator))) == {fit.digest}
    assert sqlite_queue.count(StoredCalibrator) == 1
    assert not learning_is_due(sqlite_queue.url, "toy")


def test_a_limit_that_a_lead_sets_during_a_run_is_not_overwritten(queue, monkeypatch):
    InDatabase(queue.database, rare_harm(60))
    save = QueuedTask.save

    def interrupted(task, *arguments, **options):
        with queue.database.write() as session:
            history.set_limits(session, task.id, max_error=0.2, max_miss={})
        return save(task, *arguments, **options)

    monkeypatch.setattr(QueuedTask, "save", interrupted)
    assert "at most 20% of what is accepted" in said(queue)


def test_it_is_due_when_there_is_something_to_do(queue):
    def due():
        return learning_is_due(queue.database, "toy")

    assert not due()
    task = InDatabase(queue.database, rare_harm(60, max_error=0.2))
    assert due()
    asked = learn_task(queue.database, ask=20).asked
    assert (
        len(
            predict(
                rare_harm(1), Settings(), current_calibrator(queue.url, "toy").calibrator
            ).predictions
        )
        == 1
    )
    task.moderate(asked // 2)
    assert not due()
    task.moderate(asked // 2)
    assert due()
    learn_task(queue.database)
    assert not due()


def test_a_task_without_labels_gets_a_cutoff_for_single_texts(sqlite_queue):
    InDatabase(sqlite_queue.database, rare_harm(200, offers="evidence"))
    calibrator = learn_task(sqlite_queue.database).calibrator
    alone = [predict([p], Settings(), calibrator) for p in rare_harm(200, offers="evidence")]
    assert np.mean([x.predictions[0].would_accept for x in alone]) == 0.9


def test_texts_of_another_prompt_and_damaged_lines_are_named(sqlite_queue):
    task = InDatabase(sqlite_queue.database, rare_harm(10, offers="evidence"))
    task.add(lines := rare_harm(20, seed=1, offers="evidence", prompt="p2"))
    damaged = lines[0].model_dump(exclude_none=True) | {"id": "x", "evidence": {"hidden": "?"}}
    sqlite_queue.add(json.dumps(damaged))
    words = said(sqlite_queue, "--review-rate", "0")
    assert "10 other texts, 0 of them with verdicts, were scored with another model" in words
    assert "was ignored, in 1 of the lines" in words
    assert sqlite_queue.item("x").state == "open"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 1, "the tasks 'quiz', 'toy'. Choose one with --task"),
        ("--db absent.db", 1, "There is no queue at"),
        ("--task nope", 1, "There is no task 'nope'"),
        ("--task toy --max-miss hat=0.1", 1, "Did you mean 'hate'?"),
        ("--task quiz", 1, "differ from text to text"),
        ("--task toy --out queue.db", 1, "would be lost"),
        ("--task toy --ask -1", 2, "--ask"),
        ("--task toy --audit-rate nan", 2, "from 0 to 1"),
    ],
)
def test_bad_input_gets_a_message_and_changes_no_item(sqlite_queue, arguments, status, message):
    quiz = [p.model_copy(update={"labels": [p.label, p.id]}) for p in rare_harm(2, task="quiz")]
    InDatabase(sqlite_queue.database, rare_harm(5) + quiz)
    assert message in said(sqlite_queue, *arguments.split(), status=status)
    assert set(sqlite_queue.all(select(Item.state))) == {"accepted"}


def test_it_imports_no_model_library(sqlite_queue):
    InDatabase(sqlite_queue.database, rare_harm(5, offers="evidence"))
    script = f"""
import sys
from harness_plugin.commands.learn import learn
learn.main(["--db", {sqlite_queue.url!r}], standalone_mode=False)
assert not {{"torch", "transformers", "lm_eval"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert b"5 texts" in done.stdout


def test_a_curated_file_proves_nothing_until_it_is_said_to_be_random(sqlite_queue):
    easy = [p for p in rare_harm(300) if p.gold == [p.label]]
    InDatabase(sqlite_queue.database, easy)
    imported(sqlite_queue, easy, uniform=False)
    words = said(sqlite_queue, "--max-error", "0.1")
    assert "Nothing is guaranteed" in words
    assert "import the labels again with --uniform" in words
    imported(sqlite_queue, easy)
    assert learn_task(sqlite_queue.database).promised


def test_a_rare_label_is_not_blamed_on_the_model(sqlite_queue):
    InDatabase(sqlite_queue.database, lines := rare_harm(400, gold=["fine"]))
    imported(sqlite_queue, lines[:250])
    words = said(sqlite_queue, "--max-miss", "hate=0.05")
    assert "'hate' texts are rare. The proof needs at least 111 of them" in words
    assert "better prompt" not in words
    assert "Next: review" in words


def test_a_line_is_not_promised_by_a_guarantee_that_was_withdrawn(sqlite_queue):
    task, _ = proven(sqlite_queue, 400, 300)
    calibrator = current_calibrator(sqlite_queue.url, "toy").calibrator
    late = predict(rare_harm(5, seed=1), Settings(), calibrator).predictions
    with sqlite_queue.database.write() as session:
        learning_runs.withdraw_guarantees(session, sqlite_queue.item("0-0").task_id)
    task.add(late)
    assert [(p.promised, sqlite_queue.item(p.id).promised) for p in late] == [(True, False)] * 5
