"""A row's cells as the fields of a document: JSON values, each under a name of its own."""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, time
from typing import Any


class Number(str):
    """A JSON number as it was written, so that a long id is not rounded."""


def as_json(cell: Any) -> Any:
    """The cell as a JSON value. A date, or a number too large for JSON's readers, becomes text."""
    if type(cell) is str or cell is None or isinstance(cell, bool):
        return cell
    if isinstance(cell, Number):
        if not math.isfinite(float(cell)):
            return str(cell)
        return int(cell) if cell.lstrip("-").isdecimal() else float(cell)
    if isinstance(cell, Mapping):
        return {str(key): as_json(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [as_json(value) for value in cell]
    if isinstance(cell, int):
        return cell
    if isinstance(cell, float):
        if math.isnan(cell):
            return None
        return float(cell) if math.isfinite(cell) else str(cell)
    if isinstance(cell, bytes):
        text = cell.decode(errors="replace")
        return text if text.encode() == cell else base64.b64encode(cell).decode()
    if type(cell).__name__ in ("NaTType", "NAType"):  # pandas' missing values
        return None
    if isinstance(cell, datetime) and cell.tzinfo is None and cell.time() == time():
        return str(cell.date())  # a spreadsheet keeps a date as its midnight
    if hasattr(cell, "tolist"):  # numpy's values
        return as_json(cell.tolist())
    return str(cell)


def dotted(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The cells of a nested object: {"name": "ann"} under `author` is the cell `author.name`."""
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from dotted(f"{name}.{key}", inner)
    else:
        yield name, value


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names, with one made for each column that has none or repeats an earlier one's."""
    distinct: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"column {number}"
        while name in distinct:
            name = f"{name} (column {number})"
        distinct[name] = None
    return list(distinct)
