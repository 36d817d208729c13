"""A table of labels that people gave elsewhere, joined to the predictions that they are about."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.records import Prediction
from harness_plugin.files.documents import Document, Documents
from harness_plugin.files.formats import TABLE_SUFFIXES
from harness_plugin.files.label_set_file import checked_label_set
from harness_plugin.files.predictions_file import numbered_lines, read_predictions, rereadable
from harness_plugin.files.rows import Layout
from harness_plugin.files.spelling import tidy
from harness_plugin.files.text_file import first_bytes


@dataclass(frozen=True)
class LabelledLines:
    predictions: list[Prediction]
    """The lines that the table has labels for, with those labels as their gold."""
    notes: list[str]
    complete: bool
    """Whether every line got a label."""


def is_label_table(path: Path) -> bool:
    """Whether a file is a table. A damaged predictions file is none, and gets its own message."""
    if not path.is_file():
        return False
    try:
        _, line = next(numbered_lines(path), (0, ""))
    except SecondlookError:  # It is packed, or in one of the older encodings.
        return not first_bytes(path).startswith(b'{"format"')
    if path.suffix.lower() in TABLE_SUFFIXES and not line.startswith("{"):
        return True
    try:
        first = json.loads(line)
    except (ValueError, RecursionError):
        return bool(line) and (line == "{" or not line.startswith("{"))
    return not isinstance(first, dict) or not {"format", "confidence"} & first.keys()


def read_labels(path: Path, label_set: LabelSet | None, layout: Layout) -> Documents:
    """The rows of a table that must have a gold column. A row may have only an id, or no id."""
    documents = Documents.read(path, label_set, replace(layout, labels_only=True))
    if not any(document.gold for document in documents):
        documents.close()
        problem = f"{path} has no labels. Name their column with --gold-column."
        raise SecondlookError(" ".join([problem, *documents.notes]))
    return documents


def label_set_of(
    task: str, labels: Sequence[str], synonyms: Mapping[str, Sequence[str]] | None
) -> LabelSet:
    """As much of a task's label set as is needed to read its labels from a table."""
    entries = [{"name": name, "synonyms": (synonyms or {}).get(name, ())} for name in labels]
    return checked_label_set({"name": task, "labels": entries}, f"The task {task}")


def label_predictions(
    table: Path, predictions: Sequence[Path], layout: Layout | None = None
) -> LabelledLines:
    """Give each of the table's labels to one line: that with its id, or else with its text."""
    first = next(_lines(predictions), None)
    if first is None:
        raise SecondlookError(
            f"{table} is a table, and has no evidence. Name a predictions file beside it, or "
            "export to a .jsonl file instead."
        )
    label_set = label_set_of(first.task, first.labels, first.synonyms)
    with closing(read_labels(table, label_set, layout or Layout())) as documents:
        rows = [document for document in documents if document.gold]
        notes = documents.notes
    by_id = {row.id: row for row in rows if row.id}
    matched: dict[tuple[str, str], Document] = {}
    for line in _lines(predictions):
        if (line.task, line.labels) != (first.task, first.labels):
            raise SecondlookError(
                f"The labels in {table} could be for {first.task} or for {line.task}. Fit one "
                "task, with one list of labels, at a time."
            )
        # An id with another text is another document, as row numbers from two files are.
        if line.id in by_id and by_id[line.id].text in ("", tidy(line.text)):
            matched[line.id, line.text] = by_id.pop(line.id)
    by_text: defaultdict[str, deque[Document]] = defaultdict(deque)
    for row in rows:
        if row.text and (not row.id or row.id in by_id):
            by_text[row.text].append(row)
    labelled, seen = [], set()
    for line in _lines(predictions):
        key = (line.id, line.text)
        if key not in matched and key not in seen and by_text.get(tidy(line.text)):
            matched[key] = by_text[tidy(line.text)].popleft()
        if key in matched:
            labelled.append(line.model_copy(update={"gold": matched[key].gold}))
        seen.add(key)
    if not matched:
        raise SecondlookError(
            f"No row of {table} has the id or the text of a prediction. Check --id-column and "
            f"--text-column. {notes[0]}"
        )
    summary = f"{len(matched):,} of the {len(rows):,} labels in {table} belong to a prediction."
    return LabelledLines(labelled, [summary, *notes], complete=len(matched) == len(seen))


def _lines(paths: Sequence[Path]) -> Iterator[Prediction]:
    return chain.from_iterable(read_predictions(rereadable(path)) for path in paths)
