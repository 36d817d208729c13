"""Any method, for labels that do not compete: it runs once for each label, as a choice between
that label and the harmless one. So each label has its own calibration.

A label's score is the method's confidence where it says yes, and the rest where it says no. The
answer is the label with the highest score among those that got a yes, or else the harmless one.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, SerializeAsAny, model_validator
from scipy.special import softmax

from harness_plugin.core.arrays import Floats, Ints
from harness_plugin.core.batch import Batch, rows_with
from harness_plugin.core.label_questions import YES
from harness_plugin.core.pool import Pool
from harness_plugin.methods import Answers, LeftOut, Method, Training
from harness_plugin.methods._fused.joint import Joint
from harness_plugin.methods._solvers import logistic
from harness_plugin.methods.softmax import Softmax
from harness_plugin.methods.verbalized import Verbalized


class PerLabel(Method):
    needs = ()

    rest: NonNegativeInt
    """The column of the harmless label."""
    each: list[SerializeAsAny[Method] | None]
    """By column. Where a label had too little to fit on, None keeps the model's own answer."""
    joint: Joint = Joint()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.rest >= len(self.each) or not any(self.each):
            raise ValueError("it lacks some of its labels")
        if any(len(values) != 2 for x in self.each if x for values in x.per_label()):
            raise ValueError("a label's own fit must have two answers")
        return self

    @classmethod
    def ready(cls, method: Method, pool: Pool) -> Self:
        """For a method that needs no gold labels."""
        rest, columns = _rest(pool), range(len(pool.labels.classes or ()))
        return cls(rest=rest, each=[None if x == rest else method for x in columns])

    @classmethod
    def fit_each(cls, kind: type[Method], training: Training) -> Self:
        each: list[Method | None] = [None] * training.batch.width
        rest, held_out = _rest(training.pool), {}
        for column, own in training.cached(_by_label).items():
            with suppress(LeftOut):
                each[column], held_out[column] = _fit(kind, own)
        if not any(each):
            raise LeftOut("no label has enough right and wrong answers for it")
        fitted = cls(rest=rest, each=each)
        known = {column: answers for column, answers in held_out.items() if answers}
        if len(known) < max(2, len(each) - 1):
            return fitted
        return fitted.model_copy(update={"joint": Joint.fit(training, *fitted._combined(known))})

    def reads(self, fields: Collection[str]) -> bool:
        return all(method.reads(fields) for method in self.each if method)

    def evidence(self) -> frozenset[str]:
        return frozenset[str]().union(*(method.evidence() for method in self.each if method))

    def per_label(self) -> list[Sequence[object]]:
        return [self.each]

    def answer(self, batch: Batch) -> Answers:
        found = {}
        for column, method in enumerate(self.each):
            if column != self.rest:
                own = batch.about(column, self.rest)
                found[column] = (method or _own_answer(own)).answer(own)
        scores, choice = self._combined(found)
        return Answers(
            choice=choice,
            confidence=self.joint.confidence(scores, choice),
            probs=softmax(np.nan_to_num(logistic.logit(scores)), axis=1),
            scores=scores,
            fell_back=_any([x.fell_back for x in found.values()]),
            knows_language=_any([x.knows_language for x in found.values()]),
        )

    def _combined(self, found: dict[int, Answers]) -> tuple[Floats, Ints]:
        """The scores, and the label chosen."""
        scores = np.full((len(next(iter(found.values())).choice), len(self.each)), np.nan)
        merits = np.full(scores.shape, -1.0)
        for column, answers in found.items():
            yes = answers.choice == YES
            scores[:, column] = np.where(yes, answers.confidence, 1 - answers.confidence)
            merits[:, column] = np.where(yes, scores[:, column], -2)
        return scores.clip(0, 1), merits.argmax(axis=1)


def _rest(pool: Pool) -> int:
    return list(pool.labels.classes or ()).index(pool.rest or "")


def _by_label(training: Training) -> dict[int, Training]:
    rest = _rest(training.pool)
    columns = (column for column in range(training.batch.width) if column != rest)
    batches = {column: training.batch.about(column, rest) for column in columns}
    return {
        column: replace(training, batch=batch, pool=training.pool.narrowed(batch.documents))
        for column, batch in batches.items()
    }


def _fit(kind: type[Method], training: Training) -> tuple[Method, Answers | None]:
    if not rows_with(training.batch, kind.applies).all():
        raise LeftOut(kind.lacking)
    if kind.needs_mistakes and not training.has_both_outcomes:
        raise LeftOut("the model's answers are nearly all right, or nearly all wrong")
    return kind.fit(training), kind.held_out(training)


def _own_answer(batch: Batch) -> Method:
    return Softmax() if rows_with(batch, Softmax.applies).all() else Verbalized()


def _any(flags: list[np.ndarray | None]) -> np.ndarray | None:
    given = [x for x in flags if x is not None]
    return np.logical_or.reduce(given) if given else None
