"""Served evidence as the log-likelihoods from which lm-eval computes a task's own figures."""

import numpy as np

from harness_plugin.core.records import Evidence

_NEVER = -100.0


def responses(evidence: Evidence, labels: int, *, lettered: bool) -> list[tuple[float, bool]]:
    """Where a score is not the likelihood of the label's own words, the chosen label gets 0.
    `acc_norm` divides by a label's length, and would otherwise just favour long ones.

    lm-eval has no way to say "no answer", so there all labels tie.
    """
    scores = np.full(labels, _NEVER)
    if evidence.loglikelihoods is not None:
        scores = evidence.loglikelihoods - (evidence.loglikelihoods.max() if lettered else 0)
    elif evidence.stated:
        scores[evidence.stated.answer] = 0
    elif named := [label for label in evidence.samples or () if label >= 0]:
        scores[max(named, key=named.count)] = 0
    chosen = None if evidence.failure else scores.argmax()
    return [(float(score), bool(label == chosen)) for label, score in enumerate(scores)]
