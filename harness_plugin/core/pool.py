"""What is known, without gold labels, about the documents that are fitted together."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from harness_plugin.core.batch import evidence_of, fields_of
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import ScoredDocument, Source

# Sums are kept as integers, which add up the same in any order.
_UNIT = 2.0**62
_MANY_LABELS = 10_000
"""By then the labels are known to differ by question."""


@dataclass
class LabelLists:
    """Finds whether documents share their labels, though some may offer fewer than others."""

    _widest: tuple[str, ...] = ()
    union: set[str] = field(default_factory=set)
    _repeated: bool = False
    ragged: bool = False
    """Whether any two lists differ."""

    def add(self, labels: Iterable[str]) -> None:
        listed = tuple(labels)
        if listed == self._widest:
            return
        self.ragged = bool(self._widest)
        self._repeated |= len(set(listed)) < len(listed)
        self._widest = min(self._widest, listed, key=lambda x: (-len(x), x))
        if len(self.union) < _MANY_LABELS:
            self.union.update(listed)

    def extend(self, later: "LabelLists") -> None:
        self.add(later._widest)
        if len(self.union) < _MANY_LABELS:
            self.union |= later.union
        self._repeated |= later._repeated
        self.ragged |= later.ragged

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The shared labels, or None where they differ by question."""
        return None if self._repeated or len(self.union) > len(self._widest) else self._widest


@dataclass
class Pool:
    """One task, or those subtasks of a group that share their labels. It keeps sums only, so
    it does not grow with the number of documents."""

    name: str
    group: str | None
    route_by: str | None
    sources: dict[str, Source | None]
    """By task."""
    labels: LabelLists = field(default_factory=LabelLists)
    documents: int = 0
    present: Counter[str] = field(default_factory=Counter)
    """For each field of the evidence, the number of documents that have it."""
    missing: dict[str, str] = field(default_factory=dict)
    """The evidence's own reasons, by method."""
    rest: str | None = None
    """Where labels do not compete, the one that stands for none of the others."""
    _shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    _first_with: dict[str, str] = field(default_factory=dict)
    """For the source and each of `_shapes`, the id of the first document that had it."""
    _mass: Counter[str] = field(default_factory=Counter)
    _even_mass: Counter[str] = field(default_factory=Counter)

    @property
    def source(self) -> Source | None:
        """The model and settings. The prompt is that of any one task."""
        return next((source for source in self.sources.values() if source), None)

    def label_means(self) -> list[float]:
        """The mean softmax distribution, allowing for labels that only some documents offer."""
        means = [
            max(self._mass[x], 1) / max(self._even_mass[x], 1) for x in self.labels.classes or ()
        ]
        return [mean / sum(means) for mean in means]

    def add(self, document: ScoredDocument, weight: float = 1) -> None:
        if document.source:
            self._expect_source(document.task, document.source, document.id)
        self.documents += 1
        self.labels.add(document.labels)
        evidence = evidence_of(document)
        if evidence is None:
            return
        self._note_missing(evidence.missing or {})
        if evidence.failure:
            return
        self.present.update(fields_of(evidence))
        if evidence.rest is not None:
            self.rest = document.labels[evidence.rest]
        for part in filter(None, (evidence, *(evidence.questions or ()))):
            for name, array in (("features", part.features), ("hidden", part.hidden)):
                if array is not None:
                    self._expect_shape(name, array.shape, document.id)
        if self.labels.classes:
            self._add_mass(document, weight)

    def extend(self, later: "Pool") -> None:
        """Take in more documents of the same task, as if each had been added."""
        if later.source:
            self._expect_source(self.name, later.source, later._first_with["source"])
        for name, shape in later._shapes.items():
            self._expect_shape(name, shape, later._first_with[name])
        self.labels.extend(later.labels)
        self._note_missing(later.missing)
        self._add_sums(later)

    def absorb(self, other: "Pool") -> None:
        """Take in another subtask of the same group."""
        self.name = self.group or self.name
        self.sources |= other.sources
        self.labels.ragged |= other.labels.ragged
        self.missing = other.missing | self.missing
        self._add_sums(other)

    def without(self, weighted: Iterable[tuple[ScoredDocument, float]]) -> "Pool":
        """A copy whose mean label distribution has not seen these documents."""
        rest = replace(self, _mass=self._mass.copy(), _even_mass=self._even_mass.copy())
        for document, weight in weighted:
            rest._add_mass(document, -weight)
        return rest

    def narrowed(self, documents: Iterable[ScoredDocument]) -> "Pool":
        """For some of its documents, as they are asked about one label."""
        own = Pool(self.name, self.group, self.route_by, self.sources, present=self.present)
        for document in documents:
            own.labels.add(document.labels)
            own._add_mass(document, 1)
        return own

    @property
    def has_own_scores(self) -> bool:
        """Whether every document has the same labels, and those do not compete."""
        return self.rest is not None and not self.labels.ragged

    def _expect_source(self, task: str, source: Source, id_: str) -> None:
        _check_same(self.sources[task], source, task, id_)
        self.sources[task] = self.sources[task] or source
        self._first_with.setdefault("source", id_)

    def _expect_shape(self, name: str, shape: tuple[int, ...], id_: str) -> None:
        if self._shapes.setdefault(name, shape) != shape:
            raise SecondlookError(
                f"In {self.name}, evidence.{name} of {id_!r} has another shape than in the other "
                "predictions. Use predictions of one model only."
            )
        self._first_with.setdefault(name, id_)

    def _note_missing(self, reasons: Mapping[str, str]) -> None:
        for method, reason in reasons.items():
            self.missing[method] = min(reason, self.missing.get(method, reason))

    def _add_sums(self, other: "Pool") -> None:
        self.documents += other.documents
        self.rest = self.rest or other.rest
        self.present += other.present
        if self.labels.classes:
            self._mass += other._mass
            self._even_mass += other._even_mass

    def _add_mass(self, document: ScoredDocument, weight: float) -> None:
        evidence = evidence_of(document)
        if not evidence or evidence.failure or evidence.loglikelihoods is None:
            return
        scores = evidence.loglikelihoods.astype(np.float64)
        probs = np.exp(scores - scores.max())  # On one row, scipy's softmax is mostly overhead.
        probs /= probs.sum()
        even = int(weight * _UNIT / len(probs))
        for label, mass in zip(document.labels, (probs * weight * _UNIT).tolist(), strict=True):
            self._mass[label] += int(mass)
            self._even_mass[label] += even


def check_source(known: Source | None, document: ScoredDocument) -> None:
    _check_same(known, document.source, document.task, document.id)


def _check_same(known: Source | None, source: Source | None, task: str, id_: str) -> None:
    if known and source and (change := difference(known, source)):
        raise SecondlookError(
            f"The predictions of {task} were not all made alike: some have {change} "
            f"(see id {id_!r}). Use those of one model, prompt and settings at a time."
        )


def difference(first: Source, second: Source) -> str | None:
    """How two sources differ, as a clause, or None if they do not."""
    if first.model != second.model:
        return f"the model {first.model!r}, not {second.model!r}"
    for name in (
        sorted(first.settings | second.settings) if first.settings != second.settings else ()
    ):
        one, other = (x.settings.get(name, "unset") for x in (first, second))
        if one != other:
            return f"{name}={one}, not {name}={other}"
    if first.prompt != second.prompt:
        return (
            "another prompt (the instruction, template, label descriptions, few-shot examples "
            "or chat template differ)"
        )
    return None


def survey(weighted: Iterable[tuple[ScoredDocument, float]]) -> list[Pool]:
    """Sort documents into pools, in one pass. A weight is how many documents one stands for."""
    return pooled(by_task(weighted))


def by_task(weighted: Iterable[tuple[ScoredDocument, float]]) -> dict[str, Pool]:
    tasks: dict[str, Pool] = {}
    for document, weight in weighted:
        task = document.task
        if task not in tasks:
            tasks[task] = Pool(task, document.group, document.route_by, {task: None})
        tasks[task].add(document, weight)
    return tasks


def pooled(tasks: Mapping[str, Pool]) -> list[Pool]:
    """Join the subtasks of a group that share their labels, each into the first of them."""
    pools: dict[object, Pool] = {}
    for task, pool in sorted(tasks.items()):
        made_by = pool.source and (pool.source.model, *sorted(pool.source.settings.items()))
        key = (pool.group, pool.labels.classes, made_by) if pool.group else task
        if key in pools:
            pools[key].absorb(pool)
        else:
            pools[key] = pool
    return list(pools.values())
