"""Questions into tokens, split between prompt and label as lm-eval splits them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf.splicer import Splicer
from harness_plugin.backends.hf.trie import Ids, LabelTrie, Request, shared_length
from harness_plugin.backends.hf.unknown_tokens import MULTILINGUAL_MODEL, UnknownTokens
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.questions import Question

# Few tokens are longer, so more characters than this per token of context need not be looked at.
_CHARACTERS_PER_TOKEN = 32


class Tokens:
    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        *,
        causal: bool,
        max_length: int,
        add_bos_token: bool | None = None,
        prefix_token_id: int | None = None,
    ) -> None:
        self._tokenizer = tokenizer
        self._splicer = Splicer(tokenizer)
        self._encode = self._splicer.encode
        self._unknown = UnknownTokens(tokenizer)
        self._causal = causal
        self._max_length = max_length
        starts = (prefix_token_id, tokenizer.bos_token_id, tokenizer.eos_token_id, 0)
        self._start = next(token for token in starts if token is not None)
        self._start_text = tokenizer.decode(self._start)

        bare = self._encode("a")
        framed = tokenizer.encode("a", add_special_tokens=add_bos_token is not False)
        at = framed.index(bare[0])
        self.lead = framed[:at]
        self._trail = [] if causal else framed[at + len(bare) :]

        special = [
            re.escape(token.content)
            for token in tokenizer.added_tokens_decoder.values()
            if len(token.content) > 1 and (token.special or token.content[0] in "<[")
        ]
        self._special = re.compile("|".join(special) or "(?!)")
        self._trie = lru_cache(maxsize=64)(self._build_trie)
        self._checked_trie = lru_cache(maxsize=64)(self._check_trie)

    def requests(self, questions: Sequence[Question]) -> list[Request]:
        """Tokenise `questions` together. The few that need more care are done one by one."""
        usual = [index for index, question in enumerate(questions) if self._is_usual(question)]
        prompts = (questions[index] for index in usual)
        parts = [(x.before, x.text + (x.after + x.cue).rstrip()) for x in prompts]
        encoded = dict(zip(usual, self._splicer.encode_joined(parts), strict=True))
        found = []
        for index, question in enumerate(questions):
            trie, ids = self._labels(question), encoded.get(index)
            if ids is not None and self._unknown.token not in ids:
                context = self._framed(question.before or question.text, ids)
                if len(context) <= self._room(trie):
                    found.append(Request(context, trie))
                    continue
            found.append(self.request(question))
        return found

    def request(self, question: Question) -> Request:
        """Tokenise `question`, cut down if it does not fit the context."""
        trie = self._labels(question)
        room = self._room(trie)
        if room < 1:
            raise SecondlookError(
                f"A label is longer than the context of {self._max_length} tokens. "
                "Raise max_length, or shorten the label."
            )
        text = question.text[: room * _CHARACTERS_PER_TOKEN]
        shortened = question.plain_text and text != question.text
        if question.plain_text:
            text = self._unknown.with_emoji_named(text)
            question = replace(question, text=text)
        context = self._context(question)
        unreadable = self._unknown.why_unreadable(text) if self._unknown.token in context else None
        if len(context) <= room:
            return Request(context, trie, shortened=shortened, unreadable=unreadable)
        if question.plain_text:
            context = self._context(self._shorten(question, room))
        # What is still too much goes from the left, as in lm-eval: the earliest examples.
        return Request(context[-room:], trie, shortened=True, unreadable=unreadable)

    def variants(self, changes: Sequence[tuple[Question, Request, Question]]) -> list[Request]:
        """`requests` for questions that each vary another, which comes first with its request.
        Where a line was added before the cue, the text's tokens are used again."""
        found = [self._with_line_added(*change) for change in changes]
        rest = iter(
            self.requests([x[2] for x, done in zip(changes, found, strict=True) if not done])
        )
        return [done or next(rest) for done in found]

    def opening(self, question: Question) -> list[int]:
        """The tokens before the document, which other questions are likely to share."""
        return self._context(replace(question, text="", after="", cue=""))

    def _with_line_added(self, old: Question, request: Request, new: Question) -> Request | None:
        if request.shortened or new.before != old.before or not new.after.startswith(old.after):
            return None
        cue = old.cue.rstrip()
        if swap := self._splicer.swap(cue, new.after[len(old.after) :] + cue):
            taken, put = swap[0] + self._trail, swap[1] + self._trail
            kept = len(request.context) - len(taken)
            if request.context[kept:] == taken and kept + len(put) <= self._room(request.trie):
                return Request(request.context[:kept] + put, request.trie)
        return None

    def _is_usual(self, question: Question) -> bool:
        """Whether the prompt is its parts as they are, and may well fit the context."""
        return (
            bool(question.cue.strip() or question.after.strip())
            and len(question.text) < self._max_length * _CHARACTERS_PER_TOKEN // 2
            and not (question.plain_text and self._special.search(question.text))
        )

    def _room(self, trie: LabelTrie) -> int:
        return self._max_length - (trie.height if self._causal else 0)

    def _framed(self, prompt: str, ids: list[int]) -> list[int]:
        """With the tokens that the model expects around a prompt, unless it begins with them."""
        if not (self.lead or self._trail) or prompt.startswith(self._start_text):
            return ids
        return self.lead + ids + self._trail

    def _context(self, question: Question) -> list[int]:
        prompt = question.prompt.rstrip()
        if not prompt:
            return [self._start]
        cuts = []
        if question.plain_text:
            # A special token that is encoded in two halves is ordinary text.
            found = self._special.finditer(question.text)
            cuts = [len(question.before) + match.start() + 1 for match in found]
        pieces = (prompt[start:end] for start, end in pairwise([0, *cuts, len(prompt)]))
        return self._framed(prompt, [token for piece in pieces for token in self._encode(piece)])

    def _shorten(self, question: Question, room: int) -> Question:
        """Keep as much of the text's start as fits beside the instruction and the cue."""
        alone = replace(question, before=question.before[question.examples :])
        low, high = -1, len(question.text)
        while low < high:
            middle = (low + high + 1) // 2
            if len(self._context(replace(alone, text=question.text[:middle]))) <= room:
                low = middle
            else:
                high = middle - 1
        if low < min(1, len(question.text)):
            raise SecondlookError(
                f"The instruction and labels alone fill the context of {self._max_length} tokens. "
                "Shorten them, raise max_length, or use a model with a longer context."
            )
        return replace(question, text=question.text[:low])

    def _labels(self, question: Question) -> LabelTrie:
        prompt = question.prompt
        context = prompt.rstrip()
        # Only the prompt's last line can change how a label is split, and it is usually the same
        # for every document.
        line = context[max(context.rfind("\n"), 0) :] if self._causal else ""
        ending = line, prompt[len(context) :], question.continuations
        return (
            self._checked_trie(question.labels, *ending)
            if question.plain_text
            else self._trie(*ending)
        )

    def _check_trie(
        self, names: tuple[str, ...], line: str, space: str, continuations: tuple[str, ...]
    ) -> LabelTrie:
        """A label set's trie, unless the model cannot say each label or tell them apart."""
        trie = self._trie(line, space, continuations)
        named = list(zip(map(repr, names), trie.labels, strict=True))
        if unknown := [name for name, ids in named if self._unknown.token in ids]:
            raise SecondlookError(
                f"This model has no tokens for some characters of {' and '.join(unknown[:3])}, so "
                "it cannot give that answer. Give the label an `answer` in plain English, or use "
                f"a model that reads every script, such as {MULTILINGUAL_MODEL}."
            )
        if twice := [ids for ids, count in Counter(trie.labels).items() if count > 1]:
            one, other, *_ = (name for name, ids in named if ids == twice[0])
            raise SecondlookError(
                f"This model reads the labels {one} and {other} as the same tokens. "
                "Rename one, or give it another `answer`."
            )
        return trie

    def _build_trie(self, line: str, space: str, continuations: tuple[str, ...]) -> LabelTrie:
        start = self._encode(line)
        labels: list[Ids] = []
        for continuation in continuations:
            whole = self._encode(line + space + continuation)
            ids = whole[len(start) :]
            merged = whole[: len(start)] != start
            if not ids or (merged and self._tokenizer.decode(ids).strip() != continuation.strip()):
                # A token spans the boundary, and lm-eval's split would lose part of the label.
                ids = self._encode(space + continuation)
            labels.append(tuple(ids or [self._tokenizer.eos_token_id]))

        shared = min(min(shared_length(labels[0], ids), len(ids) - 1) for ids in labels)
        blank = (not self._tokenizer.decode(token).strip() for token in labels[0][:shared])
        return LabelTrie(labels, stem=[*blank, False].index(False))
