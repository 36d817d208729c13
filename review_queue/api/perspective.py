"""Perspective's protocol: `analyze` and `suggestscore`."""

import secrets
from collections.abc import Collection, Mapping
from typing import Any

from flask import Blueprint, request

from review_queue.api.categories import ANY_HARM, Categories
from review_queue.api.errors import Refusal
from review_queue.api.judging import judge_named
from review_queue.contract.routes import LIKELY
from review_queue.errors import quoted
from review_queue.live import suggestions
from review_queue.pages.context import database
from review_queue.pages.roles import allow

pages = Blueprint("perspective", __name__, url_prefix="/v1alpha1")

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


def error_body(status: int, message: str, code: str | None) -> dict[str, Any]:
    name = _STATUSES.get(status, "INVALID_ARGUMENT")
    kind = code or (name if status in _STATUSES else "INVALID_REQUEST")
    detail = {"@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"}
    error = {"code": status, "message": message, "status": name}
    return {"error": error | {"details": [detail | {"errorType": kind}]}}


@pages.post("/comments:analyze")
@allow("post")
def analyze() -> dict[str, Any]:
    from review_queue.api.protocol_bodies import Analysis

    asked = Analysis.read(request.get_data())
    judge, text = judge_named(asked.community_id), asked.comment.text
    if asked.do_not_store:
        judgement = judge.judge_unstored(text)
    else:
        key = f"comment-{secrets.token_hex(12)}"
        judgement = judge.judge({key: text}, asked.item_fields)[key]
    scores: dict[str, Any] = {}
    for name, options in asked.requested_attributes.items():
        value = judgement.score(_labels_for(name, judge.categories))
        if value >= (options.score_threshold or 0):
            score = {"value": value, "type": "PROBABILITY"}
            scores[name] = {"summaryScore": score}
            if asked.span_annotations:
                end = len(text.encode("utf-16-le", "surrogatepass")) // 2
                scores[name]["spanScores"] = [{"begin": 0, "end": end, "score": score}]
    return {"attributeScores": scores, "languages": asked.languages or ["und"]} | asked.echo


@pages.post("/comments:suggestscore")
@allow("post")
def suggest_score() -> dict[str, Any]:
    from review_queue.api.protocol_bodies import Suggestion

    given = Suggestion.read(request.get_data())
    judge = judge_named(given.community_id)
    values = {name: each.summary_score.value for name, each in given.attribute_scores.items()}
    if labels := _suggested_labels(values, judge.categories):
        with database().write() as session:
            suggestions.suggest(session, judge.task, given.comment.text, labels, given.item_fields)
    return given.echo


def _labels_for(attribute: str, categories: Categories) -> Collection[str]:
    """An attribute that no label counts for must not read as harmless, so it stands for all."""
    own = [] if attribute.upper() == ANY_HARM else categories.labels_for(attribute)
    return own or categories.of_label.keys()


def _suggested_labels(values: Mapping[str, float], categories: Categories) -> list[str]:
    """None are known where the scores only rule out some of the harmful labels."""
    present, absent = set[str](), set[str]()
    harmful = list(categories.of_label)
    for attribute, value in values.items():
        meant = categories.labels_for(attribute) or (harmful if len(harmful) == 1 else [])
        if not meant:
            # Even at 0, or the task would learn from approvals alone that all is harmless.
            raise Refusal(
                f"No label of this task stands for {quoted(attribute)}. Add it to the "
                "`categories` of one label in the label set, and run `secondlook setup` again.",
                "UNKNOWN_ATTRIBUTE",
            )
        if value >= LIKELY:
            present.add(meant[0])
        else:
            absent.update(_labels_for(attribute, categories))
    return sorted(present) or ([categories.harmless] if absent.issuperset(harmful) else [])
