"""Evidence for a task whose labels were merged or added to after the model had read its texts.

The queue cannot read evidence. It gives such a line today's `labels`, and `scored_labels`: today's
name for each of the labels that the model was given, in their order.
"""

import math
from typing import Any

import numpy as np
from pydantic import ValidationError

from harness_plugin.core.label_questions import UNASKED_SHARE
from harness_plugin.core.records import Evidence


def with_current_evidence(line: dict[str, Any]) -> dict[str, Any]:
    """The line with its evidence in the order of `labels`. Any other line comes back as it is."""
    scored, labels = line.get("scored_labels"), line.get("labels")
    if not (isinstance(scored, list) and isinstance(labels, list) and line.get("evidence")):
        return line
    try:
        places = [labels.index(label) for label in scored]
        evidence = _rearranged(Evidence.model_validate(line["evidence"]), places, len(labels))
    except (ValidationError, ValueError, IndexError):
        return line  # whoever validates the line names what is wrong with it
    return {name: x for name, x in line.items() if name != "scored_labels"} | {"evidence": evidence}


def _rearranged(evidence: Evidence, places: list[int], count: int) -> Evidence:
    """`places` has the new index of each scored label, and there are `count` new ones."""
    parts = [[old for old, new in enumerate(places) if new == index] for index in range(count)]
    fields = evidence.model_dump(exclude_none=True)
    if (rest := evidence.rest) is not None:
        # What is merged into the harmless label is no longer asked, and changes no other's odds.
        fields["rest"] = places[rest]
        parts[places[rest]] = [rest]
    if evidence.questions:
        asked = [evidence.questions[part[0]] if part else None for part in parts]
        fields["questions"] = asked if any(asked) else None
    if (scores := evidence.loglikelihoods) is not None:
        whole = np.logaddexp.reduce(scores) if rest is None else scores[rest]
        unasked = whole + math.log(UNASKED_SHARE)
        fields["loglikelihoods"] = [
            np.logaddexp.reduce(scores[part]) if part else unasked for part in parts
        ]
    if evidence.votes is not None:
        cosines = evidence.votes.cosines
        columns = [cosines[:, x].max(axis=1) if x else np.zeros(len(cosines)) for x in parts]
        fields["votes"]["cosines"] = np.stack(columns, axis=1)
    for hint in fields.get("distracted", ()):
        hint["hinted"], hint["answer"] = places[hint["hinted"]], places[hint["answer"]]
    if "stated" in fields:
        fields["stated"]["answer"] = places[fields["stated"]["answer"]]
    if "samples" in fields:
        fields["samples"] = [places[x] if x >= 0 else x for x in fields["samples"]]
    return Evidence.model_validate(fields)
