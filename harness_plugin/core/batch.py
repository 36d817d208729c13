"""Scored documents as arrays: one row per document, one column per label."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, wraps
from itertools import compress
from math import exp
from threading import RLock
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.label_questions import about
from harness_plugin.core.records import Evidence, ScoredDocument, Stated

Table = TypeVar("Table")

_NO_EVIDENCE = Evidence()
# A classifier that says 0 has rounded, and its labels may show that it was wrong.
_LEAST_PROBABILITY = 1e-6


def by_document(compute: Callable[["Batch"], Table]) -> Callable[["Batch"], Table]:
    """For an array with one row per document, which is then computed once: a fold or any other
    part of a batch takes its rows from the whole. So `compute` must accept any evidence, and
    nobody may write to its result."""

    @wraps(compute)
    def cached(batch: "Batch") -> Table:
        with batch._lock:
            if compute not in batch._tables:
                whole: Any = batch._whole and cached(batch._whole)
                batch._tables[compute] = compute(batch) if whole is None else whole[batch._rows]
            return batch._tables[compute]

    return cached


class Batch:
    """Where the documents share their labels, column j is `classes[j]`. Where labels differ by
    question, `classes` is None and column j is a question's j-th label. Either way a row may
    lack some columns."""

    def __init__(self, documents: Sequence[ScoredDocument], classes: Sequence[str] | None) -> None:
        self.documents = documents
        self.classes = classes
        self.evidence = [evidence_of(p) or _NO_EVIDENCE for p in documents]
        self.width = len(classes) if classes else max(len(p.labels) for p in documents)
        self.same_texts: Batch | None = None
        """A batch of the same texts, which may have worked on them already."""
        self._whole: Batch | None = None
        self._rows: Ints | None = None
        self._tables: dict[object, Any] = {}
        self._lock = RLock()

    def __len__(self) -> int:
        return len(self.documents)

    def where(self, keep: Bools) -> "Batch":
        if keep.all():
            return self
        part = Batch(list(compress(self.documents, keep)), self.classes)
        part.width, part._whole, part._rows = self.width, self, np.flatnonzero(keep)
        return part

    def about(self, column: int, rest: int) -> "Batch":
        """Each document as a choice between two of its labels, where those do not compete."""
        with self._lock:
            if (column, rest) not in self._tables:
                names = self.label_at(0, rest), self.label_at(0, column)
                pairs = zip(self.documents, self.evidence, strict=True)
                own = Batch([about(p, x, names[1], names[0]) for p, x in pairs], names)
                own.same_texts = self
                self._tables[column, rest] = own
            return self._tables[column, rest]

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

    @property
    @by_document
    def fields(self) -> NDArray[np.object_]:
        """`fields_of` each document."""
        distinct: dict[frozenset[str], frozenset[str]] = {}
        found = (frozenset(fields_of(evidence)) for evidence in self.evidence)
        return np.array([distinct.setdefault(fields, fields) for fields in found], object)

    @property
    @by_document
    def offered(self) -> Bools:
        return self.spread(1 for _ in self.documents) > 0

    @property
    @by_document
    def gold(self) -> Bools:
        return self.spread([x in (p.gold or ()) for x in p.labels] for p in self.documents) > 0

    def right(self, choice: Ints) -> Bools:
        return self.gold[np.arange(len(self)), choice]

    @property
    @by_document
    def log_probs(self) -> Floats:
        """The restricted softmax's logarithm; −inf where a label is not offered."""
        rows = (0 if x.loglikelihoods is None else x.loglikelihoods for x in self.evidence)
        scores = self.spread(rows, fill=-np.inf)
        scores -= scores.max(axis=1, keepdims=True)  # scipy's log_softmax is slow on a few rows.
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def rows_with(batch: Batch, enough: Callable[[Collection[str]], bool]) -> Bools:
    verdicts = {fields: enough(fields) for fields in set(batch.fields)}
    return np.array([verdicts[fields] for fields in batch.fields])


def evidence_of(document: ScoredDocument) -> Evidence | None:
    """What methods can read of a line. Another classifier's `probs` serve as log-likelihoods,
    and so do the odds of its `scores` beside the one label that has none."""
    if document.evidence is not None:
        return document.evidence
    probs, rest = np.array(document.probs or ()), None
    if not document.probs:
        if not (scores := given_scores(document)):
            return None
        probs = np.array([scores.get(label, 0) for label in document.labels], float)
        unscored = [index for index, label in enumerate(document.labels) if label not in scores]
        if document.harmless in document.labels and document.harmless not in scores:
            unscored = [document.labels.index(document.harmless)]
        if len(unscored) == 1:
            rest = unscored[0]
            probs /= np.maximum(1 - probs, _LEAST_PROBABILITY)
            probs[rest] = 1
    values = np.log(np.maximum(probs, _LEAST_PROBABILITY), dtype=np.float32)
    return _NO_EVIDENCE.model_copy(update={"loglikelihoods": values, "rest": rest})


def given_scores(document: ScoredDocument) -> dict[str, float] | None:
    """The `scores` that another classifier gave, in a line that has nothing else to read."""
    if document.evidence or document.probs or document.source:
        return None
    scores = document.given_scores or getattr(document, "scores", None)
    return scores if isinstance(scores, dict) and scores.keys() <= set(document.labels) else None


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
    if evidence.questions:
        fields |= set.intersection(*(fields_of(x) for x in evidence.questions if x))
    return fields


def first_answer(evidence: Evidence) -> Stated | None:
    """The model's own answer before any hint: the softmax's, or else the one that it stated."""
    if evidence.loglikelihoods is None and evidence.questions:
        stated = enumerate(x and x.stated for x in evidence.questions)
        yeses = [Stated(answer=i, confidence=x.confidence) for i, x in stated if x and x.answer]
        none = Stated(answer=evidence.rest or 0, confidence=1)
        return max(yeses, key=lambda x: x.confidence, default=none)
    if evidence.loglikelihoods is None:
        return evidence.stated
    scores = evidence.loglikelihoods.tolist()
    best = max(scores)
    return Stated(answer=scores.index(best), confidence=1 / sum(exp(x - best) for x in scores))
