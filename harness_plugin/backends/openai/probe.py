"""Finds out what a server supports by trying it, since many ignore a field they do not know."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from harness_plugin.backends.openai.options import ServerOptions
from harness_plugin.backends.openai.replies import Choice, Reply, encodable
from harness_plugin.backends.openai.reply_cache import ReplyCache, request_key
from harness_plugin.backends.openai.server import Check, Flawed, Server, TooLong, Unanswered
from harness_plugin.backends.openai.stated_answers import response_format
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import suggest

THINKING_TOKENS = 4096
# Open-ended, so that a real distribution has several likely first tokens.
_PROMPT = "Name three animals."
_PROBE_TOKENS = 3
_WHOLE_REPLY_TOKENS = 1024  # a model that does not think stops long before
_RATE_LIMITED = "It limits the rate of requests: lower num_concurrent, or raise max_retries."
# Batching and rounding move a server's probabilities a little from one request to the next.
_ALIKE = 0.8
_LIMITS = [
    ("max_tokens", 1),
    ("max_completion_tokens", 1),
    ("max_tokens", 16),
    ("max_completion_tokens", 16),
    ("max_completion_tokens", THINKING_TOKENS),
]
# In this order: some models take a temperature only once reasoning is off.
_WISHES = {
    "reasoning_effort": "none",
    "chat_template_kwargs": {"enable_thinking": False},
    "temperature": 0,
    "seed": 0,
}
# vLLM needs these to continue an assistant's turn; llama.cpp does so with or without them.
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}


@dataclass(slots=True)
class Support:
    """What one server takes, and how to write a request for it."""

    options: ServerOptions
    model: str
    """The name to ask for."""
    identity: list[Any] = field(default_factory=list)
    """The name that it answers under, then whatever else tells its weights from others."""
    limit_field: str = "max_tokens"
    least_tokens: int = 1
    accepted: dict[str, Any] = field(default_factory=dict)
    thinks: bool = False
    """Whether the model reasons although it was asked not to."""
    top_logprobs: int = 0
    """0 without usable log-probabilities."""
    continues: dict[str, Any] | None = None
    """The fields that make it continue a reply that we begin; None if it does not."""
    schema: bool = False
    choices_per_request: int = 1

    def body(self, prompt: str, tokens: int, begun: str = "", **fields: Any) -> dict[str, Any]:
        turns = {"system": self.options.system, "user": prompt, "assistant": begun}
        return {
            "model": self.model,
            "messages": [
                {"role": role, "content": encodable(text or "")}
                for role, text in turns.items()
                if text or role == "user"
            ],
            self.limit_field: max(tokens, self.least_tokens),
            **self.accepted,
            **self.options.extra_body,
            **((self.continues or {}) if begun else {}),
            **fields,
        }

    def logprob_fields(self) -> dict[str, Any]:
        return {"logprobs": True, "top_logprobs": self.top_logprobs} if self.top_logprobs else {}


def probe(
    server: Server, options: ServerOptions, *, logprobs: bool, sampling: bool, stated: bool
) -> Support:
    """Try only what the run will use. `stated` is implied where there are no log-probabilities.

    Nothing here is cached, so that a server that has changed is seen to have.
    """
    listed = {entry["id"]: entry for entry in server.models()}
    support = Support(options, options.model or next(iter(listed), "default"))
    reply = _reach(server, support, list(listed))
    # llama.cpp answers to any name, so only the reply tells which model it has loaded.
    name = reply.model or support.model
    entry = listed.get(name, {})
    meta = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
    support.identity = [name, entry.get("root"), meta.get("size")]

    for wishes in (_WISHES, *({key: value} for key, value in _WISHES.items())):
        if wishes.keys() - support.accepted.keys() and (got := _try(server, support, wishes)):
            support.accepted |= wishes
            reply = got
    support.thinks = reply.choices[0].thought or _closes_a_thought(server, support, reply)
    if logprobs and not support.thinks:
        _probe_logprobs(server, support)
    if stated or (logprobs and not support.top_logprobs):
        schema = {"response_format": response_format(("cat", "dog"))}
        support.schema = _try(server, support, schema) is not None
    if sampling:
        _probe_choices(server, support)
    return support


def check_alive(server: Server, support: Support) -> None:
    """Tell one bad document from a server that is gone, which would send all to review."""
    body = support.body(_PROMPT, _PROBE_TOKENS, **support.logprob_fields())
    try:
        _send(server, body, _lacks_logprobs if support.top_logprobs else None)
    except Unanswered as fault:
        raise SecondlookError(
            f"{support.options.base_url} has stopped answering: {fault}. {_advice(fault)}"
        ) from None


def _reach(server: Server, support: Support, names: list[str]) -> Reply:
    address = support.options.base_url
    if support.options.model is None and len(names) > 1:
        raise SecondlookError(
            f"{address} has several models, so name one with model=NAME: {', '.join(names[:20])}."
        )
    faults = []
    for support.limit_field, support.least_tokens in _LIMITS:
        try:
            return _send(server, support.body(_PROMPT, _PROBE_TOKENS))
        except Unanswered as fault:
            faults.append(fault)
            if fault.status not in (400, 422):
                break
    advice = "Check that it is running, and that base_url is right; most end in /v1."
    if names and support.model not in names:
        advice = f"It lists no model {support.model!r}. {suggest(support.model, names[:200])}"
    elif faults[0].status == 429:
        advice = _RATE_LIMITED
    elif faults[0].status in (400, 422):
        advice = "Check the arguments model, system and extra_body."
    raise SecondlookError(f"Cannot use {address}: {str(faults[0]).rstrip('.')}. {advice}")


def _closes_a_thought(server: Server, support: Support, short: Reply) -> bool:
    """Where the chat template opens `<think>` itself, only the closing tag shows the thinking."""
    whole = _try(server, support, {}, tokens=_WHOLE_REPLY_TOKENS) if short.choices[0].cut else None
    return whole is not None and whole.choices[0].thought


def _probe_logprobs(server: Server, support: Support) -> None:
    wanted = support.options.top_logprobs
    for count in (wanted, *(fewer for fewer in (20, 10, 5) if fewer < wanted)):
        body = support.body(_PROMPT, _PROBE_TOKENS, logprobs=True, top_logprobs=count)
        try:
            reply = _send(server, body, _lacks_logprobs)
        except Unanswered as fault:
            _raise_outage(fault, support)
            if isinstance(fault, Flawed):
                return
            continue
        support.top_logprobs = count
        if support.options.follow_ups:
            support.continues = _probe_continuing(server, support, reply.choices[0])
        if server.cache and (number := _weights_number(server.cache, support, body, reply)):
            support.identity.append(number)
        return


def _weights_number(cache: ReplyCache, support: Support, body: Any, reply: Reply) -> int:
    """Other weights may be put behind a name. Count the distributions that it has given."""
    number, top = 0, reply.choices[0].positions[0].top
    while True:
        key = request_key("weights", number, support.options.base_url, support.identity, body)
        if (seen := cache.get(key)) is None:
            cache.put(key, reply)
            return number
        if _overlap(top, seen.choices[0].positions[0].top) > _ALIKE:
            return number
        number += 1


def _probe_continuing(server: Server, support: Support, first: Choice) -> dict[str, Any] | None:
    """Begin the reply with its own first token. A server that continues it, and does not start
    a new turn, gives the distribution that it gave for the second token."""
    if len(first.positions) < 2 or not first.positions[0].token.strip():
        return None
    start, second = first.positions[:2]
    for fields in (_CONTINUE, {}):
        asked = {**fields, **support.logprob_fields(), "begun": start.token}
        if reply := _try(server, support, asked, tokens=1):
            positions = reply.choices[0].positions
            return fields if positions and _overlap(positions[0].top, second.top) > _ALIKE else None
    return None


def _overlap(ours: list[tuple[str, float]], theirs: list[tuple[str, float]]) -> float:
    one, other = dict(ours), dict(theirs)
    shared = sum(min(probability, other.get(token, 0)) for token, probability in one.items())
    return shared / max(sum(one.values()), sum(other.values()))


def _probe_choices(server: Server, support: Support) -> None:
    """Several samples in one request pay for the prompt once. llama.cpp allows one per slot."""
    wanted = min(support.options.samples, 128)
    warm = {"temperature": 1} if "temperature" in support.accepted else {}
    for count in (wanted, *(fewer for fewer in (8, 4, 2) if fewer < wanted)):
        if reply := _try(server, support, {"n": count, **warm}, tokens=1):
            support.choices_per_request = min(count, len(reply.choices))
            return


def _try(
    server: Server, support: Support, fields: Mapping[str, Any], tokens: int = _PROBE_TOKENS
) -> Reply | None:
    try:
        return _send(server, support.body(_PROMPT, tokens, **fields))
    except Unanswered as fault:
        _raise_outage(fault, support)
        return None


def _send(server: Server, body: Mapping[str, Any], check: Check | None = None) -> Reply:
    try:
        return server.complete(body, "probe", check)
    except TooLong:
        raise Unanswered("even a short prompt does not fit its context", status=400) from None


def _raise_outage(fault: Unanswered, support: Support) -> None:
    """An outage or a rate limit says nothing about what the server supports."""
    if not isinstance(fault, Flawed) and fault.status in (None, 408, 429, 502, 503, 504):
        raise SecondlookError(
            f"Cannot use {support.options.base_url}: {fault}. {_advice(fault)}"
        ) from None


def _advice(fault: Unanswered) -> str:
    return _RATE_LIMITED if fault.status == 429 else "Check the server."


def _lacks_logprobs(reply: Reply) -> str | None:
    return None if reply.choices[0].has_distribution else "log-probabilities were missing"
