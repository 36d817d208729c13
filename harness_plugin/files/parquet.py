"""Parquet files, a few hundred rows at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.columns import choose_columns, folded_cells, known_names, listing
from harness_plugin.files.rows import HEAD, Layout, Row, Table

_BULKY = re.compile(r"binary|list<\w+: (half)?(float|double)")
"""The types of images and embeddings."""


def read_parquet(path: Path, layout: Layout) -> Table:
    with _opened(path) as file:
        schema = file.schema_arrow
    asked = folded_cells([*(layout.keep_columns or ()), *(layout.show_columns or ())])
    bulky = [
        field.name
        for field in schema
        if _BULKY.search(str(field.type))
        and not (known_names([field.name], layout) or folded_cells([field.name]) & asked)
    ]
    wanted = [name for name in dict.fromkeys(schema.names) if name not in bulky]
    names = _flat(schema.empty_table().select(wanted)).column_names
    columns = choose_columns(names, list(islice(_rows(path, wanted), HEAD)), layout, str(path))
    note = f"Left out {listing(bulky)}, as bytes or embeddings; --keep-columns keeps a column."
    return Table(columns, _rows(path, wanted), notes=[note] if bulky else [])


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20) as file:
            if len(set(file.schema_arrow.names)) < len(file.schema_arrow.names):
                raise SecondlookError(f"{path} has two columns of the same name. Rename one.")
            yield file
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise SecondlookError(
            f"{path} is not a whole Parquet file ({str(error).strip()}). Export it again."
        ) from None


def _flat(table: pa.Table) -> pa.Table:
    """The table with a dotted column for each part of a struct."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _rows(path: Path, names: list[str]) -> Iterator[Row]:
    with _opened(path) as file:
        batches = file.iter_batches(batch_size=256, columns=names)
        tables = (_flat(pa.table(batch).select(names)) for batch in batches)
        rows = (
            row for x in tables for row in zip(*(y.to_pylist() for y in x.columns), strict=True)
        )
        for number, cells in enumerate(rows, 1):
            yield Row(number, cells)
