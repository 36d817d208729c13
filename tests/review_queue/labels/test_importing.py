import pytest
from sqlalchemy import select

from review_queue import QueueError
from review_queue.db import jobs
from review_queue.db.models import ImportedLabel, JobStep
from review_queue.labels.importing import tasks_holding
from tests.review_queue.support import accepted, audited, line

pytestmark = pytest.mark.usefixtures("small_steps")


def sampling(queue):
    return {key: (x["audit"], x["review_probability"]) for key, x in queue.export().items()}


def test_labels_become_verdicts_with_their_origin_and_a_repeat_changes_nothing(queue):
    queue.add(line("a"), audited("b"), accepted("c"), line("d", text="Text c"), line("e"))
    rows = [("a", None, "rude"), ("b", "Text b", " RUDE"), (None, "Text c", "spam", "calm")]
    rows += [("later", None, "calm"), ("a", None, "rude")]
    result = queue.import_labels(*rows)
    assert (result.rows, result.decided, result.waiting) == (5, 4, 1)
    golds = {"a": ["rude"], "b": ["rude"], "c": ["calm", "spam"], "d": ["calm", "spam"]}
    assert queue.feed() == [(key, gold, "person") for key, gold in golds.items()]
    assert {x["verdict_origin"] for x in queue.export().values()} == {"labels.csv"}
    # Those that waited keep their sampling record, and the accepted one stands for itself.
    assert sampling(queue) == {"a": (False, 1), "b": (True, 0.02), "c": (False, 1), "d": (False, 1)}

    before = queue.export(everything=True), queue.feed(), queue.count(ImportedLabel)
    assert "Verdicts: 4 already stored. The queue has no text yet for 1 row." in str(
        queue.import_labels(*rows)
    )
    assert (queue.export(everything=True), queue.feed(), queue.count(ImportedLabel)) == before
    assert queue.import_labels(("a", None, "spam")).corrected == 1
    assert queue.claim("mia") == "e"


def test_a_moderators_verdict_is_never_overwritten_in_silence(queue):
    queue.add(*map(line, "abc"))
    queue.decide("mia", "c", "spam")
    queue.reopen("c")
    queue.decide("mia", "a", "rude")
    queue.decide("mia", "b", "spam")
    rows = [(key, None, "spam") for key in "abc"]
    said = str(queue.import_labels(*rows))
    assert "Left 2 items unchanged" in said and "('a', 'c'). Add --overwrite" in said
    assert [queue.item(key).verdict for key in "abc"] == [["rude"], ["spam"], None]

    assert "1 in place of the moderators' own" in str(queue.import_labels(*rows, overwrite=True))
    origins = [(x["gold"], x.get("verdict_origin")) for x in queue.export().values()]
    assert origins == [(["spam"], "labels.csv"), (["spam"], None), (["spam"], "labels.csv")]
    assert ["rude"] in queue.all(select(ImportedLabel.replaced))


def test_labels_wait_for_their_texts(queue):
    rows = [("a", None, "Rude"), (None, "Twice", "spam"), ("own id", "Text c", "calm")]
    rows += [("d", "Other text", "rude"), ("e", None, "unknown")]
    assert queue.import_labels(*rows).waiting == 5
    twins = [line(key, text="Twice") for key in ("b1", "b2")]
    result = queue.add(twins[0], accepted("a"), audited("c"), line("d"), line("e"), twins[1])
    assert (result.imported, result.not_imported, result.queued, result.accepted) == (4, 1, 2, 0)
    assert "4 decided by imported labels" in str(result) and "for 1 text are not" in str(result)
    golds = {key: x["gold"] for key, x in queue.export().items()}
    assert golds == {"b1": ["spam"], "a": ["rude"], "c": ["calm"], "b2": ["spam"]}
    assert {key: final for key, final, _ in queue.feed()} == golds
    assert (sampling(queue)["a"], sampling(queue)["c"]) == ((False, 1), (True, 0.02))
    assert queue.add(line("b3", text="Twice")).queued == 1


def test_only_what_the_user_calls_uniform_joins_the_sample(sqlite_queue):
    queue = sqlite_queue
    queue.add(line("a"), line("b"), *map(accepted, "cdefgh"))
    queue.decide("mia", "a", "rude")
    queue.import_labels(*((key, None, "calm") for key in "abcd"), uniform=True)
    assert sampling(queue) == {"a": (True, 1), "b": (True, 1), "c": (True, 0.5), "d": (True, 0.5)}
    assert {x["sample_rate"] for x in queue.export().values()} == {0.5}

    queue.import_labels(("w", None, "calm"), task="new", uniform=True)
    queue.add(*(accepted(key, task="new") for key in "wxyz"))
    assert sampling(queue)["w"] == (True, 0.25)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("e", None, "harsh"), "'harsh' is not among the task's labels"),
        (("unscored", None, "harsh"), "'harsh' is not among the task's labels"),
        (("e", "Other", "rude"), "other text under the id 'e'"),
        (("a", None, "spam"), r"same id to which row 1 gives \['rude'\]"),
        (("a", "Text a", "rude"), "also on row 1, with other text"),
        ((None, None, "rude"), "neither an id nor a text"),
        (("e", None), "no label"),
        (("e" * 301, None, "rude"), "longer than 300"),
    ],
)
def test_a_bad_last_row_imports_nothing(sqlite_queue, row, message):
    sqlite_queue.add(*map(line, "abcde"))
    with pytest.raises(QueueError, match=f"Row 5: .*{message}.* Nothing was imported"):
        sqlite_queue.import_labels(*((key, None, "rude") for key in "abcd"), row)
    assert sqlite_queue.export() == {}
    assert sqlite_queue.count(ImportedLabel) == sqlite_queue.count(JobStep) == 0


def test_a_text_that_arrives_during_the_import_gets_its_label(sqlite_queue, monkeypatch):
    carry_out = jobs.NewJob.carry_out
    monkeypatch.setattr(
        jobs.NewJob, "carry_out", lambda job: sqlite_queue.add(line("a")) and carry_out(job)
    )
    result = sqlite_queue.import_labels(("a", None, "rude"))
    assert (result.decided, result.waiting, sqlite_queue.item("a").verdict) == (1, 0, ["rude"])


def test_the_only_task_needs_no_name_and_tasks_say_what_they_hold(queue):
    queue.add(*map(line, "abc"))
    queue.run("purge", "--id", "c", "--yes")
    result = queue.import_labels(("a", None, "rude"), ("c", "Text c", "rude"), task=None)
    assert (result.task, result.decided, result.purged) == ("tone", 1, 1)
    queue.add(line("a", task="other"), line("x", task="other", text="Text a"))
    with pytest.raises(QueueError, match="Choose one with --task"):
        queue.import_labels(("a", None, "rude"), task=None)
    assert tasks_holding(queue.database, ["Text a", "Text b", "New"]) == {"tone": 2, "other": 1}
