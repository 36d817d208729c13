"""Notes on columns that look like ids or gold labels, and were not taken for them."""

import re
import shlex
from collections.abc import Iterator, Sequence

from harness_plugin.files.columns import listing
from harness_plugin.files.gold import GoldReader
from harness_plugin.files.rows import Columns, Layout, Row, is_filled
from harness_plugin.files.spelling import quoted

_ID_NAME = re.compile(r"(?i:(^|[\W_])(c|g?u|uu)?id|^(post|tweet|message|review)id)$|[a-z]I[dD]$")
_LABEL_NAME = re.compile(
    r"label|gold|(?<![a-z])(class|category|target|verdict|rating|sentiment|y)$", re.IGNORECASE
)


def unused_column_notes(
    columns: Columns, sample: Sequence[Row], gold: GoldReader, layout: Layout
) -> Iterator[str]:
    cells = {
        name: [row.cell(at) for row in sample]
        for at, name in enumerate(columns.names)
        if name and at not in (columns.text, columns.id, columns.rater, *columns.gold)
    }
    ids = [name for name in cells if _ID_NAME.search(name)]
    if ids and columns.id is None and layout.id_column is None:
        yield (
            f"Ids were made from the texts. If each text has its own in {listing(ids)}, name that "
            "column with --id-column."
        )
    if columns.gold or layout.gold_column is not None or "confidence" in cells:
        return
    cells = {name: column for name, column in cells.items() if any(map(is_filled, column))}
    flags = [name for name, column in cells.items() if gold.holds_flags(name, column)]
    if len(flags) > 1:
        option = f"--gold-column {shlex.quote(','.join(flags))}"
        yield f"{listing(flags)} look like a column for each label. To use them, add {option}."
    for name, column in cells.items():
        option = f"--gold-column {shlex.quote(name)}"
        if gold.holds_labels(column):
            yield f"{quoted(name)} looks like gold labels. To use them, add {option}."
        elif ends := gold.share_of(name, column):
            option += " --gold-map " + shlex.quote("0={},1={}".format(*ends))
            yield f"If {quoted(name)} is the share of raters who said so, add {option}."
        elif flags == [name] or _LABEL_NAME.search(name):
            yield f"If {quoted(name)} holds gold labels, add {option} and a --gold-map."
