"""Each label's score as a detector of that label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch
from harness_plugin.core.pool import LabelLists
from harness_plugin.core.records import Prediction
from harness_plugin.metrics import formulas
from harness_plugin.metrics.all_figures import answers_of, chosen_labels, label_scores


class LabelFigures(NamedTuple):
    texts: int
    """How many have the label as a gold label."""
    auc: float | None
    f1: float | None
    ece: float


def label_figures(
    predictions: Sequence[Prediction], method: str, weights: Sequence[float] | None = None
) -> dict[str, LabelFigures]:
    """By label, over the labelled predictions that `method` gave scores or probabilities for.
    Empty where there are none, or labels differ by question. An undefined figure is None."""
    lists, kept = LabelLists(), []
    for row, prediction in enumerate(predictions):
        answer = answers_of(prediction).get(method)
        if prediction.gold and answer and (answer.scores or answer.probs):
            lists.add(prediction.labels)
            kept.append((prediction, answer, 1 if weights is None else weights[row]))
    if not kept or not lists.classes:
        return {}
    documents, answers, given = zip(*kept, strict=True)
    batch, weight = Batch(documents, lists.classes), np.array(given, float)
    scores, chosen = label_scores(batch, answers), chosen_labels(batch, answers)
    found = {}
    for column, label in enumerate(lists.classes):
        if answers[0].scores is None or label in answers[0].scores:
            score, gold = scores[:, column], batch.gold[:, column]
            auc = formulas.auroc(score, gold, weight)
            f1 = formulas.macro_f1(chosen[:, [column]], gold[:, None], weight)
            ece = float(formulas.ece(score, gold, weight))
            found[label] = LabelFigures(int(gold.sum()), _defined(auc), _defined(f1), ece)
    return found


def _defined(figure: Floats) -> float | None:
    return None if np.isnan(figure) else float(figure)
