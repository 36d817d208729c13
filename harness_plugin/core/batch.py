"""Scored documents as arrays: one row per document, one column per label."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from itertools import compress
from math import exp

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.records import Evidence, ScoredDocument, Stated

_NO_EVIDENCE = Evidence()


class Batch:
    """Where the documents share their labels, column j is `classes[j]`. Where labels differ by
    question, `classes` is None and column j is a question's j-th label. Either way a row may
    lack some columns."""

    def __init__(self, documents: Sequence[ScoredDocument], classes: Sequence[str] | None) -> None:
        self.documents = documents
        self.classes = classes
        self.evidence = [p.evidence or _NO_EVIDENCE for p in documents]
        self.width = len(classes) if classes else max(len(p.labels) for p in documents)

    def __len__(self) -> int:
        return len(self.documents)

    def where(self, keep: Bools) -> "Batch":
        if keep.all():
            return self
        return Batch(list(compress(self.documents, keep)), self.classes)

    @cached_property
    def columns(self) -> list[Ints]:
        """For each document, the column of each of its labels."""
        if self.classes is None:
            return [np.arange(len(p.labels)) for p in self.documents]
        column = {label: index for index, label in enumerate(self.classes)}
        distinct = {tuple(p.labels) for p in self.documents}
        known = {labels: np.array([column[label] for label in labels]) for labels in distinct}
        return [known[tuple(p.labels)] for p in self.documents]

    def spread(self, rows: Iterable[ArrayLike], fill: float = 0) -> Floats:
        """(documents, width) from each document's values in the order of its own labels."""
        table = np.full((len(self), self.width), fill, dtype=np.float64)
        for line, columns, values in zip(table, self.columns, rows, strict=True):
            line[columns] = values
        return table

    def column_of(self, indices: Iterable[int]) -> Ints:
        """The column of one label index per document."""
        return np.array([columns[i] for columns, i in zip(self.columns, indices, strict=True)])

    def label_at(self, row: int, column: int) -> str:
        return (self.classes or self.documents[row].labels)[column]

    def stack(self, field: str) -> Floats:
        """One array of the evidence, for all documents."""
        return np.array([getattr(evidence, field) for evidence in self.evidence], np.float32)

    @cached_property
    def fields(self) -> list[frozenset[str]]:
        """`fields_of` each document."""
        distinct: dict[frozenset[str], frozenset[str]] = {}
        found = (frozenset(fields_of(evidence)) for evidence in self.evidence)
        return [distinct.setdefault(fields, fields) for fields in found]

    @cached_property
    def offered(self) -> Bools:
        return self.spread(1 for _ in self.documents) > 0

    @cached_property
    def gold(self) -> Bools:
        rows = ([label in (p.gold or ()) for label in p.labels] for p in self.documents)
        return self.spread(rows) > 0

    def right(self, choice: Ints) -> Bools:
        return self.gold[np.arange(len(self)), choice]

    @cached_property
    def log_probs(self) -> Floats:
        """The restricted softmax's logarithm; −inf where a label is not offered."""
        rows = (np.asarray(evidence.loglikelihoods) for evidence in self.evidence)
        return log_softmax(self.spread(rows, fill=-np.inf), axis=1)


def rows_with(batch: Batch, enough: Callable[[Collection[str]], bool]) -> Bools:
    return np.array([enough(fields) for fields in batch.fields])


def fields_of(evidence: Evidence) -> set[str]:
    """The fields that a method can read. A failed document has none."""
    if evidence.failure:
        return set()
    fields = {
        name
        for name, value in vars(evidence).items()
        if (value.size if isinstance(value, np.ndarray) else value)
    }
    if evidence.samples and max(evidence.samples) < 0:
        fields.remove("samples")
    return fields


def first_answer(evidence: Evidence) -> Stated | None:
    """The model's own answer before any hint: the softmax's, or else the one that it stated."""
    if evidence.loglikelihoods is None:
        return evidence.stated
    scores = evidence.loglikelihoods.tolist()
    best = max(scores)
    return Stated(answer=scores.index(best), confidence=1 / sum(exp(x - best) for x in scores))
