"""Which reader a file needs. Its content decides before its name does."""

from contextlib import ExitStack
from pathlib import Path

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.delimited import looks_delimited, read_delimited
from harness_plugin.files.json_lines import looks_like_json, read_json_lines
from harness_plugin.files.rows import Columns, Layout, Row, Table
from harness_plugin.files.text_file import TextFile, first_bytes

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xls", ".parquet")


def open_table(path: Path, layout: Layout, stack: ExitStack) -> Table:
    """Open a file of any supported format, until `stack` closes."""
    start = first_bytes(path)
    if start.startswith(b"PK\x03\x04"):
        from harness_plugin.files.workbook import read_workbook

        return read_workbook(path, layout, stack)
    if layout.sheet is not None:
        raise SecondlookError(f"{path} is not an .xlsx workbook, so leave out --sheet.")
    if start.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet":
        from harness_plugin.files.parquet import read_parquet

        return read_parquet(path, layout)
    file = TextFile.open(path, layout.encoding)
    table = _read_text(file, layout)
    if file.note:
        table.notes.insert(0, f"{file.note} If that is wrong, name its --encoding.")
    return table


def _read_text(file: TextFile, layout: Layout) -> Table:
    suffix = Path(file.path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".jsonl", ".ndjson", ".json") or layout.records or looks_like_json(file):
        return read_json_lines(file, layout)
    if suffix == ".xml" or next(file.unfenced_lines()).startswith("<?xml "):
        raise SecondlookError(
            f"{file.path} is XML, and XML is not supported. Export it as CSV or JSON, or convert "
            "it to one of them."
        )
    named = layout.text_column or layout.id_column or layout.gold_column or layout.separator
    if suffix in (".csv", ".tsv", ".tab") or named or looks_delimited(file, layout):
        return read_delimited(file, layout)
    if suffix in (".xls", ".xlsx", ".html", ".htm"):
        raise SecondlookError(
            f"{file.path} is not a table that can be read. Open it in a spreadsheet, and save it "
            "as .xlsx or CSV."
        )
    lines = enumerate(file.lines(), 1)
    rows = (Row(number, [line.rstrip("\r\n")]) for number, line in lines if line.strip())
    return Table(Columns([""], 0), rows, "line")
