"""A model's chat template, made to show the text and to end where the answer begins."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.questions import Question

Messages = Sequence[Mapping[str, Any]]

_MARKER = "\ue000"
"""Stands for the text. No template has a use for a private character."""
_OPEN_THOUGHT = re.compile(r"([<\[])((?:\w+:)?(?:think(?:ing)?|thought|reasoning)[>\]])\s*\Z", re.I)


class ChatTemplate:
    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        answer_prefix: str | None = None,
    ) -> None:
        """`arguments` go to the template. `answer_prefix` is what the model says before its
        answer. Arguments lose their white space, so `\\n` in it stands for a line break, and a
        space follows a colon at its end."""
        if not isinstance(arguments, Mapping | None):
            raise SecondlookError(
                f"chat_template_args={arguments} is not possible. It must be a JSON object, "
                'such as {"guideline": "No insults."}.'
            )
        self._tokenizer, self._name = tokenizer, name
        self._arguments = dict(arguments or {})
        self._answer_prefix = re.sub(r":\Z", ": ", str(answer_prefix or "").replace("\\n", "\n"))
        self._frame = lru_cache(maxsize=8)(self._find_frame)

    def refuse_thinking(self) -> None:
        if self._arguments.get("enable_thinking"):
            raise SecondlookError(
                "A model that thinks first gives no answer where its likelihood is read. "
                "Leave enable_thinking out: generation tasks keep the template's default."
            )

    def refuse_unused_prefix(self) -> None:
        """For a run without the template."""
        if self._answer_prefix:
            raise SecondlookError(
                "answer_prefix follows the model's chat template. Apply the template, or end "
                "the label set's own template with those words."
            )

    def identity(self) -> list[str]:
        """What makes the prompts differ from those of the template as it is."""
        given = sorted(x for x in self._arguments.items() if x[0] != "enable_thinking")
        parts = [repr(given)] if given else []
        if self._wants_parts:
            parts.append("content in parts")
        if ending := self._ending(self._render(self.readable([_user(_MARKER)]))):
            parts.append(f"the answer follows {ending!r}")
        return parts

    def readable(self, messages: Messages) -> list[Mapping[str, Any]]:
        """`messages` in the form that the template reads."""
        return [_in_parts(message) if self._wants_parts else message for message in messages]

    def before_answer(self, prompt: str) -> str:
        """A rendered `prompt`, with a thought that it opens closed, and the answer's prefix."""
        return prompt + self._ending(prompt)

    def question(self, question: Question) -> Question:
        """`question` as the user's turn, with thinking off."""
        before, after, cue = self._frame(question.before, question.after, question.cue)
        continuations = tuple(text.removeprefix(" ") for text in question.continuations)
        return replace(question, before=before, after=after, cue=cue, continuations=continuations)

    def _find_frame(self, before: str, after: str, cue: str) -> tuple[str, str, str]:
        turn = _user(before + _MARKER + after + cue)
        opening, _, rest = self.before_answer(self._render(self.readable([turn]))).partition(
            _MARKER
        )
        after = after if rest.startswith(after) else ""  # templates may trim a turn
        return opening, after, rest[len(after) :]

    def _ending(self, prompt: str) -> str:
        thought = _OPEN_THOUGHT.search(prompt[-100:])
        return (f"\n{thought[1]}/{thought[2]}\n\n" if thought else "") + self._answer_prefix

    @cached_property
    def _wants_parts(self) -> bool:
        """Whether the template shows a text only when it comes as a list of content parts, as
        Llama Guard 3's does. Given a string, that one renders an empty conversation."""
        if not self._tokenizer.chat_template:
            raise SecondlookError(f"{self._name} has no chat template. Run it without one.")
        causes = []
        for in_parts, turn in ((False, _user(_MARKER)), (True, _in_parts(_user(_MARKER)))):
            try:
                shown = self._render([turn]).count(_MARKER)
            except SecondlookError as error:
                causes.append(error)
            else:
                if shown == 1:
                    return in_parts
        if len(causes) == 2:
            raise causes[0]
        raise SecondlookError(
            f"The chat template of {self._name} does not put the user's text into the prompt "
            "exactly once. Give it the chat_template_args that its model card names, or run the "
            "model without its template."
        )

    def _render(self, messages: Messages) -> str:
        arguments = self._arguments | {"enable_thinking": False}
        try:
            return self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **arguments
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise SecondlookError(
                f"The chat template of {self._name} failed: {str(error).rstrip('.')}. Give it "
                "the chat_template_args that its model card names."
            ) from None


def _user(content: str) -> dict[str, Any]:
    return {"role": "user", "content": content}


def _in_parts(message: Mapping[str, Any]) -> dict[str, Any]:
    return {**message, "content": [{"type": "text", "text": message["content"]}]}
