"""The requests for one document, and the evidence that their replies make."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from harness_plugin.backends.hints import Hint, Hints
from harness_plugin.backends.openai import prompts, stated_answers
from harness_plugin.backends.openai.cut_prompts import CutPrompts
from harness_plugin.backends.openai.label_spelling import Spelling
from harness_plugin.backends.openai.likelihoods import Likelihoods, read_likelihoods
from harness_plugin.backends.openai.plan import Plan
from harness_plugin.backends.openai.probe import THINKING_TOKENS, Support, check_alive
from harness_plugin.backends.openai.replies import Choice, Position, Reply
from harness_plugin.backends.openai.server import Flawed, Server, TooLong, Unanswered, excerpt
from harness_plugin.backends.openai.voting import Voting
from harness_plugin.core.method_table import SAMPLING_METHODS
from harness_plugin.core.questions import Question
from harness_plugin.core.records import Distracted, Evidence, Stated

UNREADABLE = -1
"""In `Evidence.samples`, a reply that named no label."""
NO_LABEL = "the top tokens gave the labels too little probability"
_LABEL_TOKENS = 8
_LEAD_IN_TOKENS = 8
_JSON_TOKENS = 48


@dataclass(frozen=True)
class Asker:
    server: Server
    support: Support
    plan: Plan
    hints: Hints
    voting: Voting | None
    about: str | None = None
    """The text that is being asked about, as it was before any shortening."""
    cuts: CutPrompts = field(default_factory=CutPrompts)

    def evidence(self, question: Question) -> Evidence:
        """Only the server knows its context and its tokens, so the text shrinks until it fits."""
        current: Question | None = question
        asker = replace(self, about=question.text)
        while current:
            try:
                evidence = asker._gather(current)
            except TooLong:
                current = prompts.shorten(current)
                continue
            evidence.shortened = current is not question or None
            return evidence
        return Evidence(
            failure="the prompt and max_tokens do not fit the context, even without the text"
        )

    def _gather(self, original: Question) -> Evidence:
        question = prompts.pose(original, self.support.options.choices)
        evidence, missing = Evidence(), dict(self.plan.missing)
        try:
            if self.plan.logprobs:
                found = self._likelihoods(question, "softmax")
                evidence.loglikelihoods = np.log(found.probs).astype(np.float32)
                evidence.floored = found.floored
                self.server.usage.note("labels estimated from their first tokens", found.estimated)
                if self.voting and prompts.is_lettered(original, question):
                    missing["semantic"] = "the choices were put to the model as lettered options"
                elif self.voting:
                    evidence.votes = self.voting.votes(question.continuations, found)
            elif self.plan.stated:
                evidence.stated = self._stated(question, "verbalized")
            else:
                evidence.samples = self._samples(question)
        except Unanswered as fault:
            return Evidence(failure=str(fault))

        # From here on the document has an answer, and a fault costs only one method.
        # Samples come first, while the server's prompt cache still holds the same prompt.
        if self.plan.samples and not evidence.samples:
            try:
                evidence.samples = self._samples(question)
            except Unanswered as fault:
                missing |= dict.fromkeys(SAMPLING_METHODS, fault.cause)
        if self.plan.stated and not evidence.stated:
            try:
                evidence.stated = self._stated(question, "verbalized")
            except Unanswered as fault:
                missing["verbalized"] = fault.cause
        if self.plan.hints:
            try:
                evidence.distracted = self._distracted(question, evidence)
            except Unanswered as fault:
                missing["calidist"] = fault.cause
        evidence.missing = missing or None
        return evidence

    def _likelihoods(self, question: Question, purpose: str) -> Likelihoods:
        exact = self.support.options.spelling == "exact"
        # A token is at least a byte long, and one more leaves room for an opening "**".
        tokens = min(_longest(question) + (not exact), _LABEL_TOKENS)

        def ask(begun: str) -> Choice:
            fields = self.support.logprob_fields()
            return self._complete(question.prompt, tokens, purpose, begun, **fields)[0]

        def follow(begun: str) -> Sequence[Position]:
            try:
                return ask(begun).positions
            except Unanswered:
                return ()

        first = _usable(ask(""))
        if first.thought:
            raise Unanswered("the model thought before it answered", "set logprobs=off")
        spelling = Spelling(question.continuations, exact=exact)
        found = read_likelihoods(spelling, first.positions, follow, self.plan.follow_ups)
        mass = found.probs.sum() if found else 0
        # Labels are among a refusal's top tokens too, and rescaled they would look confident.
        if mass < 0.5 and stated_answers.is_excuse(first.text):
            raise Unanswered("the model refused", _began(first))
        if found is None or mass < self.support.options.min_label_mass:
            raise Unanswered(NO_LABEL, _began(first))
        return found

    def _stated(self, question: Question, purpose: str) -> Stated:
        fields: dict[str, Any] = {}
        if self.support.schema:
            fields["response_format"] = stated_answers.response_format(question.continuations)
        tokens = _longest(question) + _JSON_TOKENS
        choice = self._complete(prompts.stating_prompt(question), tokens, purpose, **fields)[0]
        stated = stated_answers.read_stated(
            _usable(choice).text, Spelling(question.continuations), choice.cut
        )
        if stated is None:
            raise Unanswered("the reply gave no clear label and confidence", _began(choice))
        return stated

    def _distracted(self, question: Question, evidence: Evidence) -> list[Distracted]:
        distracted, fault = [], Unanswered("there is no other label to hint at")
        for hint in self.hints.against(question, _ranking(question, evidence)):
            try:
                distracted.append(self._under(hint))
            except Unanswered as error:
                fault = error
                self.server.usage.note(f"hints left out because {error.cause}")
        if not distracted:
            raise fault
        return distracted

    def _under(self, hint: Hint) -> Distracted:
        if self.plan.logprobs:
            probs = self._likelihoods(hint.question, "calidist").probs
            answer, confidence = int(probs.argmax()), float(probs.max() / probs.sum())
        else:
            stated = self._stated(hint.question, "calidist")
            answer, confidence = stated.answer, stated.confidence
        return Distracted(
            style=hint.style, hinted=hint.hinted, answer=answer, confidence=confidence
        )

    def _samples(self, question: Question) -> list[int]:
        spelling, seed = Spelling(question.continuations), _chance(question).getrandbits(30)
        tokens = _longest(question) + _LEAD_IN_TOKENS
        samples: list[int] = []
        while left := self.plan.samples - len(samples):
            fields: dict[str, Any] = {}
            if "temperature" in self.support.accepted:
                fields["temperature"] = self.support.options.sample_temperature
            if "seed" in self.support.accepted:
                fields["seed"] = seed + len(samples)
            if (count := min(left, self.support.choices_per_request)) > 1:
                fields["n"] = count
            try:
                drawn = self._complete(
                    question.prompt, tokens, "sampling", "", len(samples), **fields
                )
            except Flawed:
                drawn = [Choice(text="")] * count
            for choice in drawn[:left]:
                answer = (
                    None if choice.refused else stated_answers.read_answer(choice.text, spelling)
                )
                samples.append(UNREADABLE if answer is None else answer)
        self.server.usage.note("samples that named no label", samples.count(UNREADABLE))
        if set(samples) == {UNREADABLE}:
            raise Unanswered("no sampled reply named a label", _began(drawn[0]))
        return samples

    def _complete(
        self, prompt: str, tokens: int, purpose: str, begun: str = "", turn: int = 0, **fields: Any
    ) -> list[Choice]:
        """`turn` keeps apart, in the cache, requests that are alike and should differ by chance."""
        tokens = self.support.options.max_tokens or tokens + THINKING_TOKENS * self.support.thinks
        body = self.support.body(prompt, tokens, begun, **fields)
        check = partial(_flaw, begun=begun, logprobs="logprobs" in fields)
        try:
            under = [self.support.identity, turn]
            reply = self.server.complete(body, purpose, check, under, self.about)
        except Unanswered:
            check_alive(self.server, self.support)
            raise
        self.cuts.check(prompt, reply.prompt_tokens, partial(self._count, tokens))
        return reply.choices

    def _count(self, tokens: int, prompt: str) -> int | None:
        body, under = self.support.body(prompt, tokens), [self.support.identity]
        return self.server.complete(body, "probe", None, under, self.about).prompt_tokens


def _ranking(question: Question, evidence: Evidence) -> list[int]:
    if evidence.loglikelihoods is not None:
        return np.argsort(-evidence.loglikelihoods, kind="stable").tolist()
    # A stated answer has no runners-up. Chance favours no label, and repeats on a rerun.
    own = evidence.stated and evidence.stated.answer
    labels = _chance(question).sample(range(len(question.labels)), len(question.labels))
    return sorted(labels, key=lambda label: label != own)


def _flaw(reply: Reply, *, begun: str, logprobs: bool) -> str | None:
    """A refusal, or thinking that ran out of tokens, is the model's last word; these are not."""
    choice = reply.choices[0]
    if choice.refused or choice.thought or (logprobs and choice.has_logprobs):
        return None
    if begun and choice.text in ("", begun):
        return None  # the model had nothing to add, and some servers list no end token
    if not any(choice.text.strip() for choice in reply.choices):
        return "the reply was empty"
    return "log-probabilities were missing" if logprobs else None


def _usable(choice: Choice) -> Choice:
    if choice.refused:
        raise Unanswered("the model refused", excerpt(choice.text, 80))
    if choice.thought and not choice.text.strip():
        raise Unanswered("the model thought until it ran out of tokens", "raise max_tokens")
    return choice


def _began(choice: Choice) -> str:
    return f"it began {excerpt(choice.text, 80)!r}"


def _longest(question: Question) -> int:
    return max(len(answer.encode(errors="replace")) for answer in question.continuations)


def _chance(question: Question) -> random.Random:
    return random.Random(ascii(question.prompt))
