import json

import pytest

from harness_plugin import SecondlookError, write_predictions
from harness_plugin.files.label_table import is_label_table, label_predictions
from harness_plugin.files.rows import Layout
from tests.synthetic import line

TEXTS = {"007": "first", "8": "same", "9": "same", "10": "last"}


@pytest.fixture
def join(tmp_path):
    def join(content, tasks=("t",), **layout):
        fields = {"labels": ["fine", "spam"], "label": "fine", "synonyms": {"spam": ["advert"]}}
        lines = [line(task=x, id=id_, text=TEXTS[id_], **fields) for x in tasks for id_ in TEXTS]
        write_predictions(tmp_path / "run.jsonl", lines)
        (tmp_path / "labels.csv").write_text(content)
        found = label_predictions(
            tmp_path / "labels.csv", [tmp_path / "run.jsonl"], Layout(**layout)
        )
        return {x.id: x.gold for x in found.predictions}, found

    return join


def test_ids_alone_are_enough(join):
    gold, found = join("id,label\n007,Advert\n9,fine\n10,\n11,spam\n")
    assert gold == {"007": ["spam"], "9": ["fine"]}
    assert found.notes[0].startswith("2 of the 3 labels") and not found.complete


def test_without_ids_each_row_labels_one_copy_of_its_text(join):
    assert join("text,label\nsame,spam\n")[0] == {"8": ["spam"]}
    gold, found = join(
        "text,y\nlast,0\nsame,1\nsame,0\nfirst,1\n",
        gold_column="y",
        gold_map={"0": "fine", "1": "spam"},
    )
    assert gold == {"007": ["spam"], "8": ["spam"], "9": ["fine"], "10": ["fine"]}
    assert found.complete


def test_a_label_never_goes_to_another_text_with_its_id(join):
    assert join("id,text,label\n8,last,spam\n007,other,spam\n")[0] == {"10": ["spam"]}


@pytest.mark.parametrize(
    ("content", "tasks", "message"),
    [
        ("id,text,verdict\n8,same,spam\n", ["t"], "no labels.*--gold-column verdict"),
        ("id,label\n1,spam\n", ["t"], "No row of .* has the id or the text"),
        ("id,label\n8,toxic\n", ["t"], "line 2: 'toxic' is not a label"),
        ("id,label\n8,spam\n", ["t", "u"], "could be for t or for u"),
        ("id,label\n8,spam\n", [], "a table, and has no evidence"),
    ],
)
def test_labels_that_cannot_be_joined_are_refused(join, content, tasks, message):
    with pytest.raises(SecondlookError, match=message):
        join(content, tasks)


@pytest.mark.parametrize(
    ("name", "content", "table"),
    [
        ("a.csv", "id,label\n1,a\n", True),
        ("a.xlsx", "PK\x03\x04\0\0\0\0\0", True),
        ("a.jsonl", '{"id": "1", "label": "a"}\n', True),
        ("a.json", json.dumps({"rows": [{"id": "1"}]}, indent=1), True),
        ("a.jsonl", '\n{"format": 1, "task": "t"}\n', False),
        ("a.csv", '{"format": 1, "task": "t"}\n', False),
        ("a.jsonl", '{"format": 1, "ta', False),
        ("a.jsonl", "", False),
    ],
)
def test_a_table_is_told_from_a_predictions_file(tmp_path, name, content, table):
    (tmp_path / name).write_text(content)
    assert is_label_table(tmp_path / name) is table
