"""Writing exported records as JSON Lines or CSV."""

import csv
import json
import re
from collections.abc import Iterable
from typing import Any, TextIO

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
COLUMNS = (
    *("task", "id", "text", "gold", "final", "decided_by", "decided_at", "state", "label"),
    *("confidence", "audit", "review_probability", "votes"),
)


def write_jsonl(lines: Iterable[dict[str, Any]], file: TextIO) -> int:
    """Returns the count. `file` must write a lone surrogate as a backslash escape, as JSON does."""
    count = 0
    for count, fields in enumerate(lines, 1):  # noqa: B007
        text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        if not text.isascii():  # some readers break lines at these
            for separator in "\x85\u2028\u2029":
                text = text.replace(separator, f"\\u{ord(separator):04x}")
        file.write(text + "\n")
    return count


def write_csv(lines: Iterable[dict[str, Any]], file: TextIO) -> int:
    file.write("\ufeff")  # without it Excel guesses the encoding, wrongly
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    count = 0
    for count, fields in enumerate(lines, 1):  # noqa: B007
        fields = fields | {"votes": json.dumps(fields["votes"], ensure_ascii=False)}
        writer.writerow([_cell(fields.get(name)) for name in COLUMNS])
    return count


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = "|".join(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
