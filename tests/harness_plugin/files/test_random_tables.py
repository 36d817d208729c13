"""However a table is saved, every cell is read back, or the reader stops and asks."""

import csv
import io
import random

import openpyxl
import pandas as pd
import pytest

from harness_plugin.core.errors import SecondlookError

TABLES = 150
WORDS = ["thanks", "that", "fixed", "it", "café", "très", "you", "fool", "007", "NA", "null", "1,5"]
SIGNS = ['"', ",", ";", "|", "\t", "\n", " ", "'", "#", "@ann", "-", "sep=;", "\\"]
LOOKALIKES = ["text", "comment", "Total", "label", "id", "message", "Reviews", "=1+1", "# note"]
TITLES = [["Comments"], ["Reviews", "March 2026"], ["Exported", "today"], ["# from the forum"]]


def cell(draw):
    if draw.random() < 0.15:
        return draw.choice(LOOKALIKES)
    words = draw.choices(WORDS, k=draw.randint(1, 7))
    before = draw.choice(SIGNS) if draw.random() < 0.2 else ""
    return before + "".join(x + (draw.choice(SIGNS) if draw.random() < 0.3 else " ") for x in words)


def random_table(draw):
    """The names of the columns, that of the text, and the rows as dictionaries."""
    spell = draw.choice([str, str.upper, str.title])
    text = spell(draw.choice(["text", "comment", "body", "reviews", "comment_text"]))
    others = draw.sample(["id", "parent", "author", "kind", "likes"], draw.randint(0, 5))
    names = [text, *map(spell, others)]
    draw.shuffle(names)
    plain = {"id": lambda n: f"{n:03}", "likes": str, "kind": lambda n: "comment"}
    rows = [
        {x: plain[x.lower()](n) if x.lower() in plain else cell(draw) for x in names}
        for n in range(draw.randint(1, 8))
    ]
    return names, text, rows


def laid_out(draw, names, rows):
    """The rows of a sheet, with titles and empty rows, and the header's number among them."""
    above = draw.sample(TITLES, draw.choice([0, 0, 1, 2]))
    above += [[]] if above and (draw.random() < 0.7 or len(names) <= 2) else []
    body = [x for row in rows for x in [[]] * (draw.random() < 0.1) + [list(row.values())]]
    return [*above, names, *body], len(above) + 1


def with_csv(draw, names, rows):
    sheet, header = laid_out(draw, names, rows)
    separator, buffer = draw.choice(",;\t|"), io.StringIO()
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = draw.choice(["\n", "\r\n"])
    csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(sheet)
    encoding = draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    options = {"header_row": header, "separator": separator, "quoting": True, "encoding": encoding}
    return buffer.getvalue().encode(encoding), "in.csv", options


def with_pandas(draw, names, rows):
    frame, kind = pd.DataFrame(rows), draw.choice(["csv", "tsv", "jsonl", "json", "parquet"])
    if kind == "parquet":
        return frame.to_parquet(), "in.parquet", {}
    if kind.startswith("json"):
        return frame.to_json(orient="records", lines=kind == "jsonl"), f"in.{kind}", {}
    separator = "," if kind == "csv" else "\t"
    options = {"header_row": 1, "separator": separator, "quoting": True}
    return frame.to_csv(sep=separator, index=draw.random() < 0.5), f"in.{kind}", options


def with_openpyxl(draw, names, rows):
    (sheet, header), margin = laid_out(draw, names, rows), draw.choice([0, 0, 1])
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for number, row in enumerate(sheet, 1):
        for column, value in enumerate(row, 1 + margin):
            book.active.cell(number, column, value).data_type = "s"
    book.save(buffer)
    return buffer.getvalue(), "in.xlsx", {"header_row": header}


def given_back(document, names):
    table = document.table
    cells = (document.fields or {}) | {table["text_column"]: table.get("text_cell", document.text)}
    if "id_column" in table:
        cells[table["id_column"]] = table.get("id_cell", document.id)
    return {name: cells[name] for name in table["columns"] if name in names}


@pytest.mark.parametrize("save", [with_csv, with_pandas, with_openpyxl])
def test_every_cell_comes_back_or_an_option_is_asked_for(read, save):
    asked, tables = 0, TABLES // 2 if save is with_openpyxl else TABLES
    for seed in range(tables):
        draw = random.Random(seed)
        names, text, rows = random_table(draw)
        content, name, options = save(draw, names, rows)
        try:
            found = read(content, name)
            if options.get("encoding") == "cp1252" and "read as windows-1252" not in found.notes:
                assert content.isascii() or "--encoding" in found.notes, seed
                found = read(content, name, encoding="cp1252")
        except SecondlookError as error:
            assert " --" in error.message, (seed, error.message)
            asked += 1
            found = read(content, name, text_column=text, **options)
        back = [list(given_back(document, names).items()) for document in found.documents]
        assert back == [list(row.items()) for row in rows], (seed, content)
        assert {document.table["text_column"] for document in found.documents} == {text}, seed
    assert asked < tables / 4  # A reader that always asks would be safe, and of no use.
