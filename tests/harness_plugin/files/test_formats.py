import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness_plugin.core.errors import SecondlookError

ENTRIES = [
    {"id": "007", "text": "NA", "label": None},
    {"id": "8", "text": "two\nlines", "label": "spam"},
]
EXPECTED = [("007", "NA", None), ("8", "two\nlines", ["spam"])]
TABLE = [list(ENTRIES[0]), *(list(entry.values()) for entry in ENTRIES)]


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def rewritten(content, old, new):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        assert any(old in source.read(name) for name in source.namelist())
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as target:
            for name in source.namelist():
                target.writestr(name, source.read(name).replace(old, new))
    return buffer.getvalue()


def parquet(entries):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(entries), buffer)
    return buffer.getvalue()


FILES = {
    "in.jsonl": "\n\n".join(map(json.dumps, ENTRIES)),
    "in.json": json.dumps(ENTRIES, indent=2),
    "json-by-content.txt": "\n".join(map(json.dumps, ENTRIES)),
    "in.parquet": parquet([{"vector": [1.0], **entry} for entry in ENTRIES]),
    "in.xlsx": workbook(Data=TABLE),
    "workbook-by-content.csv": workbook(Data=TABLE),
    "titled.xlsx": workbook(
        Notes=[["Read me"]], Data=[["Comments"], [], *([None, *x] for x in TABLE)]
    ),
    "wrong-size.xlsx": rewritten(workbook(Data=TABLE), b'ref="A1:C3"', b'ref="A1:A1"'),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_reads_the_same(read, name):
    assert read(FILES[name], name) == EXPECTED


def test_each_line_of_a_text_file_is_a_text(read):
    texts = ["comment, please", '"quoted"', "[deleted]", "a\u2028b", "null"]
    found = read("\r\n \r\n".join(texts), "in.txt")
    assert [document.text for document in found] == texts


def test_json_numbers_keep_every_digit_and_late_keys_count(read):
    lines = ['{"id": 1234567890123456789012, "text": 1.50}'] + [
        f'{{"id": {n}, "text": "x"}}' for n in range(60)
    ]
    found = read(
        "\n".join([*lines, '{"ID": "z", "Text": "cut \\ud83d", "gold": ["spam", "fine"]}']),
        "in.jsonl",
    )
    assert found[0] == ("1234567890123456789012", "1.50", None)
    assert found[-1] == ("z", "cut \ufffd", ["fine", "spam"])


def test_a_models_label_in_a_predictions_file_is_not_gold(read):
    line = {"id": "1", "text": "x", "labels": ["fine", "spam"], "label": "spam", "confidence": 1}
    assert read(json.dumps(line), "in.jsonl") == [("1", "x", None)]


def test_parquet_ids_and_lists_are_read_as_they_look(read):
    entries = [{"id": 7.0, "text": b"caf\xc3\xa9", "labels": ["spam"]}]
    assert read(parquet(entries), "in.parquet") == [("7", "café", ["spam"])]


def test_cells_are_read_as_excel_shows_them(read):
    def pad(book):
        book["Data"]["A2"].number_format = "000"

    rows = [["id", "text"], [7, "a_x000D_\nb"], [8.0, 42], [9, "=) thanks"], [10, "#NAME?"]]
    found = read(workbook(pad, Data=rows), "in.xlsx")
    assert found == [("007", "a\nb", None), ("8", "42", None), ("9", "=) thanks", None)]
    assert "a formula with no result in rows 4, 5" in found.notes
    assert "Skipped 1 with no text: row 5" in found.notes


def test_a_formulas_saved_result_is_the_text(read):
    content = workbook(Data=[["id", "text"], [1, "=1+1"]])
    empty = (
        b"<v></v>"
        if b"<v></v>" in zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")
        else b"<v />"
    )
    assert read(rewritten(content, empty, b"<v>2</v>"), "in.xlsx") == [("1", "2", None)]
    blank = rewritten(content, b'<c r="B2">', b'<c r="B2" t="str">')
    with pytest.raises(SecondlookError, match="Skipped 1 with no text"):
        read(blank, "in.xlsx")


def test_two_sheets_of_texts_need_a_choice(read):
    content = workbook(March=TABLE, April=TABLE[:2])
    with pytest.raises(SecondlookError, match=r"--sheet.*'March', 'April'"):
        read(content, "in.xlsx")
    assert read(content, "in.xlsx", sheet="april") == EXPECTED[:1]
    with pytest.raises(SecondlookError, match="no sheet 'May'"):
        read(content, "in.xlsx", sheet="May")


BROKEN = {
    "cut.jsonl": ('{"text": "a"}\n{"text": "b', "line 2: not JSON"),
    "number.jsonl": ('{"text": "a"}\nnull\n', "line 2: not an object"),
    "nested.jsonl": ('{"text": {"en": "a"}}', "--text-column.*'text.en'"),
    "list.jsonl": (
        '{"text": ["a b", "c"]}\n{"text": "b"}',
        "line 1: the text is a list or an object",
    ),
    "deep cell.jsonl": ('{"text": "a", "b": ' + "[" * 150 + "]" * 150 + "}", "nested too deeply"),
    "deep.jsonl": ('{"text": ' + "[" * 100_000, "nested too deeply"),
    "cut.json": ('[\n{"text": "a"},\n', "line 3: not JSON"),
    "cut.parquet": (FILES["in.parquet"][:-20], "not a whole Parquet file"),
    "cut.xlsx": (FILES["in.xlsx"][:-200], "not a readable .xlsx"),
    "bad-xml.xlsx": (rewritten(FILES["in.xlsx"], b"</sheetData>", b"<"), "not a readable .xlsx"),
    "huge.xlsx": (
        rewritten(FILES["in.xlsx"], b">NA<", b">" + b"x" * 21_000_000 + b"<"),
        "oversized",
    ),
    "empty.xlsx": (workbook(Data=[]), "no rows"),
    "web-page.xls": ("<table><tr><td>text", "not a table that can be read"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(read, name):
    content, message = BROKEN[name]
    with pytest.raises(SecondlookError, match=message):
        read(content, name)


def test_the_records_of_a_json_object_are_found_or_asked_for(read):
    users = [{"name": "ann"}]
    assert read(json.dumps({"users": users, "data": {"items": ENTRIES}}), "in.json") == EXPECTED
    with pytest.raises(SecondlookError, match=r"--records.*'old', 'new'"):
        read(json.dumps({"old": ENTRIES, "new": ENTRIES[:1]}, indent=1), "in.json")
    assert read(None, "in.json", records="new") == EXPECTED[:1]
    with pytest.raises(SecondlookError, match=r"no list 'newer'.*'old', 'new'"):
        read(None, "in.json", records="newer")


def test_an_objects_one_list_may_be_of_plain_texts(read):
    found = read(json.dumps({"video": "v1", "comments": ["first", "second"]}), "in.json")
    assert [document.text for document in found] == ["first", "second"]


def test_a_post_with_its_replies_may_be_one_record_or_several(read):
    with pytest.raises(SecondlookError, match="--records ''"):
        read(json.dumps({"id": "p", "text": "a post", "replies": ENTRIES}), "in.json")
    assert read(None, "in.json", records="") == [("p", "a post", None)]
    assert read(None, "in.json", records="replies") == EXPECTED


def test_each_line_may_be_a_page_of_records(read):
    pages = "\n".join(json.dumps({"data": [entry]}) for entry in ENTRIES)
    assert read(pages, "in.jsonl", records="data") == EXPECTED


def test_a_gzipped_table_is_read_by_its_inner_name(read):
    content = 'id;text;label\n007;NA;\n8;"two\nlines";spam\n'.encode("utf-16")
    assert read(gzip.compress(content), "in.csv.gz") == EXPECTED
