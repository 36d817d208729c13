"""The evidence for one batch: a first pass, then a second with misleading hints."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from torch import nn
from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf.loading import is_ordinary, unsplit
from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.planning import Job
from harness_plugin.backends.hf.readings import Reading, Readings
from harness_plugin.backends.hf.runners import Batch
from harness_plugin.backends.hf.tokens import Tokens
from harness_plugin.backends.hf.trie import Request
from harness_plugin.backends.hf.vocabulary import Vocabulary
from harness_plugin.backends.hints import Hint, Hints
from harness_plugin.backends.needs import Needs
from harness_plugin.core.questions import Scored
from harness_plugin.core.records import Distracted, Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.core.trajectory_features import features

_BLANK = Evidence()
"""Validating each document's arrays would take longer than a GPU takes to compute them. They are
rounded for a whole batch, to the types that `Evidence` stores, and put into a copy of this."""


class Gatherer:
    """Gathers only the evidence that `needs` names, beside the log-likelihoods."""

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

    def gather(
        self,
        jobs: Sequence[Job],
        batch: Batch,
        second_batch: Callable[[Batch, list[Request]], Batch],
    ) -> Iterator[list[Scored] | None]:
        """Yields None whenever the device has been given work, and at last the results.

        `second_batch` picks what runs the hinted requests: `batch` again, to reuse its cache.
        """
        requests, documents = [job.request for job in jobs], np.arange(len(jobs))
        pending = Readings(
            batch.run(requests, documents, self._mlp_outputs),
            [request.trie for request in requests],
            top_k=self._settings.top_k if self._vocabulary else 0,
            hidden="hidden" in self.needs,
        )
        yield None
        first = list(pending.wait())
        hints = self._hints(jobs, first)
        hinted = self._tokens.variants(
            [
                (job.question, job.request, x.question)
                for job, own in zip(jobs, hints, strict=True)
                for x in own
            ]
        )
        answers: Iterator[tuple[int, float]] = iter(())
        if hinted:
            documents = documents.repeat([len(own) for own in hints])
            pending = Readings(
                second_batch(batch, hinted).run(hinted, documents, []), [x.trie for x in hinted]
            )
            yield None
            answers = _answers(pending, len(hinted))
        distracted = [
            [
                Distracted(style=hint.style, hinted=hint.hinted, answer=answer, confidence=share)
                for hint, (answer, share) in zip(own, answers, strict=False)
            ]
            for own in hints
        ]
        scored: dict[int, Scored] = {}
        for reading in first:
            found = self._scored(reading, jobs, distracted)
            scored.update(zip(reading.requests, found, strict=True))
        yield [scored[index] for index in range(len(jobs))]

    def _hints(self, jobs: Sequence[Job], first: Sequence[Reading]) -> list[list[Hint]]:
        hints: list[list[Hint]] = [[] for _ in jobs]
        for reading in first if self.hints_per_question else ():
            rankings = np.argsort(-reading.exclusive.astype(np.float32), kind="stable").tolist()
            for index, ranking in zip(reading.requests, rankings, strict=True):
                hints[index] = self.hints.against(jobs[index].question, ranking)
        return hints

    def _scored(
        self, reading: Reading, jobs: Sequence[Job], distracted: Sequence[list[Distracted]]
    ) -> Iterator[Scored]:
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
            fields["distracted"] = distracted[index] or None
            fields["missing"] = missing or None
            if self.hints_per_question and not distracted[index]:
                fields["missing"] = missing | {"calidist": "there is no question to hint at"}
            yield Scored(_BLANK.model_copy(update=fields), list(zip(*response, strict=True)))


def _answers(pending: Readings, count: int) -> Iterator[tuple[int, float]]:
    """For each request, the likeliest label and its share of the labels' probability."""
    answers, shares = np.zeros(count, dtype=np.int64), np.zeros(count)
    for reading in pending.wait():
        scores = reading.exclusive
        answers[reading.requests] = scores.argmax(axis=1)
        shares[reading.requests] = 1 / np.exp(scores - scores.max(axis=1)[:, None]).sum(axis=1)
    return zip(answers.tolist(), shares.tolist(), strict=True)


def _rounded(values: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    limit = np.finfo(dtype).max
    return values.clip(-limit, limit).astype(dtype)
