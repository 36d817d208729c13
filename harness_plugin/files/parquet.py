"""Parquet files, a few hundred rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.columns import HEAD, Columns, Layout, Row, Table, choose_columns


def read_parquet(path: Path, layout: Layout) -> Table:
    with _opened(path) as file:
        schema = file.schema_arrow
    texts = [field.name for field in schema if "string" in str(field.type)]
    sample = [
        Row(row.number, [dict(zip(texts, row.cells, strict=True)).get(x) for x in schema.names])
        for row in islice(_rows(path, texts), HEAD)
    ]
    chosen = choose_columns(schema.names, sample, layout, str(path))
    # Only these columns are read: the others may be embeddings or images.
    wanted = [index for index in chosen[1:] if index is not None]
    names = [schema.names[index] for index in wanted]
    id_, gold = (None if index is None else wanted.index(index) for index in chosen[2:])
    return Table(Columns(names, 0, id_, gold), _rows(path, names))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError) as error:
        raise SecondlookError(
            f"{path} is not a whole Parquet file ({str(error).strip()}). Export it again."
        ) from None


def _rows(path: Path, names: list[str]) -> Iterator[Row]:
    with _opened(path) as file:
        batches = file.iter_batches(batch_size=256, columns=list(dict.fromkeys(names)))
        entries = (entry for batch in batches for entry in batch.to_pylist())
        for number, entry in enumerate(entries, 1):
            yield Row(number, [entry[name] for name in names])
