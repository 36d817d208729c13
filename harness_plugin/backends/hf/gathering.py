"""The evidence for one batch: a first pass, then a second with misleading hints."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf.mlp_outputs import MlpOutput
from harness_plugin.backends.hf.readings import Reading, readings
from harness_plugin.backends.hf.runners import Batch
from harness_plugin.backends.hf.tokens import Tokens
from harness_plugin.backends.hf.trie import Request
from harness_plugin.backends.hf.vocabulary import Vocabulary
from harness_plugin.backends.hints import Hint, Hints
from harness_plugin.backends.needs import Needs
from harness_plugin.core.questions import Question, Scored
from harness_plugin.core.records import Distracted, Evidence
from harness_plugin.core.settings import Settings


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
            weight = getattr(model.get_output_embeddings(), "weight", None)
            if isinstance(weight, Tensor) and weight.is_floating_point() and not weight.is_meta:
                self._vocabulary = Vocabulary(weight, tokenizer)
            else:
                self._missing["semantic"] = "the output embeddings are quantised or offloaded"

    def gather(
        self,
        questions: Sequence[Question],
        requests: Sequence[Request],
        batch: Batch,
        second_batch: Callable[[list[Request]], Batch],
    ) -> list[Scored]:
        """`second_batch` picks what runs the hinted requests: `batch` again, to reuse its cache."""
        found = readings(
            batch.run([[request] for request in requests], self._mlp_outputs),
            [request.trie for request in requests],
            top_k=self._settings.top_k if self._vocabulary else 0,
            hidden="hidden" in self.needs,
        )
        evidence = [self._evidence(*each) for each in zip(questions, requests, found, strict=True)]
        if self.hints_per_question:
            self._distract(questions, evidence, second_batch)
        return [
            Scored(own, list(zip(x.loglikelihoods.tolist(), x.greedy.tolist(), strict=True)))
            for own, x in zip(evidence, found, strict=True)
        ]

    def _evidence(self, question: Question, request: Request, reading: Reading) -> Evidence:
        trie = request.trie
        loglikelihoods = trie.exclusive(reading.loglikelihoods)
        missing, votes = self._missing, None
        if self._vocabulary and not question.has_short_labels:
            missing = missing | {"semantic": "the choices are sentences, not words"}
        elif self._vocabulary and reading.top_tokens is not None and reading.top_probs is not None:
            votes = self._vocabulary.votes(
                tuple(label[trie.stem :] for label in trie.labels),
                np.exp(loglikelihoods - reading.stem),
                reading.top_tokens,
                reading.top_probs,
                top_k=self._settings.top_k,
                tau=self._settings.tau,
            )
        return Evidence(
            loglikelihoods=loglikelihoods,
            votes=votes,
            features=reading.features,
            hidden=reading.hidden,
            shortened=request.shortened or None,
            missing=missing or None,
        )

    def _distract(
        self,
        questions: Sequence[Question],
        evidence: Sequence[Evidence],
        second_batch: Callable[[list[Request]], Batch],
    ) -> None:
        hints: list[list[Hint]] = []
        for question, own in zip(questions, evidence, strict=True):
            ranking = np.argsort(-np.asarray(own.loglikelihoods), kind="stable")
            hints.append(self.hints.against(question, ranking.tolist()))
            if not hints[-1]:
                own.missing = {**(own.missing or {}), "calidist": "there is no question to hint at"}
        documents = [[self._tokens.request(hint.question) for hint in own] for own in hints]
        tries = [request.trie for document in documents for request in document]
        if not tries:
            return
        batch = second_batch([request for document in documents for request in document])
        answers = zip(tries, readings(batch.run(documents, []), tries), strict=True)
        for own, its_hints in zip(evidence, hints, strict=True):
            own.distracted = []
            for hint, (trie, reading) in zip(its_hints, answers, strict=False):
                scores = trie.exclusive(reading.loglikelihoods)
                own.distracted.append(
                    Distracted(
                        style=hint.style,
                        hinted=hint.hinted,
                        answer=int(scores.argmax()),
                        confidence=1 / np.exp(scores - scores.max()).sum(),
                    )
                )
