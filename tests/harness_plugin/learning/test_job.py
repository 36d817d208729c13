"""`secondlook learn` on a real queue."""

import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import select, update

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.learning.job import learn_task
from harness_plugin.pipeline.queueing.calibrators import current_calibrator, learning_is_due
from harness_plugin.pipeline.queueing.learned_task import QueuedTask, Request
from review_queue.calibrators import history, requests
from review_queue.contract.limits import TaskLimits
from review_queue.db import transfer
from review_queue.db.columns import now
from review_queue.db.engine import open_database
from review_queue.db.models import Item, Learning, Proposal, StoredCalibrator, StoredGate, Task
from review_queue.live import appeals, setups
from review_queue.live.status import live_status
from review_queue.verdicts import feed
from tests.moderated import Moderated
from tests.rare_harm import rare_harm
from tests.review_queue.support import Queue
from tests.review_queue.web.site import Site
from tests.synthetic import run

FIXTURES = Path(__file__).parents[2] / "fixtures"
LIMITS = ("--max-error", "0.15", "--max-miss", "hate=0.6")


def copied(source, queue):
    transfer.copy(source.queue.database, queue.database)
    task = Moderated(queue)
    task.gold = dict(source.gold)
    return task


@pytest.fixture(scope="module")
def finished(migrated_file, tmp_path_factory):
    """A file whose limits are proven. It is made by the first test that needs it."""
    made = []
    path = shutil.copy(migrated_file, tmp_path_factory.mktemp("proven") / "queue.db")
    with open_database(str(path)) as database:

        def get():
            if not made:
                made.append(Moderated(Queue(database), rare_harm(600, offers="evidence")))
                assert made[0].finish(*LIMITS)["promised"]
            return made[0]

        yield get


@pytest.fixture
def task(finished, sqlite_queue):
    return copied(finished(), sqlite_queue)


def later(count, seed=1, **options):
    return rare_harm(count, seed=seed, offers="evidence", **options)


def progress(task):
    return history.progress_of(task.stored)


def problems(task):
    with task.queue.database.write() as session:
        setups.remember(session, "toy", {})
        return live_status(session)["problems"]


def test_the_defaults_reach_a_true_guarantee_and_tell_each_label_once(queue):
    task = Moderated(queue, rare_harm(1500, offers="probs", noise=0.3))
    first, zero = task.learn(), ("labels", "accepted_share", "no_person")
    assert first == {"promised": False, "asked": 187} | dict.fromkeys(zero, 0)
    lines = queue.export(everything=True).values()
    assert {(x["state"], x["final"]) for x in lines} == {("open", None)}
    assert sum(x["reason"] == "sample" for x in lines) == 187
    assert sum(x["reason"] == "no guarantee" for x in lines) == 1500 - 187

    last, finals = task.finish(), task.finals()
    assert last["promised"] and last["no_person"] == len(finals) / 1500 > 0.2
    wrong = [key for key, labels in finals.items() if labels != task.gold[key]]
    hateful = sum(labels == ["hate"] for labels in task.gold.values())
    error, through = progress(task).limits
    assert len(wrong) / len(finals) <= error.bound <= 0.05
    assert sum(finals[key] == ["fine"] for key in wrong) / hateful <= through.bound <= 0.2
    assert "“fine”, so that is taken to be the harmless label" in task.said()
    with queue.database.read() as session:
        told = [entry["id"] for entry in feed.since(session, 0, 9999)]
    assert len(told) == len(set(told))


def test_a_miss_limit_keeps_the_default_error_limit_and_1_turns_it_off(sqlite_queue):
    task = Moderated(sqlite_queue, rare_harm(30, max_miss={"hate": 0.2}))

    def limits(*arguments):
        task.said(*arguments)
        return {x.limit.label: x.limit.share for x in progress(task).limits}

    assert limits() == {None: 0.05, "hate": 0.2}
    assert limits("--max-error", "1", "--max-miss", "hate=0.3") == limits() == {"hate": 0.3}
    task.add(rare_harm(5, seed=1, max_miss={"hate": 0.1}))
    assert limits() == {"hate": 0.1}
    assert limits("--forget-limits", "--harmless", "fine") == {None: 0.05, "fine": 0.2}


def test_new_texts_are_accepted_at_once_until_the_audits_stay_away(finished, queue):
    task = copied(finished(), queue)
    task.learn("--audit-rate", "0.1")
    items = task.post(later(60))
    accepted = [item for item in items if item.state == "accepted"]
    assert len(accepted) > 30 and all(item.promised for item in accepted)
    assert {x.reason for x in items if x.spot_check} == {"audit"} and not any(
        x.audit for x in items
    )
    assert task.learn()["promised"] and problems(task) == []

    for seed in (2, 3):
        held = [x for x in task.post(later(400, seed)) if x.reason == "no guarantee"]
        task.learn()
    assert len(held) > 100 and (ahead := progress(task).ahead) > 50
    assert (
        "holds its new texts. It has accepted all that the audits so far allow" in problems(task)[0]
    )
    task.finish()
    assert progress(task).ahead < ahead / 4 and problems(task) == []
    assert sum(item.key in task.finals() for item in held) > 100


def test_when_harm_looks_harmless_acceptance_stops_and_everything_says_why(task):
    task.learn("--audit-rate", "0.2")
    disguised = later(250)
    for line in disguised[::2]:
        line.gold = ["hate"]
    before = task.finals()
    task.post(disguised)
    task.learn()
    task.review()
    words = task.said()
    assert "The latest audits clearly break the limit" in words and "holds its new texts" in words
    assert not task.learn()["promised"] and "clearly break" in problems(task)[0]
    assert not any(item.state == "accepted" for item in task.post(later(30, 2)))
    assert before.items() <= task.finals().items()


def test_posting_a_text_again_flips_no_coin_and_an_edit_cannot_hide_an_audit(task):
    lines = later(120)
    items = task.post(lines)
    assert [(x.state, x.proposal) for x in task.post(lines)] == [
        (x.state, x.proposal) for x in items
    ]
    by_id = {line.id: line for line in lines}
    mended, rewritten = [item for item in items if item.spot_check][:2]
    edits = {mended.key: f"{by_id[mended.key].text} and more", rewritten.key: "All is different"}
    now_ = task.post([by_id[key].model_copy(update={"text": x}) for key, x in edits.items()])
    assert (now_[0].proposal, now_[0].reason) == (mended.proposal, "audit")
    assert now_[1].proposal != rewritten.proposal
    task.finish()
    undecided = select(Proposal.number).where(Proposal.rate > 0, Proposal.verdicts.is_(None))
    assert task.queue.all(undecided) == [rewritten.proposal]


def test_a_loss_found_later_lowers_the_bound_and_a_changed_audit_counts_as_the_worse(task):
    def bound():
        task.learn()
        return progress(task).limits[0].bound

    first, found = bound(), next(key for key, labels in task.finals().items() if labels == ["fine"])
    with task.queue.database.write() as session:
        appeals.appeal(session, "toy", found, "Look again.")
    task.queue.decide("mia", found, "hate")
    assert (second := bound()) < first

    audit = next(x for x in task.items(Item.spot_check) if x.verdict == [x.label] == ["fine"])
    task.queue.rule(audit.key, "hate")
    assert (third := bound()) > second
    task.queue.rule(audit.key, "fine")
    assert bound() == third


def test_copies_and_chosen_imports_buy_no_room(task):
    before = progress(task).limits[1].bound
    (original,) = task.post([later(1)[0].model_copy(update={"always_review": ["fine", "hate"]})])
    task.queue.decide("mia", original.key, "hate")
    task.learn()
    once = progress(task).limits[1].bound
    task.post([later(1)[0].model_copy(update={"id": f"copy{n}"}) for n in range(50)])
    task.add(chosen := later(50, 2, always_review=["fine", "hate"]))
    task.queue.import_labels(*((line.id, None, "hate") for line in chosen), task="toy")
    task.learn()
    assert before > once == progress(task).limits[1].bound


def test_only_explicit_limits_take_back_labels_that_kept_their_own_routes(sqlite_queue):
    task = Moderated(sqlite_queue, rare_harm(47), required=False)
    assert "takes back" not in task.said() and len(task.finals()) == 47
    assert task.said("--max-error", "0.1").startswith("This takes back 47 accepted labels")
    assert task.finals() == {} and [x[1] for x in sqlite_queue.feed()] == [None] * 47


def test_a_lead_has_a_period_looked_at_again(task):
    finals, yesterday = task.finals(), now() - timedelta(days=1)
    old = list(finals)[:100]
    with task.queue.database.write() as session:
        session.execute(update(Item).where(Item.key.in_(old)).values(changed_at=yesterday))
    words = task.said("--look-again", f"{now() - timedelta(hours=1):%Y-%m-%dT%H:%M}")
    assert words.startswith(f"This takes back {len(finals) - 100} accepted labels of that period")
    assert list(task.finals()) == old and "Not covered: 100 texts accepted earlier" in words


def test_loosening_a_proven_limit_says_so_first_and_keeps_the_proof(task):
    since = progress(task).since
    words = task.said("--max-miss", "hate=1")
    assert words.startswith("This ends the guarantee that at most 60% of the “hate” texts")
    assert progress(task).promised and progress(task).since == since
    task.said("--max-miss", "fine=0.3")
    assert not progress(task).promised and progress(task).since > since


def test_a_renamed_label_changes_nothing_else_even_during_a_run(task, monkeypatch):
    before, states = progress(task), [item.state for item in task.items()]
    counts = QueuedTask.counts

    def renaming(queued):
        monkeypatch.setattr(QueuedTask, "counts", counts)
        assert task.queue.run("labels", "rename", "hate", "abuse").exit_code == 0
        return counts(queued)

    monkeypatch.setattr(QueuedTask, "counts", renaming)
    assert "at most 60% of the “abuse” texts" in task.said()
    after = progress(task)
    assert [x.bound for x in after.limits] == [x.bound for x in before.limits]
    assert after.since == before.since and [item.state for item in task.items()] == states
    (fit,) = current_calibrator(task.queue.url, "toy").calibrator.fits
    assert fit.labels == ["fine", "abuse"] and list(fit.rule.cutoffs) == ["abuse"]


@pytest.mark.parametrize(("answer", "goes_on"), [("--same-rules", True), ("--new-rules", False)])
def test_new_rules_start_the_proof_anew(task, answer, goes_on):
    Path("rules.txt").write_text("Sarcasm is hate too.")
    assert task.queue.run("task", "set", "toy", "--guidelines", "rules.txt", answer).exit_code == 0
    assert task.queue.stats()["tasks"]["toy"]["guarantee"]["promised"] == goes_on
    assert any(item.state == "accepted" for item in task.post(later(80))) == goes_on
    said = task.learn()
    assert said["promised"] == goes_on and (progress(task).stage == "starting") != goes_on


def test_a_new_prompt_holds_texts_and_keeps_the_proof_and_the_verdicts(task):
    finals = task.finals()
    task.queue.add_live(*task._lines(later(100, prompt="p2")))
    assert task.learn()["promised"] and task.finals() == finals
    assert "random sample for its present model" in problems(task)[0]
    decided = {item.id for item in task.items(Item.state == "decided")}
    assert decided <= set(task.queue.all(select(Learning.rescore))[0])


def test_going_back_to_a_calibrator_keeps_the_page_true(task):
    digests = task.queue.all(select(StoredCalibrator.digest).order_by(StoredCalibrator.id))
    assert "has no calibrator 'x'" in task.queue.run("calibrators", "use", "x").output
    assert task.queue.run("calibrators", "use", digests[1]).exit_code == 0
    assert learning_is_due(task.queue.url, "toy")
    assert task.learn()["promised"]
    assert current_calibrator(task.queue.url, "toy").digest == digests[1]
    assert "chosen by a lead" in task.queue.run("calibrators", "list").output


def test_no_stored_calibrator_can_confirm_a_text(task):
    task.said("--out", "c.json")
    stored = task.queue.all(select(StoredCalibrator.content))
    assert {fit["taught"] for content in stored for fit in content["fits"]} == {None}
    calibrator = Calibrator.load("c.json")
    assert (
        calibrator.fits[0].rule == current_calibrator(task.queue.url, "toy").calibrator.fits[0].rule
    )


def test_without_a_required_guarantee_the_least_confident_are_reviewed(sqlite_queue):
    task = Moderated(sqlite_queue, rare_harm(200, offers="evidence"))
    words = task.said("--no-require-guarantee", "--review-rate", "0.2", "--out", "c.json")
    assert "Nothing is guaranteed" in words
    assert {item.promised for item in task.items(Item.state == "accepted")} == {False}
    calibrator = Calibrator.load("c.json")
    alone = [predict([p], Settings(), calibrator) for p in rare_harm(200, offers="evidence")]
    assert np.mean([x.predictions[0].would_accept for x in alone]) == 0.8


def test_a_budget_is_kept_and_says_what_it_proves(sqlite_queue):
    task = Moderated(sqlite_queue, rare_harm(1000))
    said = task.finish("--budget", "350", "--max-error", "0.01")
    assert 1000 - len(task.finals()) == pytest.approx(350, rel=0.1) and not said["promised"]
    assert "Not every limit is met. Proven up to" in task.said()
    wrong = np.mean([labels != task.gold[key] for key, labels in task.finals().items()])
    assert wrong <= progress(task).limits[0].bound < 0.15


def test_a_label_that_is_too_rare_is_named_at_once(sqlite_queue):
    lines = rare_harm(600, offers="probs", gold=["fine"])
    for line in lines[::75]:
        line.gold = ["hate"]
    task = Moderated(sqlite_queue, [p for p in lines if p.label == "fine" and p.confidence > 0.9])
    task.learn("--max-miss", "hate=0.05", "--max-error", "0.1")
    task.review()
    words = task.said()
    assert "takes at least 110 such texts, and this task has about" in words
    assert "`--max-miss hate=1` drops this limit" in words or "would leave people" in words
    assert task.learn()["asked"] == 0


def test_two_overlapping_labels_each_get_a_limit(sqlite_queue):
    random, labels, lines = np.random.default_rng(0), ["fine", "rude", "spam"], []
    for number, odds in enumerate(random.normal(-4, 4, (900, 1)) + random.normal(0, 2.5, (900, 2))):
        scores = dict(zip(labels[1:], (1 / (1 + np.exp(-odds))).tolist(), strict=True))
        likely = [name for name in scores if scores[name] >= 0.5]
        right = [name for name in scores if random.random() < scores[name]]
        sure = np.prod([scores[x] for x in likely] or [1 - x for x in scores.values()])
        answer = {"label": max(likely, key=scores.get, default="fine"), "confidence": sure}
        names = {"task": "toy", "id": str(number), "text": f"text {number}", "labels": labels}
        lines.append(
            Prediction(**names, **answer, scores=scores, gold=right or ["fine"], multi_label=True)
        )
    task = Moderated(sqlite_queue, lines)
    assert task.finish("--max-error", "0.2", "--max-miss", "rude=0.2", "--max-miss", "spam=0.2")[
        "promised"
    ]
    finals = task.finals()
    assert ["rude", "spam"] in finals.values()
    for found in progress(task).limits[1:]:
        having = [key for key, gold in task.gold.items() if found.limit.label in gold]
        missed = [key for key in having if found.limit.label not in finals.get(key, labels)]
        assert len(missed) / len(having) <= found.bound <= 0.2


@pytest.mark.parametrize("change", [("merge", "label2", "label3", "--yes"), ("add", "new")])
def test_it_learns_after_labels_were_merged_or_added(sqlite_queue, change):
    task = Moderated(sqlite_queue, lines := run(200, route="accept"))
    task.review(Item.key.in_([line.id for line in lines[:150]]))
    assert sqlite_queue.run("labels", *change).exit_code == 0
    (fit,) = learn_task(sqlite_queue.database).calibrator.fits
    assert (fit.route_by, fit.labelled) == ("fused", 150)
    assert len(fit.labels) == 3 + 2 * ("add" in change)


def test_hints_that_do_not_help_are_not_asked_for(sqlite_queue):
    lines = run(150, route="accept")
    for prediction in lines:
        prediction.evidence.distracted = lines[0].evidence.distracted
    Moderated(sqlite_queue, lines).review(Item.id > 0)
    (fit,) = learn_task(sqlite_queue.database).calibrator.fits
    assert fit.route_by == "fused"
    assert not any("distracted" in method.evidence() for method in fit.methods.values())


def test_it_works_on_the_database_of_release_0_1():
    shutil.copy(FIXTURES / "release-0.1" / "queue.db", "old.db")
    with open_database("old.db", prepare=False) as database:
        database.upgrade()
        verdicts = Queue(database).all(select(Item.key).where(Item.state == "decided"))
        found = [learn_task(database, x).progress for x in ("comments", "feelings", "tone")]
    assert sum(x.verdicts for x in found) == len(verdicts) > 0
    assert not any(x.promised for x in found)


def test_a_queue_of_release_0_2_keeps_all_and_goes_on_under_the_bound():
    shutil.copy(FIXTURES / "release-0.2" / "queue.db", "old.db")
    with open_database("old.db", prepare=False) as database:
        database.upgrade()
        task = Moderated(Queue(database), name="tone")
        final = {x.key: x.final for x in task.items(Item.task_id == 1) if x.final}
        old = task.queue.all(select(StoredCalibrator.digest))
        words = task.said("--task", "tone")
        assert "texts accepted earlier" in words and "takes back" not in words
        assert [tuple(x.limit) for x in progress(task).limits] == [
            (None, 0.2, False),
            ("rude", 0.4, False),
        ]
        assert task.queue.all(select(Task.require_guarantee).order_by(Task.id)) == [True, None]
        assert 'taught": "' not in str(task.queue.all(select(StoredCalibrator.content)))

        like = Prediction.model_validate(task.queue.export(everything=True)["s0"])
        lines = later(800, task="tone", source=like.source)
        lines = [x.model_copy(update={"max_error": 0.2, "max_miss": {"rude": 0.4}}) for x in lines]
        for number, line in enumerate(lines):
            line.labels, line.label, line.gold = like.labels, "calm", [like.labels[number % 2]]
            line.evidence.loglikelihoods = np.array([0, 8 * (number % 2) - 4 + number / 1000])
        task.add(lines)
        task.gold |= {
            item.key: ["calm"]
            for item in task.items(Item.state == "open")
            if item.key not in task.gold
        }
        while task.learn("--task", "tone")["asked"]:
            task.review(Item.asked)
        # The task has 25 posts a day, and its file must not wait months for their audits.
        assert progress(task).promised and progress(task).covered > 500
        assert final.items() <= {x.key: x.final for x in task.items(Item.task_id == 1)}.items()
        assert set(old) <= set(task.queue.all(select(StoredCalibrator.digest)))


@pytest.mark.parametrize("step", ["accept", "open_gate", "reroute", "ask", "finish"])
def test_a_run_that_is_killed_is_finished_by_the_next(task, monkeypatch, step):
    task.post(later(60))
    task.learn()
    task.review()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(QueuedTask, step, lambda *_, **__: 1 / 0)
        learn_task(task.queue.database)
    assert task.stored.requested_at
    assert task.learn()["labels"] == len(task.items(Item.state == "decided"))
    found = progress(task)
    assert found.covered + found.ahead == len(task.finals()) and not task.stored.requested_at


def test_a_limit_that_a_lead_sets_during_a_run_is_not_overwritten(queue, monkeypatch):
    task, counts = Moderated(queue, rare_harm(60)), QueuedTask.counts

    def interrupted(queued):
        with queue.database.write() as session:
            requests.take(session, queued.id, Request(limits=TaskLimits(max_error=0.2)))
        return counts(queued)

    monkeypatch.setattr(QueuedTask, "counts", interrupted)
    task.said()
    assert progress(task).limits[0].limit.share == 0.2


def test_it_is_due_when_there_is_something_to_do(queue):
    def due():
        return learning_is_due(queue.database, "toy")

    task = Moderated(queue)
    assert not due()
    task.add(rare_harm(200, max_error=0.2))
    assert due()
    task.learn("--ask", "20")
    asked = [item.key for item in task.items(Item.asked)]
    task.review(Item.key.in_(asked[:10]))
    assert not due()
    task.review()
    assert due()
    task.learn()
    assert not due()


def test_texts_of_another_prompt_and_damaged_lines_go_to_people(sqlite_queue):
    task = Moderated(sqlite_queue, rare_harm(10, offers="evidence"))
    task.add(lines := later(20, prompt="p2"))
    damaged = lines[0].model_dump(exclude_none=True) | {"id": "x", "text": "Odd"}
    sqlite_queue.add(json.dumps(damaged | {"evidence": {"hidden": "?"}}))
    words = task.said("--no-require-guarantee", "--review-rate", "0")
    assert "An earlier model or prompt scored 10 open texts" in words
    assert sqlite_queue.item("x").state == "open"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 1, "the tasks 'quiz', 'toy'. Choose one with --task"),
        ("--db absent.db", 1, "There is no queue at"),
        ("--task nope", 1, "There is no task 'nope'"),
        ("--task toy --max-miss hat=0.1", 1, "'hat' is not one of the task's labels"),
        ("--task toy --harmless ok", 1, "Check its spelling"),
        ("--task quiz", 1, "differ from text to text"),
        ("--task toy --out queue.db", 1, "would be lost"),
        ("--task toy --ask -1", 2, "--ask"),
        ("--task toy --audit-rate nan", 2, "from 0 to 1"),
        ("--task toy --until 2027-01-01", 2, "--look-again"),
    ],
)
def test_bad_input_gets_a_message_and_changes_nothing(sqlite_queue, arguments, status, message):
    quiz = [p.model_copy(update={"labels": [p.label, p.id]}) for p in rare_harm(2, task="quiz")]
    task = Moderated(sqlite_queue, rare_harm(5) + quiz, required=False)
    assert message in task.said(*arguments.split(), status=status)
    assert set(sqlite_queue.all(select(Item.state))) == {"accepted"}
    assert not sqlite_queue.count(StoredGate)


def test_it_imports_no_model_library(sqlite_queue):
    Moderated(sqlite_queue, rare_harm(5, offers="evidence"))
    script = f"""
import sys
from harness_plugin.commands.learn import learn
learn.main(["--db", {sqlite_queue.url!r}], standalone_mode=False)
assert not {{"torch", "transformers", "lm_eval"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert b"and this task has about 5" in done.stdout


def test_held_texts_come_last_and_the_page_says_so(task):
    task.review(Item.id > 0)
    task.post(later(150))
    task.learn("--max-miss", "hate=0.3")
    mia = Site(task.queue).moderator()
    assert "You can stop here" not in mia.get("/review").text
    task.review(Item.spot_check | Item.asked | Item.proposal.is_(None))
    assert "You can stop here" in mia.get("/review").text


def test_a_team_that_clears_its_queue_before_learn_runs_has_given_the_sample(sqlite_queue):
    task = Moderated(sqlite_queue, later(100))
    for item in task.items():
        sqlite_queue.decide("mia", item.key, *task.gold[item.key])
    task.learn()
    assert progress(task).stage != "starting" and progress(task).harmless == "fine"
