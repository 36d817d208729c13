"""A task's verdicts through new labels and a new prompt, from the queue to `learn` and `fit`."""

import pytest
from click.testing import CliRunner

from harness_plugin.calibration.predicting import predict
from harness_plugin.commands.fit import fit
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import to_line
from harness_plugin.learning.job import learn_task
from review_queue.db.engine import open_database
from tests.review_queue.support import Queue
from tests.synthetic import SOURCE, run

LABELLED = 500
DOCUMENTS = run(600, labels=3)
TRUTH = {x.id: x.gold[0] for x in DOCUMENTS[:LABELLED]}


def score(queue, **changes):
    documents = [x.model_copy(update={"gold": None} | changes) for x in DOCUMENTS]
    queue.add(*map(to_line, predict(documents, Settings(methods="softmax")).predictions))


@pytest.fixture
def queue(tmp_path):
    with open_database(str(tmp_path / "queue.db")) as database:
        queue = Queue(database)
        score(queue)
        queue.import_labels(*((key, None, label) for key, label in TRUTH.items()), task="toy")
        yield queue


def assert_learns_from(queue, verdicts):
    assert learn_task(queue.database, ask=50).progress.verdicts == len(verdicts)
    exported = queue.export(everything=True)
    assert {key: x["gold"][0] for key, x in exported.items() if "gold" in x} == verdicts
    assert {exported[key]["state"] for key in verdicts} == {"decided"}
    return exported


def test_verdicts_outlive_a_rename_and_a_new_prompt(queue):
    queue.run("labels", "rename", "label1", "harsh")
    score(queue, source=SOURCE.model_copy(update={"prompt": "p2"}))  # still with the old name
    renamed = {key: label.replace("label1", "harsh") for key, label in TRUTH.items()}
    exported = assert_learns_from(queue, renamed)
    assert {x["source"]["prompt"] for x in exported.values()} == {"p2"}


def test_stored_evidence_serves_after_a_merge_and_an_added_label(queue, tmp_path):
    queue.run("labels", "merge", "label2", "label0", "--yes")
    queue.run("labels", "add", "new")
    verdicts = {key: label.replace("label2", "label0") for key, label in TRUTH.items()}
    verdicts |= {x.id: "new" for x in DOCUMENTS[-5:]}
    queue.import_labels(*((x.id, None, "new") for x in DOCUMENTS[-5:]), task="toy")
    exported = assert_learns_from(queue, verdicts)
    unlabelled = [(exported[x.id]["label"], x.gold[0]) for x in DOCUMENTS[LABELLED:-5]]
    right = sum((answer == "label1") == (gold == "label1") for answer, gold in unlabelled)
    assert right > 0.8 * len(unlabelled)

    queue.run("export", "--out", tmp_path / "labels.jsonl")
    arguments = [str(tmp_path / "labels.jsonl"), "--out", str(tmp_path / "calibrator.json")]
    result = CliRunner().invoke(fit, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
