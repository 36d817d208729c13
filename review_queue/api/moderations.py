"""OpenAI's moderation protocol."""

import secrets
from typing import Any

from flask import Blueprint, request

from review_queue import limits
from review_queue.api.categories import OPENAI, Categories
from review_queue.api.judgements import Judgement
from review_queue.api.judging import judge_named
from review_queue.pages.roles import allow

pages = Blueprint("moderations", __name__, url_prefix="/v1")

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(status: int, message: str, code: str | None) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    code = "invalid_api_key" if status == 401 else code
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


@pages.post("/moderations")
@allow("post")
def create() -> dict[str, Any]:
    from review_queue.api.protocol_bodies import read_moderation

    request.max_content_length = limits.LINE_BYTES
    model, texts = read_moderation(request.get_data())
    judge, name = judge_named(model), f"modr-{secrets.token_hex(12)}"
    keys = [name] if len(texts) == 1 else [f"{name}-{index}" for index in range(len(texts))]
    judged = judge.judge({key: x for key, x in zip(keys, texts, strict=True) if x.strip()})
    results = [_result(judged.get(key, Judgement()), judge.categories) for key in keys]
    return {"id": name, "model": judge.task.name, "results": results}


def _result(judgement: Judgement, categories: Categories) -> dict[str, Any]:
    """Clients need all of OpenAI's categories. A label that counts for none gets its own."""
    labels = {name: categories.labels_for(name) for name in OPENAI}
    labels |= {x: [x] for x, names in categories.of_label.items() if names.isdisjoint(OPENAI)}
    return {
        "flagged": bool(judgement.suspected),
        "categories": {name: judgement.flags(each) for name, each in labels.items()},
        "category_scores": {name: judgement.score(each) for name, each in labels.items()},
        "category_applied_input_types": {name: ["text"] if x else [] for name, x in labels.items()},
    }
