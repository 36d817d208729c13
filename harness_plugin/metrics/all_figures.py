"""Every metric for every method of some predictions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.core.batch import Batch, first_answer
from harness_plugin.core.method_table import METHODS
from harness_plugin.core.parallel import in_parallel
from harness_plugin.core.pool import LabelLists
from harness_plugin.core.records import Answer, Prediction, ScoredDocument
from harness_plugin.metrics import formulas
from review_queue.contract.routes import answered_labels

RESAMPLES = 400
OWN_ANSWER = "given"
"""The method's name for lines that have only a label and a confidence."""

_AT_ONCE = 20
"""Resamples in one array. All of them at once would take too much memory."""
_DIFFER = "the labels differ by question"

Statistic = Callable[[Floats], Floats]
"""From (..., documents) weights to (...)."""
Entries = Iterator[tuple[str, Statistic | str]]
"""Metrics by name, each with its statistic or the reason that there is none."""


@dataclass
class Figures:
    values: dict[str, float] = field(default_factory=dict)
    """By "metric,method", and "metric_stderr,method"."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why a figure is undefined, by the same keys."""

    def add(self, key: str, figure: float | str) -> None:
        """A figure is a number, or the reason that there is none."""
        if isinstance(figure, str):
            self.left_out[key] = figure
        else:
            self.values[key] = figure


@dataclass(frozen=True)
class _Measure:
    metric: str
    method: str
    statistic: Statistic | str
    weights: Floats

    def figures(self, *, with_error: bool) -> dict[str, float | str]:
        key = f"{self.metric},{self.method}"
        if isinstance(self.statistic, str):
            return {key: self.statistic}
        if np.isnan(value := float(self.statistic(self.weights / self.weights.mean()))):
            return {key: "the gold labels do not vary"}
        if not with_error:
            return {key: value}
        error = standard_error(self.statistic, self.weights)
        return {key: value, f"{self.metric}_stderr,{self.method}": error}


def figures(
    predictions: Iterable[Prediction],
    *,
    extra: bool = False,
    weights: Sequence[float] | None = None,
    standard_errors: bool = True,
) -> Figures:
    """Pool the predictions and score each method, the same in any order of documents.

    `extra` adds equal-mass ECE, multi-class Brier score, log loss and class AUROC. `weights`
    says how many documents each prediction stands for.
    """
    listed = list(predictions)
    order = sorted(range(len(listed)), key=lambda i: (listed[i].task, listed[i].id, listed[i].text))
    listed = [listed[i] for i in order]
    weight = np.ones(len(listed)) if weights is None else np.array(weights, float)[order]
    labelled = np.array([bool(p.gold) for p in listed], dtype=bool)
    result = Figures()
    measures: list[_Measure] = []

    def add(method: str, entries: Entries, weight: Floats) -> None:
        measures.extend(_Measure(metric, method, x, weight) for metric, x in entries)

    lists = LabelLists()
    for prediction in listed:
        lists.add(prediction.labels)
    tasks = {p.task for p in listed}
    gold = Batch(listed, lists.classes).where(labelled) if labelled.any() else None
    for method in methods_of(listed):
        if lacking := tasks - {p.task for p in listed if method in answers_of(p)}:
            result.left_out[f"acc,{method}"] = f"{method} was left out of {min(lacking)}"
        elif gold is None:
            result.left_out[f"acc,{method}"] = "there are no gold labels"
        else:
            answers = [answers_of(p).get(method) for p in listed if p.gold]
            add(method, against_gold(gold, answers, extra=extra), weight[labelled])
        add(method, _without_gold(listed, method, partly=bool(lacking)), weight)
    add("calidist", _flip_rate(listed), weight)

    work = partial(_Measure.figures, with_error=standard_errors)
    for found in in_parallel(work, measures, documents=len(listed)):
        for key, figure in found.items():
            result.add(key, figure)
    return result


def methods_of(predictions: Iterable[Prediction]) -> list[str]:
    """The methods that answered any of them: ours in their usual order, and then any others."""
    found = {name for p in predictions for name in answers_of(p)}
    return [*(name for name in METHODS if name in found), *sorted(found - METHODS.keys())]


def answers_of(prediction: Prediction) -> dict[str, Answer]:
    """Each method's answer. A line from another classifier has just its own."""
    if prediction.methods or not prediction.label:
        return prediction.methods
    own = Answer(label=prediction.label, confidence=prediction.confidence, scores=prediction.scores)
    return {prediction.method or OWN_ANSWER: own}


def against_gold(batch: Batch, answers: list[Answer | None], *, extra: bool) -> Entries:
    """A document without an answer counts as wrong in `acc` and `macro_f1`. It has no confidence
    to judge, so the other metrics leave it out."""
    answered = np.array([answer is not None for answer in answers])
    chosen = chosen_labels(batch, answers)
    right = (chosen.sum(axis=1) > 0) & ((chosen & ~batch.gold).sum(axis=1) == 0)
    yield "acc", partial(formulas.mean, right)
    yield "macro_f1", partial(formulas.macro_f1, chosen, batch.gold) if batch.classes else _DIFFER
    if batch.classes and all(answer and len(answer.scores or ()) > 1 for answer in answers):
        several = formulas.best_for_f1(label_scores(batch, answers))
        yield "macro_f1_several", partial(formulas.macro_f1, several, batch.gold)

    if not answered.any():
        yield "ece", "no labelled document has an answer"
        return
    given = [answer for answer in answers if answer]
    for metric, statistic in _of_answers(
        batch.where(answered), given, right[answered], extra=extra
    ):
        yield metric, _over(answered, statistic)


def is_right(answer: Answer | Prediction, gold: Sequence[str] | None) -> bool:
    """Whether there is an answer, and every label of it is a gold label."""
    return bool(answer.label) and set(answered_labels(answer.label, answer.scores)) <= set(
        gold or ()
    )


def chosen_labels(batch: Batch, answers: Sequence[Answer | None]) -> Bools:
    """(documents, width): the labels that become final where the answer is accepted."""
    named = (answered_labels(x.label, x.scores) if x else [] for x in answers)
    pairs = zip(batch.documents, named, strict=True)
    return batch.spread([label in names for label in p.labels] for p, names in pairs) > 0


def label_scores(batch: Batch, answers: Sequence[Answer | None]) -> Floats:
    """(documents, width): each label's own score, or else its part of the distribution."""

    def row(labels: list[str], answer: Answer | None) -> list[float]:
        scores = dict(zip(labels, (answer and answer.probs) or (), strict=False))
        if answer and answer.scores:
            scores = dict.fromkeys(labels, 1 - max(answer.scores.values())) | answer.scores
        return [scores.get(label, 0) for label in labels]

    return batch.spread(map(row, (p.labels for p in batch.documents), answers))


def _of_answers(batch: Batch, answers: list[Answer], right: Bools, *, extra: bool) -> Entries:
    confidence = np.array([answer.confidence for answer in answers])
    yield "ece", partial(formulas.ece, confidence, right)
    yield "brier", partial(formulas.brier, confidence, right)
    if right.all() or not right.any():
        yield "auroc", f"every answer is {'right' if right.all() else 'wrong'}"
    else:
        yield "auroc", partial(formulas.auroc, confidence, right)
    yield "aurc", partial(formulas.aurc, confidence, right)
    pairs = list(zip(batch.documents, answers, strict=True))
    rated = np.array([p.gold_share is not None and len(p.labels) == 2 for p, _ in pairs])
    if rated.any():
        gaps = np.array([_second(p, answer) - (p.gold_share or 0) for p, answer in pairs])
        yield "soft_brier", _over(rated, partial(formulas.mean, gaps[rated] ** 2))
    if extra:
        yield "equal_mass_ece", partial(formulas.equal_mass_ece, confidence, right)
        yield from _of_distributions(batch, answers)


def _of_distributions(batch: Batch, answers: list[Answer]) -> Entries:
    if any(answer.probs is None for answer in answers):
        for metric in ("multiclass_brier", "log_loss", "class_auroc"):
            yield metric, "the method gives no distribution over the labels"
        return
    probs, gold = batch.spread(answer.probs or [] for answer in answers), batch.gold
    target = gold / np.maximum(gold.sum(axis=1, keepdims=True), 1)
    yield "multiclass_brier", partial(formulas.mean, ((probs - target) ** 2).sum(axis=1))
    yield "log_loss", partial(formulas.mean, -np.log((probs * gold).sum(axis=1).clip(1e-15, 1)))
    yield "class_auroc", partial(formulas.class_auroc, probs, gold) if batch.classes else _DIFFER


def _without_gold(predictions: list[Prediction], method: str, *, partly: bool) -> Entries:
    answers = [answers_of(p).get(method) for p in predictions]
    if None in answers and not partly:
        yield "unanswered_rate", partial(formulas.mean, np.array([x is None for x in answers]))
    if any(fell_back := [bool(answer and answer.fell_back) for answer in answers]):
        yield "fallback_rate", partial(formulas.mean, np.array(fell_back))


def _flip_rate(predictions: list[Prediction]) -> Entries:
    """The share of a document's hints that changed the answer, averaged over documents."""
    rates = np.full(len(predictions), np.nan)
    for row, prediction in enumerate(predictions):
        evidence = prediction.evidence
        if evidence and evidence.distracted and (first := first_answer(evidence)):
            flips = [x.answer != first.answer for x in evidence.distracted]
            rates[row] = sum(flips) / len(flips)
    if (hinted := np.isfinite(rates)).any():
        yield "flip_rate", _over(hinted, partial(formulas.mean, rates[hinted]))


def _second(document: ScoredDocument, answer: Answer) -> float:
    """The probability of the second of two labels."""
    if answer.probs:
        return answer.probs[-1]
    return answer.confidence if answer.label == document.labels[-1] else 1 - answer.confidence


def _over(rows: Bools, statistic: Statistic | str) -> Statistic | str:
    if isinstance(statistic, str) or rows.all():
        return statistic
    return lambda weights: statistic(weights[..., rows])


@lru_cache(maxsize=2)
def _resamples(size: int) -> Ints:
    """(batches, resamples, documents): how often each document is drawn."""
    random = np.random.default_rng(0)
    counts = np.empty((RESAMPLES // _AT_ONCE, _AT_ONCE, size), np.uint8)
    for batch in counts:
        batch[:] = [np.bincount(x, minlength=size) for x in random.integers(size, size=batch.shape)]
    return counts


def standard_error(statistic: Statistic, weights: Floats) -> float | str:
    """By the bootstrap. A resample multiplies each weight by how often its document is drawn."""
    weights = weights / weights.mean()
    resampled = np.concatenate([statistic(weights * counts) for counts in _resamples(len(weights))])
    resampled = resampled[np.isfinite(resampled)]
    if len(resampled) < RESAMPLES / 2 or np.ptp(resampled) < 1e-12:
        return "the documents are too few or too alike to estimate it"
    return float(resampled.std(ddof=1))
