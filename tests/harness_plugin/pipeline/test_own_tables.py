"""A user's table on its way through `score`, the queue, `import`, `learn` and `export`."""

import csv
import json
import random
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner
from openpyxl.utils.escape import unescape

from cli import main
from harness_plugin import read_predictions
from harness_plugin.backends import BACKENDS
from harness_plugin.backends.protocol import Backend
from harness_plugin.core.keyed_random import keyed_random
from harness_plugin.core.records import Evidence, Source
from review_queue.db.engine import open_database
from tests.review_queue.support import Queue

HEADER = ["Comment ID", "author", "parent", "Comment", "link", "likes", "task", "label"]
ROWS = [
    ["007", "ann", "", "@bob thanks, that fixed it", "https://example.org/1", "3", "a", "Fine"],
    ["08", "=cmd", "line\r\nbreak", "=1+1 is all you know", "", "1e3", "b", ""],
    ["1e5", " bob ", 'say "hi"', " two\r\nlines, cafe\u0301\xa0! ", "javascript:x", "-2", "", ""],
    [" 9 ", "0012", "NA", "-buy pills", "+49 30 1", "0.50", "null", "spam."],
    ["", "😀", "'quoted", "buy watches", "", "", "x", ""],
]
TOY = ["--model", "toy"]
LABELS = ["--labels", "fine,spam"]


class Toy(Backend):
    """It takes "buy" for spam, with a noise that depends on the whole prompt."""

    asked: list[str]

    @classmethod
    def load(cls, settings, **arguments):
        return cls()

    def source_for(self, task):
        return Source(model="toy", prompt=task.label_set.fingerprint())

    def classify(self, texts, task):
        for index, text in enumerate(texts):
            self.asked.append(prompt := task.label_set.question(text).prompt)
            odds = np.exp((2 if "buy" in text else -2) + 4.4 * (keyed_random("toy", prompt) - 0.5))
            yield index, Evidence(loglikelihoods=np.log(np.array([1, odds]) / (1 + odds)))


@pytest.fixture(autouse=True)
def asked(monkeypatch):
    monkeypatch.setitem(BACKENDS, "toy", f"{__name__}:Toy")
    monkeypatch.setattr(Toy, "asked", [], raising=False)
    return Toy.asked


@pytest.fixture
def queue():
    with open_database(None) as database:
        yield Queue(database)


def secondlook(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def save(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return name


def exported():
    secondlook("export", "--all", "--out", "all.jsonl")
    lines = map(json.loads, Path("all.jsonl").read_text(encoding="utf-8").splitlines())
    return {line["id"]: line for line in lines}


def verdicts():
    return {id_: line["gold"] for id_, line in exported().items() if line.get("gold")}


def test_every_cell_comes_back_from_every_export(score, queue):
    options = ["--show-columns", "Parent,link", "--priority-column", "likes"]
    score(save("in.csv", [HEADER, *ROWS]), *LABELS, *TOY, *options, "--model-args", "review_rate=1")
    assert next(read_predictions("out.jsonl")).show_columns == ["parent", "link"]
    for key in ("08", "007"):  # the most liked come first
        assert queue.claim("ann") == key
        queue.decide("ann", key, "spam")

    def row_of(line):
        table = line["table"]
        own = {table[f"{x}_column"]: table.get(f"{x}_cell", line[x]) for x in ("id", "text")}
        return [(line["fields"] | own)[name] for name in table["columns"]]

    assert [row_of(line) for line in exported().values()] == ROWS
    assert verdicts() == {"007": ["spam"], "08": ["spam"]}

    names = [*HEADER[:6], "original_task", "original_label"]
    secondlook("export", "--all", "--out", "all.xlsx")
    header, *rows = openpyxl.load_workbook("all.xlsx").active.iter_rows()
    assert [cell.value for cell in header[:8]] == names
    assert [[unescape(cell.value or "") for cell in row[:8]] for row in rows] == ROWS
    assert not any(cell.data_type == "f" for row in rows for cell in row)

    # A CSV file guards what a spreadsheet would run, and our reader takes the guards off again.
    secondlook("export", "--all", "--out", "all.csv")
    score("all.csv", *LABELS, *TOY, "--no-queue", out="again.jsonl")
    again = list(read_predictions("again.jsonl"))
    assert [[line.fields[name] for name in names] for line in again] == ROWS
    assert [(x.id, x.text) for x in again] == [
        (x.id, x.text) for x in read_predictions("out.jsonl")
    ]


def test_verdicts_outlive_a_renamed_label_and_a_new_prompt(score):
    draw = random.Random(0)
    rows = [[f"{n:04}", f"{draw.choice(['buy', 'nice'])} thing {n}"] for n in range(1000)]
    labelled = [[*row, "spam" if "buy" in row[1] else "fine"] for row in draw.sample(rows, 500)]
    score(save("in.csv", [["id", "text"], *rows]), *LABELS, *TOY)
    save("labels.csv", [["id", "text", "label"], *labelled])
    assert "500 new" in secondlook("import", "labels.csv")
    secondlook("labels", "rename", "spam", "advert")
    assert "500 already stored" in secondlook("import", "labels.csv")

    reworded = ["in.csv", "--labels", "fine,advert", "--instruction", "Is it selling?", *TOY]
    assert "new task" not in score(*reworded, "--task", "fine-spam")
    learned = json.loads(secondlook("learn", "--max-error", "0.05", "--json"))
    assert learned["labels"] == 500
    expected = {id_: [label.replace("spam", "advert")] for id_, _, label in labelled}
    assert verdicts() == expected
    waiting = {id_ for id_, line in exported().items() if line["state"] == "open"}
    assert learned["asked"] <= len(waiting) and not waiting & expected.keys()

    # The next file is routed by what was learned, unless the prompt has changed again.
    save("in.csv", [["id", "text"], ["new", "buy this too"]])
    assert "current calibrator" in score(*reworded, "--task", "fine-spam")
    assert next(read_predictions("out.jsonl")).calibrator
    said = score("in.csv", "--labels", "fine,advert", *TOY, "--task", "fine-spam")
    assert "so it is not used" in said and next(read_predictions("out.jsonl")).calibrator is None


def test_a_new_task_for_known_texts_names_the_old_one(score):
    save("in.csv", [["text"], ["buy it"], ["nice"]])
    assert "new task" not in score("in.csv", *LABELS, *TOY)
    said = score("in.csv", *LABELS, *TOY, "--instruction", "Other?")
    assert "the task fine-spam holds 2 of these texts" in said and "--task fine-spam" in said
    assert "new task" not in score("in.csv", *LABELS, *TOY, "--instruction", "Other?")


def test_the_gold_column_becomes_verdicts_only_when_asked(score):
    options = [save("in.csv", [HEADER, *ROWS]), *LABELS, *TOY]
    score(*options)
    assert verdicts() == {}
    assert "2 new" in score(*options, "--import-gold")
    assert verdicts() == {"007": ["fine"], "9": ["spam"]}
    assert exported()["007"]["verdict_origin"] == "in.csv"
    assert "no gold labels" in score(*options, "--import-gold", "--gold-column", "", status=1)
    assert "needs the queue" in score(*options, "--import-gold", "--no-queue", status=1)


def test_labels_may_come_before_their_texts(score):
    save("labels.csv", [["text", "label"], ["buy it", "Spam"], ["nice", ""]])
    assert "Name it with --task" in secondlook("import", "labels.csv", status=1)
    assert "taken as written: Spam" in secondlook("import", "labels.csv", "--task", "fine-spam")
    score("labels.csv", *LABELS, *TOY, "--gold-column", "")
    assert list(verdicts().values()) == [["spam"]]
    said = secondlook("import", "labels.csv", "--task", "fine-spma", status=1)
    assert "Did you mean 'fine-spam'" in said


def test_import_knows_each_word_for_a_label_that_score_knows(score):
    Path("set.yaml").write_text("labels: [fine, {name: spam, answer: ad, synonyms: scam}]")
    save("in.csv", [["text", "label"], ["a", "AD"], ["b", "scam"], ["c", "Spam|fine"]])
    score("in.csv", "--label-set", "set.yaml", *TOY)
    secondlook("import", "in.csv")
    assert list(verdicts().values()) == [x.gold for x in read_predictions("out.jsonl")]


def test_an_export_can_be_labelled_elsewhere_and_imported(score):
    score(save("in.csv", [HEADER, *ROWS]), *LABELS, *TOY)
    secondlook("export", "--all", "--out", "all.xlsx")
    book = openpyxl.load_workbook("all.xlsx")
    gold = [cell.value for cell in book.active[1]].index("gold")
    for row in book.active.iter_rows(min_row=2):
        row[gold].value = "spam"
    book.save("all.xlsx")
    assert "5 new" in secondlook("import", "all.xlsx")


def test_an_import_is_whole_or_nothing_and_spares_the_moderators(score, queue):
    score(save("in.csv", [HEADER, *ROWS]), *LABELS, *TOY, "--model-args", "review_rate=1")
    queue.decide("ann", "007", "fine")
    for rows, message in (
        ([["08", "", "spam"], ["1e5", "", "spma"]], "line 3: 'spma' is not a label"),
        ([["08", "", "spam"], ["9", "", ""], ["007", "x", "spam"]], "line 4: the queue has other"),
        ([["9", "", ""], ["", "x", "spam"], ["", "x", "fine"]], "line 4: .* to which line 3 gives"),
    ):
        save("labels.csv", [["id", "text", "label"], *rows])
        assert re.search(message, secondlook("import", "labels.csv", status=1))
        assert verdicts() == {"007": ["fine"]}
    save("labels.csv", [["id", "y"], ["007", "1"], ["08", "1"]])
    options = ["import", "labels.csv", "--gold-column", "y", "--gold-map", "1=spam"]
    assert "--overwrite" in secondlook(*options)
    assert verdicts() == {"007": ["fine"], "08": ["spam"]}
    secondlook(*options, "--overwrite")
    assert verdicts() == {"007": ["spam"], "08": ["spam"]}


def test_one_comment_under_two_parents_is_asked_about_twice(score, asked):
    Path("set.yaml").write_text('labels: fine, spam\ntemplate: "{fields.parent} > {text}\\nIt is"')
    save("in.csv", [["text", "parent", "n"], ["yes", "a", 1], ["yes", "b", 2], ["yes", "a", 3]])
    score("in.csv", "--label-set", "set.yaml", *TOY, "--no-queue", "--keep-columns", "")
    assert sorted(asked) == ["a > yes\nIt is", "b > yes\nIt is"]
    first, second, third = read_predictions("out.jsonl")
    assert first.confidence == third.confidence != second.confidence
    assert (second.text, second.fields) == ("yes", {"parent": "b"})


def test_a_model_with_labels_of_its_own_needs_none_named(score, monkeypatch):
    save("in.csv", [["text"], ["buy it"]])
    assert "exactly one way" in score("in.csv", *TOY, status=1)
    monkeypatch.setattr("harness_plugin.pipeline.arguments.own_labels", lambda *_: ["fine", "a, b"])
    score("in.csv", *TOY, "--task", "mine", "--no-queue")
    (line,) = read_predictions("out.jsonl")
    assert (line.task, line.labels) == ("mine", ["fine", "a, b"])


def test_overlong_guidelines_are_refused_before_any_scoring(score, asked):
    Path("set.yaml").write_text(f"labels: fine, spam\nguidelines: {'x' * 50_001}")
    said = score(save("in.csv", [["text"], ["a"]]), "--label-set", "set.yaml", *TOY, status=1)
    assert '"guidelines" has 50,001 characters' in said and not asked
