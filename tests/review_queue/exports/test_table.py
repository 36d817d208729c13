import csv
import json
import random
from pathlib import Path

import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from review_queue.exports import table, workbook
from tests.review_queue.support import accepted, line

COLUMNS = ["post", "id", "comment", "label", "votes", "reason", "score", "=extra"]
LAYOUT = {"columns": COLUMNS, "text_column": "comment", "id_column": "id"}
HEADER = ["post", "id", "comment", "original_label", "original_votes", "reason", "score", "=extra"]
CELLS = ["007", "=1+1", "@sam", "-5", "a\r\nb\nc\r", " spaced ", "#N/A", "1e5", "ü🙂", "TRUE", "'x"]
VALUES = [*CELLS, 0.1 + 0.2, -3, 0, True, False, None]


def add_rows(queue, rows):
    lines = []
    for n, row in enumerate(rows):
        fields = dict(zip(COLUMNS, row, strict=True))
        key, text = fields.pop("id"), fields.pop("comment")
        layout = LAYOUT | ({} if text == text.strip() else {"text_cell": text})
        document = {"text": text.strip(), "fields": fields, "table": layout}
        lines.append(accepted(key, **document) if n % 2 else line(key, reason="why", **document))
    queue.add(*lines)


@pytest.fixture
def rows(sqlite_queue):
    chance = random.Random(0)
    rows = [[chance.choice(VALUES) for _ in COLUMNS] for _ in range(44)]
    for n, row in enumerate(rows):
        row[1:3] = f"{99 - n:03}", CELLS[n % len(CELLS)]
    add_rows(sqlite_queue, rows)
    sqlite_queue.decide("mia", "099", "rude", "spam")
    return rows


def read_workbook(path):
    return [list(row) for row in openpyxl.load_workbook(path).active.iter_rows()]


def test_a_workbook_is_the_users_table_with_every_cell_exact(sqlite_queue, rows):
    said = sqlite_queue.run("export", "--all", "--out", "out.xlsx").output
    assert "Your column 'label' is called 'original_label'" in said
    cells = read_workbook("out.xlsx")
    assert not [cell for row in cells for cell in row if cell.data_type in "fe"]
    header, *found = ([cell.value for cell in row] for row in cells)
    ours = [name for name in table.COLUMNS if name != "id"]
    assert header == [*HEADER, *ours, "secondlook_reason"]
    assert repr([row[:8] for row in found]) == repr(rows)  # so that 0 is not False
    first = dict(zip(header, found[0], strict=True))
    assert (first["final"], first["label"], first["confidence"]) == ("rude|spam", "calm", 0.5)


def test_csv_has_the_same_table_and_runs_no_formula(sqlite_queue, rows):
    sqlite_queue.run("export", "--all", "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *found = csv.reader(file)
    assert header[:8] == [*HEADER[:-1], "'=extra"]
    written = {"=1+1": "'=1+1", "@sam": "'@sam", "True": "true", "False": "false", "None": ""}
    expected = [[written.get(str(cell), str(cell)) for cell in row] for row in rows]
    assert [row[:8] for row in found] == expected


def test_what_xml_or_a_cell_cannot_hold(sqlite_queue):
    odd = ["nul\0", "1", "_x0041_ \x1b", 10**20 + 1, ["a", 1], "x" * 32_767, "y" * 32_768, {"k": 1}]
    add_rows(sqlite_queue, [odd])
    result = sqlite_queue.run("export", "--all", "--out", "out.xlsx")
    assert "1 cell had to be cut short, first in row 2, column 'score'" in result.stderr
    found = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()[1]
    assert found[:8] == [*odd[:3], str(odd[3]), '["a", 1]', odd[5], odd[6][:-1], '{"k": 1}']
    assert [path.name for path in Path().iterdir() if "queue" not in path.name] == ["out.xlsx"]


def test_too_many_rows_for_a_workbook(sqlite_queue, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 2)
    sqlite_queue.add(line("a"), line("b"))
    result = sqlite_queue.run("export", "--all", "--out", "out.xlsx")
    assert (result.exit_code, "Write .csv or .jsonl" in result.output) == (1, True)


def test_fields_without_a_table_follow_the_released_columns(sqlite_queue):
    fields = {"text": "theirs", "original_text": "too", "lang": "cs"}
    sqlite_queue.add(line("a"), line("b", fields=fields, priority=3))
    sqlite_queue.run("export", "--all", "--out", "out.csv")
    header, _, second = csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert header == [*table.COLUMNS, "original_original_text", "original_text", "lang", "priority"]
    assert second[-4:] == ["theirs", "too", "cs", "3"]
    piped = sqlite_queue.run("export", "--all", "--out", "-").stdout.splitlines()
    assert json.loads(piped[1])["fields"] == fields


def test_an_export_of_verdicts_keeps_the_released_columns_first(sqlite_queue, rows):
    sqlite_queue.run("export", "--out", "out.csv")
    header = next(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert header[: len(table.COLUMNS) + 2] == [*table.COLUMNS, "post", "comment"]
