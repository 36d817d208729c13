import pytest
from sqlalchemy import select

from review_queue.db.models import Decision
from review_queue.db.predictions import read_prediction
from tests.review_queue.support import accepted, line

pytestmark = pytest.mark.usefixtures("small_steps")


def offered(queue, key):
    item = queue.item(key)
    with queue.database.read() as session:
        return read_prediction(session, item.id, item.run_id)


def finals(queue):
    """By the export, which the feed's latest entries must agree with."""
    exported = {key: x["final"] for key, x in queue.export(everything=True).items()}
    told = {key: final for key, final, _ in queue.feed()}
    assert told == {key: exported[key] for key in told}
    return exported


def test_after_a_rename_everything_agrees_and_the_history_stays(queue):
    first = [*map(line, ("decided", "begun", "shown")), accepted("sure", label="rude")]
    queue.add(*first, accepted("other", label="rude", task="other"))
    queue.decide("mia", "decided", "rude")
    queue.import_labels(("imported", None, "rude"))
    queue.need(2)
    queue.decide("mia", "begun", "rude")
    shown = queue.ticket("omar", "begun")

    said = queue.run("labels", "rename", "rude", "harsh", "--task", "tone").output
    assert said == "Renamed 'rude' to 'harsh'. That changed the final labels of 2 items.\n"
    queue.send(shown, "rude")
    assert queue.add(*first).known == 4
    new_names = {"labels": ["calm", "harsh", "spam"], "label": "harsh"}
    queue.add(accepted("old", label="rude"), accepted("new", **new_names), line("imported"))
    queue.add(line("decided", source={"model": "large", "prompt": "new"}, **new_names))

    harsh = dict.fromkeys(("decided", "begun", "sure", "old", "new", "imported"), ["harsh"])  # noqa: RUF024
    assert finals(queue) == harsh | {"shown": None, "other": ["rude"]}
    assert offered(queue, "shown")["labels"] == ["calm", "harsh", "spam"]
    record = queue.export()["decided"]
    assert (record["source"]["prompt"], record["votes"][0]["labels"]) == ("new", ["harsh"])
    assert queue.all(select(Decision.labels))[0] == ["rude"]

    queue.run("labels", "rename", "harsh", "rude", "--task", "tone")
    assert {tuple(x) for x in finals(queue).values() if x} == {("rude",)}
    history = queue.run("labels", "history", "--task", "tone").output.splitlines()
    assert [x.split()[1:] for x in history[1:]] == [
        ["rename", "rude", "harsh"],
        ["rename", "harsh", "rude"],
    ]


def test_a_merge_adds_up_probabilities_and_settles_disputes(queue):
    about = {
        "probs": [0.5, 0.25, 0.25],
        "methods": {"softmax": {"label": "spam", "confidence": 0.5, "probs": [0.25, 0.25, 0.5]}},
        "descriptions": {"spam": "Adverts", "rude": "Insults"},
        "synonyms": {"spam": ["junk"], "rude": ["curt"]},
        "always_review": ["spam", "rude"],
        "evidence": {"loglikelihoods": [-1, -2, -2]},
    }
    queue.add(line("a", **about), line("b"), line("c", label="spam"))
    queue.decide("mia", "c", "rude")
    queue.need(2)
    for key, second in (("a", "spam"), ("b", "calm")):
        queue.decide("mia", key, "rude")
        queue.decide("omar", key, second)
    assert queue.run("labels", "merge", "spam", "rude", stdin="n\n").exit_code == 1
    assert "settled 1 dispute." in queue.run("labels", "merge", "spam", "rude", "--yes").output

    assert finals(queue) == {"a": ["rude"], "b": None, "c": ["rude"]}
    assert queue.item("c").overruled is False
    record = queue.export()["a"]
    assert {name: record[name] for name in (*about, "labels", "scored_labels")} == about | {
        "labels": ["calm", "rude"],
        "scored_labels": ["calm", "rude", "rude"],
        "probs": [0.5, 0.5],
        "methods": {"softmax": {"label": "rude", "confidence": 0.5, "probs": [0.25, 0.75]}},
        "descriptions": {"rude": "Insults"},
        "synonyms": {"rude": ["curt", "junk"]},
        "always_review": ["rude"],
    }


def test_an_added_label_is_offered_on_every_item(sqlite_queue):
    queue = sqlite_queue
    queue.add(line("a", probs=[0.5, 0.25, 0.25]))
    queue.run("labels", "add", "threat", "--description", "Suggests harm")
    queue.run("labels", "rename", "threat", "menace")
    queue.add(line("b", labels=["threat", "calm"]))
    assert offered(queue, "a")["descriptions"] == {"menace": "Suggests harm"}
    assert offered(queue, "b")["labels"] == ["menace", "calm"]
    queue.import_labels(("a", None, "menace"))
    record = queue.export()["a"]
    assert (record["labels"][-1], record["probs"][-1], record["gold"]) == ("menace", 0, ["menace"])
    assert queue.run("labels", "list").output == "menace (formerly threat)\ncalm\n"


def test_what_would_confuse_labels_is_refused(sqlite_queue):
    queue = sqlite_queue
    queue.add(line("a"))
    queue.run("labels", "rename", "rude", "harsh")
    for arguments, message in (
        (["rename", "Calm", "x"], "Its labels are ['calm', 'harsh', 'spam']"),
        (["rename", "rude", "x"], "called 'harsh' by now"),
        (["rename", "calm", "spam"], "secondlook labels merge"),
        (["rename", "calm", "rude"], "former name of 'harsh'"),
        (["rename", "calm", " "], "needs 1 to"),
        (["merge", "calm", "calm", "--yes"], "nothing to merge"),
        (["merge", "calm", "x", "--yes"], "no label 'x'"),
        (["add", "rude"], "former name"),
        (["add", "spam"], "already"),
    ):
        result = queue.run("labels", *arguments)
        assert (result.exit_code, message in result.output) == (1, True), result.output
    assert offered(queue, "a")["labels"] == ["calm", "harsh", "spam"]
