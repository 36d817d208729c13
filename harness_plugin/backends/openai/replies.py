"""The part of a chat completion that secondlook reads, whichever server sent it."""

import json
import math
from typing import Any

from pydantic import BaseModel

# OpenAI and vLLM write -9999 for "not known", and llama.cpp the lowest float for zero.
_LOWEST = -700.0


class Position(BaseModel):
    """One generated token."""

    token: str
    top: list[tuple[str, float]]
    """The likeliest tokens here, with their probabilities, likeliest first."""


class Choice(BaseModel):
    text: str
    positions: list[Position] = []
    """Empty without usable log-probabilities."""
    refused: bool = False
    thought: bool = False
    """Whether the model reasoned before it answered, or in place of answering."""
    cut: bool = False
    """Whether the token limit ended it."""

    @property
    def has_logprobs(self) -> bool:
        return bool(self.positions)

    @property
    def has_distribution(self) -> bool:
        """A lone top token may be a sure answer, or all that a server shows after greedy sampling.
        Only a reply with several tells the two kinds of server apart."""
        return self.has_logprobs and len(self.positions[0].top) > 1


class Reply(BaseModel):
    model: str
    choices: list[Choice]
    prompt_tokens: int | None
    output_tokens: int | None


def read_reply(body: bytes) -> Reply:
    """Raise ValueError where `body` is no chat completion."""
    try:
        completion = json.loads(body.decode(errors="replace"))
        usage = completion.get("usage") or {}
        hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        choices = [_choice(choice, bool(hidden)) for choice in completion["choices"]]
        output = usage.get("completion_tokens")
        reply = Reply(
            model=encodable(str(completion.get("model") or "")),
            choices=choices,
            prompt_tokens=usage.get("prompt_tokens"),
            # llama.cpp counts only the first of several choices.
            output_tokens=output and max(output, len(choices)),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError("the reply is not a chat completion") from None
    if not choices:
        raise ValueError("the reply has no choices")
    return reply


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _choice(choice: dict[str, Any], reasoned: bool) -> Choice:
    message, ending = choice.get("message") or {}, choice.get("finish_reason")
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part.get("text") or "" for part in text)
    positions = _positions(choice.get("logprobs"))
    return Choice(
        text=encodable(text),
        positions=positions,
        # Gemini adds a cause, as in "content_filter: PROHIBITED_CONTENT".
        refused=bool(message.get("refusal")) or str(ending).startswith("content_filter"),
        thought=reasoned
        or bool((message.get("reasoning_content") or message.get("reasoning") or "").strip())
        or text.lstrip().startswith("<think")
        or "</think>" in text  # the chat template opened the tag
        or (not text and not positions and ending == "length"),
        cut=ending == "length",
    )


def _positions(logprobs: Any) -> list[Position]:
    """The leading positions that have a usable list of top tokens."""
    positions: list[Position] = []
    content = logprobs.get("content") if isinstance(logprobs, dict) else None
    for entry in content if isinstance(content, list) else []:
        listed = entry.get("top_logprobs") if isinstance(entry, dict) else None
        top = [
            (encodable(item["token"]), math.exp(min(item["logprob"], 0)))
            for item in (listed if isinstance(listed, list) else [])
            if isinstance(item, dict)
            and isinstance(item.get("token"), str)
            and isinstance(item.get("logprob"), int | float)
            and _LOWEST < item["logprob"] < 0.01
        ]
        # Placeholders, such as a zero for every token, do not add up to a distribution.
        if not top or sum(probability for _, probability in top) > 1.05:
            break
        # Greedy sampling leaves certainty for one token, and placeholders for the others.
        if not positions and len(listed or ()) > len(top) == 1 and top[0][1] == 1:
            break
        top.sort(key=lambda pair: -pair[1])
        positions.append(Position(token=encodable(str(entry.get("token") or "")), top=top))
    return positions
