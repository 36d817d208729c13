"""Evidence of labels that do not compete: joined for a text, and taken apart for each label.

A text's log-likelihoods are then each label's own log-odds, with 0 for `Evidence.rest`. Each
label is a task of its own with two answers, "no" and "yes", on which any method can run.
"""

from collections.abc import Sequence

import numpy as np

from harness_plugin.core.records import Evidence, ScoredDocument, Stated

NO, YES = 0, 1
UNASKED_SHARE = 1e-3
"""The probability of a label that the model was never asked about. It is too low to win unaided,
and the same for every text, so a fit learns the label from the text and the hidden state."""


def joined(questions: Sequence[Evidence | None]) -> Evidence:
    """From the answer to each label's question. The harmless label has None."""
    asked = [x for x in questions if x]
    if failure := next((x.failure for x in asked if x.failure), None):
        return Evidence(failure=failure)
    odds = [np.zeros(2) if x is None else x.loglikelihoods for x in questions]
    known = [x[YES] - x[NO] for x in odds if x is not None]
    return Evidence(
        loglikelihoods=np.array(known) if len(known) == len(odds) else None,
        rest=[x is None for x in questions].index(True),
        questions=[x and x.model_copy(update={"missing": None}) for x in questions],
        shortened=any(x.shortened for x in asked) or None,
        unreadable=next((x.unreadable for x in asked if x.unreadable), None),
        floored=sum(x.floored or 0 for x in asked) or None,
        missing={name: why for x in asked for name, why in (x.missing or {}).items()} or None,
    )


def about(document: ScoredDocument, evidence: Evidence, label: str, rest: str) -> ScoredDocument:
    """The document as a choice between `rest` and `label` alone."""
    no, yes = document.labels.index(rest), document.labels.index(label)
    own = evidence
    if evidence.questions:
        own = evidence.questions[yes] or _unasked(next(x for x in evidence.questions if x))
    odds = None if evidence.loglikelihoods is None else evidence.loglikelihoods[[no, yes]]
    own = own.model_copy(
        update={"loglikelihoods": odds, "rest": None, "written_in": evidence.written_in}
    )
    gold = document.gold and [label if label in document.gold else rest]
    fields = {"labels": [rest, label], "gold": gold, "evidence": own, "multi_label": None}
    return document.model_copy(update=fields)


def _unasked(other: Evidence) -> Evidence:
    """For a label that was added later. It borrows another question's reading of the text."""
    return Evidence(
        hidden=other.hidden,
        stated=other.stated and Stated(answer=NO, confidence=1 - UNASKED_SHARE),
        samples=other.samples and [NO],
    )
