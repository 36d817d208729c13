"""The evidence for one batch: a first pass, then a second with misleading hints."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np
from torch import nn
from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf.loading import is_ordinary, unsplit
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.planner import Job
from harness_plugin.backends.hf.readings import Reading, Readings
from harness_plugin.backends.hf.runners import Batch
from harness_plugin.backends.hf.tokens import Tokens
from harness_plugin.backends.hf.transfers import input_device
from harness_plugin.backends.hf.trie import Request
from harness_plugin.backends.hf.vocabulary import Vocabulary
from harness_plugin.backends.hf.winners import can_prune, winners
from harness_plugin.backends.hints import Hints
from harness_plugin.backends.needs import Needs
from harness_plugin.core.arrays import Ints
from harness_plugin.core.questions import Scored
from harness_plugin.core.records import Distracted, Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.core.trajectory_features import features

_BLANK = Evidence()
"""Validating each document's arrays would take longer than a GPU takes to compute them. They are
rounded for a whole batch, to the types that `Evidence` stores, and put into a copy of this."""


class Gatherer:
    """Gathers only the evidence that `needs` names, beside the log-likelihoods. Each pass yields
    whenever the device has been given work, and returns a result for each job."""

    def __init__(
        self,
        model: nn.Module,
        tokenizer: PreTrainedTokenizerBase,
        tokens: Tokens,
        settings: Settings,
        needs: Needs,
        mlp_outputs: list[MlpOutput] | None,
    ) -> None:
        self.needs = needs
        self.hints = Hints(settings)
        self._tokens, self._settings = tokens, settings
        # An accelerator computes a whole trie sooner than it takes several steps.
        self._prunes = input_device(model).type == "cpu"
        self._missing: dict[str, str] = {}
        self.hints_per_question = settings.distractors if "distracted" in needs else 0
        if "distracted" in needs and not settings.distractors:
            self._missing["calidist"] = "distractors is 0"
        self._mlp_outputs = (mlp_outputs or []) if "features" in needs else []
        if "features" in needs and not mlp_outputs:
            self._missing["trajectory"] = (
                f"no MLP outputs that add up to the residual stream were found in "
                f"{type(model).__name__}"
            )
        self._vocabulary = None
        if "votes" in needs:
            weight = unsplit(getattr(model.get_output_embeddings(), "weight", None))
            if is_ordinary(weight):
                self._vocabulary = Vocabulary(weight, tokenizer)
            else:
                self._missing["semantic"] = "the output embeddings are quantised or offloaded"

    def first_pass(self, jobs: Sequence[Job], batch: Batch) -> Generator[None, None, list[Scored]]:
        requests = [job.request for job in jobs]
        pending = Readings(
            batch.run(requests, np.arange(len(jobs)), self._mlp_outputs),
            [request.trie for request in requests],
            top_k=self._settings.top_k if self._vocabulary else 0,
            hidden="hidden" in self.needs,
        )
        yield
        scored: dict[int, Scored] = {}
        for reading in pending.wait():
            scored.update(zip(reading.requests, self._scored(reading, jobs), strict=True))
        return [scored[index] for index in range(len(jobs))]

    def under_hints(
        self,
        jobs: Sequence[Job],
        first: Sequence[Scored],
        batch_for: Callable[[list[Request]], Batch],
    ) -> Generator[None, None, list[list[Distracted]]]:
        """`batch_for` picks what runs the hinted requests: at best the `first` pass's batch."""
        hints = [
            self.hints.against(job.question, _ranking(scored.evidence))
            for job, scored in zip(jobs, first, strict=True)
        ]
        asked = [(job, hint) for job, own in zip(jobs, hints, strict=True) for hint in own]
        answers: Iterator[tuple[int, float]] = iter(())
        if asked:
            requests = self._tokens.variants(
                [(job.question, job.request, hint.question) for job, hint in asked]
            )
            documents = np.arange(len(jobs)).repeat([len(own) for own in hints])
            named = [hint.hinted for _, hint in asked]
            answers = yield from self._answers(batch_for(requests), requests, documents, named)
        return [
            [
                Distracted(style=hint.style, hinted=hint.hinted, answer=answer, confidence=share)
                for hint, (answer, share) in zip(own, answers, strict=False)
            ]
            for own in hints
        ]

    def _answers(
        self, batch: Batch, requests: list[Request], documents: Ints, named: list[int]
    ) -> Generator[None, None, Iterator[tuple[int, float]]]:
        """For each request, the likeliest label and its share of the labels' probability."""
        tries = [request.trie for request in requests]
        prunes = self._prunes and all(map(can_prune, tries))
        if prunes and (logits_at := batch.in_steps(requests, documents)):
            return iter(winners(logits_at, tries, named))
        pending = Readings(batch.run(requests, documents, []), tries)
        yield
        answers, shares = np.zeros(len(tries), dtype=np.int64), np.zeros(len(tries))
        for reading in pending.wait():
            scores = reading.exclusive
            answers[reading.requests] = scores.argmax(axis=1)
            shares[reading.requests] = 1 / np.exp(scores - scores.max(axis=1)[:, None]).sum(axis=1)
        return zip(answers.tolist(), shares.tolist(), strict=True)

    def _scored(self, reading: Reading, jobs: Sequence[Job]) -> Iterator[Scored]:
        missing, readout = dict(self._missing), reading.readout
        columns: dict[str, Any] = {"loglikelihoods": _rounded(reading.exclusive, np.float32)}
        if self._vocabulary and not jobs[reading.requests[0]].question.has_short_labels:
            missing["semantic"] = "the choices are sentences, not words"
        elif self._vocabulary:
            columns["votes"] = self._vocabulary.batch_votes(
                tuple(label[reading.trie.stem :] for label in reading.trie.labels),
                np.exp(reading.exclusive - reading.stem),
                readout["top_tokens"],
                readout["top_probs"],
                top_k=self._settings.top_k,
                tau=self._settings.tau,
            )
        if "hidden" in readout:
            columns["hidden"] = readout["hidden"]
        if "gram" in readout:
            columns["features"] = _rounded(features(readout["gram"]), np.float16)

        responses = zip(reading.loglikelihoods.tolist(), reading.greedy.tolist(), strict=True)
        for row, (index, response) in enumerate(zip(reading.requests, responses, strict=True)):
            request = jobs[index].request
            fields = {name: column[row] for name, column in columns.items()}
            fields["shortened"] = request.shortened or None
            fields["unreadable"] = request.unreadable
            fields["missing"] = missing or None
            yield Scored(_BLANK.model_copy(update=fields), list(zip(*response, strict=True)))


def _ranking(evidence: Evidence) -> list[int]:
    assert evidence.loglikelihoods is not None
    return (-evidence.loglikelihoods).argsort(kind="stable").tolist()


def _rounded(values: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    limit = np.finfo(dtype).max
    return values.clip(-limit, limit).astype(dtype)
