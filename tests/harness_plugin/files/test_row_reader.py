import io
import json
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness_plugin import LabelSet, SecondlookError

TABLE = (
    'ID,Parent,text,label,link,votes\r\n 7," a\r\nb", cafe\u0301\xa0! ,Spam.,,2.5\r\n,,x,,y,\r\n'
)


def labels(**keys):
    return LabelSet(name="t", labels=("fine", "spam"), **keys)


def test_a_tidied_text_or_id_keeps_its_original_cell(read):
    first, second = read(TABLE).documents
    assert (first.id, first.text, first.gold) == ("7", "café !", ["spam"])
    assert first.fields == {"Parent": " a\r\nb", "label": "Spam.", "link": "", "votes": "2.5"}
    assert first.table == {
        "columns": ["ID", "Parent", "text", "label", "link", "votes"],
        "text_column": "text",
        "id_column": "ID",
        "text_cell": " cafe\u0301\xa0! ",
        "id_cell": " 7",
    }
    assert second.table["id_cell"] == "" and "text_cell" not in second.table


def test_only_the_kept_and_the_shown_columns_are_fields(read):
    found = read(TABLE, keep_columns=["LINK"], show_columns=["parent", "text"])
    assert found.shown == ["Parent"]
    assert found.documents[1].fields == {"Parent": "", "link": "y"}
    assert found.documents[1].table["columns"] == ["ID", "Parent", "text", "link"]
    (first, _) = read(TABLE, keep_columns=[]).documents
    assert (first.fields, first.gold) == (None, ["spam"])


@pytest.mark.parametrize("option", ["keep_columns", "show_columns"])
def test_a_column_that_the_user_names_must_exist(read, option):
    with pytest.raises(SecondlookError, match=r"no column 'thread'.*'Parent'"):
        read(TABLE, **{option: ["thread"]})


def test_a_label_sets_column_may_be_missing_and_the_option_wins(read):
    label_set = labels(show_columns=("parent", "thread"))
    found = read(TABLE, labels=label_set)
    assert found.shown == ["Parent"] and "no column 'thread' to show" in found.notes
    assert read(TABLE, labels=label_set, show_columns=[]).shown == []


def test_a_templates_field_must_exist_and_is_always_kept(read):
    label_set = labels(template="{fields.Parent} {link}: {text}\nAnswer:")
    found = read(TABLE, labels=label_set, keep_columns=[])
    assert found.documents[0].fields == {"Parent": " a\r\nb"}
    assert "write {fields.link}" in found.notes
    with pytest.raises(SecondlookError, match=r"\{fields.Parent\}.*It has: 'who'"):
        read("text,who\na,b\n", labels=label_set)


def test_priorities_are_plain_numbers(read):
    assert [x.priority for x in read(TABLE, priority_column="votes").documents] == [2.5, None]
    for cell in ("high", '"1,200"', "nan", "1e999"):
        with pytest.raises(SecondlookError, match=r"line 2: the priority .* not a plain number"):
            read(f"text,votes\na,{cell}\n", priority_column="votes")


def test_unnamed_and_repeated_columns_get_names_and_empty_ones_go(read):
    first, second = read("text,note,,note,\na,1,,2,\nb,3,late,4,\n").documents
    assert first.table["columns"] == ["text", "note", "column 3", "note (column 4)"]
    assert second.fields == {"note": "3", "column 3": "late", "note (column 4)": "4"}


def test_json_values_keep_their_types(read):
    entry = {"id": 7, "text": "a", "n": 2**70, "x": 0.1, "no": None, "tags": [{"k": 1}], "ok": True}
    lines = [entry | {"by": {"name": "ann"}}, {"ID": "8", "text": "b", "Text2": "\ud83d"}]
    first, second = read("\n".join(map(json.dumps, lines)), "in.jsonl").documents
    assert first.table["id_cell"] == 7 and first.id == "7"
    del entry["id"], entry["text"]
    assert json.dumps(first.fields) == json.dumps(entry | {"by.name": "ann"})
    assert (second.id, second.fields) == ("8", {"Text2": "\ud83d"})


def test_an_object_with_a_key_for_each_user_stays_one_field(read):
    lines = [json.dumps({"text": "a", "votes": {f"user {n}": 1}}) for n in range(200)]
    assert read("\n".join(lines), "in.jsonl").documents[9].fields == {"votes": {"user 9": 1}}


def test_a_prediction_that_is_scored_again_has_its_fields_and_not_its_evidence(read):
    line = {"format": 1, "task": "t", "id": "1", "text": "a", "labels": ["x"], "confidence": 1}
    line |= {"fields": {"parent": "b"}, "evidence": {"hidden": "1:AAA="}}
    fields = read(json.dumps(line), "in.jsonl").documents[0].fields
    assert fields["parent"] == "b" and not any("evidence" in name for name in fields)


def test_a_workbooks_cells_keep_their_types(read):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["text", "n", "code", "day", "at", "ok", "found", "none"])
    book.active.append(["a", 1.5, 7, datetime(2026, 3, 1), datetime(2026, 3, 1, 9), True, "#N/A"])
    book.active["C2"].number_format = "000"
    book.save(buffer)
    assert read(buffer.getvalue(), "in.xlsx").documents[0].fields == {
        "n": 1.5,
        "code": "007",
        "day": "2026-03-01",
        "at": "2026-03-01 09:00:00",
        "ok": True,
        "found": "#N/A",
        "none": None,
    }


def test_parquet_leaves_out_embeddings_unless_they_are_asked_for(read):
    buffer = io.BytesIO()
    entry = {"text": "a", "by": {"name": "ann"}, "vector": [0.5], "image": b"\xff", "n": 1}
    pq.write_table(pa.Table.from_pylist([entry]), buffer)
    found = read(buffer.getvalue(), "in.parquet")
    assert found.documents[0].fields == {"by.name": "ann", "n": 1}
    assert "Left out 'vector', 'image'" in found.notes
    assert read(None, "in.parquet", keep_columns=["vector"]).documents[0].fields == {
        "vector": [0.5]
    }
