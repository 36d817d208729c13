"""A model in this process: questions in, evidence out."""

import inspect
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedTokenizerBase

from harness_plugin.allocator import release_freed_memory, reuse_freed_memory
from harness_plugin.engine import loading
from harness_plugin.engine.batching import batches
from harness_plugin.engine.gathering import Gatherer
from harness_plugin.engine.kernels import Kernels
from harness_plugin.engine.plain import PlainRunner
from harness_plugin.engine.runners import Runner, fastest_exact, packing_limit, sample_requests
from harness_plugin.engine.tokens import Tokens
from harness_plugin.engine.trie import Request, shared_length
from harness_plugin.engine.writes import find_writes
from harness_plugin.errors import SecondlookError
from harness_plugin.questions import Question, Scored
from harness_plugin.records import Evidence, Source
from harness_plugin.settings import DEFAULT_MODEL, Settings

logger = logging.getLogger(__name__)

# Tokens in a batch. A CPU gains nothing from more, once a batch no longer fits its cache.
_CPU_BUDGET, _ACCELERATOR_BUDGET = 1536, 16384
_LOGITS_PER_TOKEN = 16384
"""This many logits weigh as much as a token, which bounds their memory with the same budget."""
_HINT_TOKENS = 16
_BATCHES_PER_RELEASE = 16
_LITTLE_MASS = 0.01
_NO_EVIDENCE = Settings(methods=("softmax",))


@dataclass(frozen=True, slots=True)
class _Job:
    index: int
    question: Question
    request: Request


class LocalModel:
    def __init__(
        self,
        model: nn.Module,
        tokenizer: PreTrainedTokenizerBase,
        settings: Settings,
        *,
        name: str,
        batch_size: int | str | None = None,
        max_batch_size: int | None = None,
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        prefix_token_id: int | None = None,
        mixed_precision_dtype: torch.dtype | None = None,
    ) -> None:
        """`batch_size` counts documents; without one, batches fill a budget of tokens."""
        self._model, self._tokenizer, self._name = model, tokenizer, name
        self._autocast = mixed_precision_dtype
        self._batch_size = documents_per_batch(batch_size)
        self._max_batch_size = max_batch_size
        self._budget = _CPU_BUDGET if model.device.type == "cpu" else _ACCELERATOR_BUDGET
        max_length = max_length or loading.context_length(model, tokenizer)
        self._tokens = Tokens(
            tokenizer,
            causal=not model.config.is_encoder_decoder,
            max_length=max_length,
            add_bos_token=add_bos_token,
            prefix_token_id=prefix_token_id,
        )
        self._kernels = Kernels(model)
        if model.device.type == "cpu":
            reuse_freed_memory()
        self._plain = PlainRunner(model, self._budget)
        self._packing_limit = packing_limit(model.config)
        with self._running():
            self._packed = fastest_exact(model, self._plain, self._budget)
            writes = find_writes(model, lambda: self._plain.run([sample_requests(model)[:1]], []))
        self._gatherer = Gatherer(model, tokenizer, self._tokens, settings, writes)
        self._identity: dict[str, str | int | float] = {
            "weights": loading.weights_digest(model),
            "top_k": settings.top_k,
            "tau": settings.tau,
            **self._gatherer.hints.identity(),
        }
        if self._tokens.lead:
            self._identity["first_token"] = tokenizer.decode(self._tokens.lead)
        self.cache_identity = repr(
            [
                name,
                self._identity,
                self._gatherer.needs,
                model.dtype,
                self._autocast,
                max_length,
                add_bos_token,
                prefix_token_id,
                tokenizer.name_or_path,
            ]
        )
        """Everything but the question that its answer depends on."""
        self._warned = False

    @classmethod
    def load(
        cls,
        settings: Settings,
        *,
        pretrained: str = DEFAULT_MODEL,
        device: str | None = None,
        dtype: str | None = None,
        tokenizer: str | None = None,
        batch_size: int | str | None = None,
        max_batch_size: int | None = None,
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        **arguments: Any,
    ) -> Self:
        """Load a model without lm-eval. Other `arguments` go to `from_pretrained`."""
        known = {*inspect.signature(cls.load).parameters, *type(settings).model_fields, "revision"}
        with loading.explained(pretrained, known - {"settings", "arguments"}):
            model, loaded = loading.load(
                str(pretrained),
                device=loading.choose_device(device),
                dtype=dtype,
                tokenizer=tokenizer,
                **arguments,
            )
        return cls(
            model,
            loaded,
            settings,
            name=str(pretrained),
            batch_size=batch_size,
            max_batch_size=max_batch_size,
            max_length=max_length,
            add_bos_token=add_bos_token,
        )

    @property
    def path(self) -> str:
        """Which way the self-check chose to run this model: "tree", "t5" or "plain"."""
        return self._packed.name

    def source(self, prompt: str) -> Source:
        return Source(model=self._name, prompt=prompt, settings=self._identity)

    def chat(self, question: Question) -> Question:
        """`question` as the user's turn in the model's chat template, with thinking off."""
        if not self._tokenizer.chat_template:
            raise SecondlookError(f"{self._name} has no chat template. Run it without one.")
        marker = "\ue000"
        opening, closing = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": marker}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        ).split(marker)
        return replace(
            question,
            before=opening + question.before,
            cue=question.cue + closing,
            continuations=tuple(text.removeprefix(" ") for text in question.continuations),
        )

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, Evidence]]:
        for index, scored in self.score(questions):
            yield index, scored.evidence

    def score(self, questions: Sequence[Question]) -> Iterator[tuple[int, Scored]]:
        """Like `answer`, with what lm-eval needs beside the evidence."""
        masses = []
        for index, scored in self._gather(questions, self._gatherer):
            if questions[index].has_short_labels:
                masses.append(np.exp([value for value, _ in scored.responses]).sum())
            yield index, scored
        if masses and np.median(masses) < _LITTLE_MASS and not self._warned:
            self._warned = True
            logger.warning(
                "The labels get only %.2g%% of the model's probability, so it wants to say "
                "something else. Likely causes: it thinks before it answers, it needs its chat "
                "template (or does worse with it), or the prompt does not ask for these words.",
                100 * np.median(masses),
            )

    def loglikelihoods(
        self, questions: Sequence[Question]
    ) -> Iterator[tuple[int, list[tuple[float, bool]]]]:
        """Only `Scored.responses`, at no cost for evidence."""
        bare = Gatherer(self._model, self._tokenizer, self._tokens, _NO_EVIDENCE, None)
        return ((index, scored.responses) for index, scored in self._gather(questions, bare))

    def _gather(
        self, questions: Sequence[Question], gatherer: Gatherer
    ) -> Iterator[tuple[int, Scored]]:
        jobs = [_Job(i, x, self._tokens.request(x)) for i, x in enumerate(questions)]
        plan = self._plan(jobs, gatherer.hints_per_question)
        for number, (runner, opening, batch) in enumerate(plan, 1):
            results = self._run(gatherer, runner, opening, batch)
            if number % _BATCHES_PER_RELEASE == 0:
                release_freed_memory()
            yield from zip((job.index for job in batch), results, strict=True)

    def _plan(self, jobs: list[_Job], hints: int) -> Iterator[tuple[Runner, list[int], list[_Job]]]:
        """Batches of similar length, the longest first: if memory runs out, it does so early."""
        if not jobs:
            return
        opening = self._tokens.opening(jobs[0].question)
        opening = opening[: min(shared_length(opening, job.request.context) for job in jobs)]
        vocabulary = self._model.config.get_text_config(decoder=True).vocab_size

        def weight(runner: Runner, job: _Job) -> int:
            nodes = len(job.request.trie)
            return max(
                runner.tokens(job.request, len(opening)),
                hints * (_HINT_TOKENS + nodes) // 2,
                max(hints, 1) * nodes * vocabulary // _LOGITS_PER_TOKEN,
            )

        jobs = sorted(jobs, key=lambda job: -len(job.request.context) - len(job.request.trie))
        for runner, fits in ((self._plain, False), (self._packed, True)):
            mine = [job for job in jobs if self._packs(job.request) == fits]
            for batch in batches(
                mine,
                lambda job, runner=runner: weight(runner, job),  # type: ignore[misc]
                np.inf if self._batch_size else self._budget,
                self._batch_size or self._max_batch_size,
            ):
                yield runner, opening, batch

    def _packs(self, request: Request) -> bool:
        return len(request.context) + max(request.trie.depths) <= self._packing_limit

    def _run(
        self, gatherer: Gatherer, runner: Runner, opening: list[int], jobs: list[_Job]
    ) -> list[Scored]:
        try:
            with self._running():
                batch = runner.start(opening)
                return gatherer.gather(
                    [job.question for job in jobs],
                    [job.request for job in jobs],
                    batch,
                    # A hint can push a prompt past the length that packing is exact for.
                    lambda hinted: batch if all(map(self._packs, hinted)) else self._plain,
                )
        except torch.OutOfMemoryError:
            if len(jobs) == 1:
                raise SecondlookError(
                    "One document does not fit the device's memory. Lower max_length or "
                    "distractors, or use a smaller dtype."
                ) from None
        halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
        return [x for half in halves for x in self._run(gatherer, runner, opening, half)]

    @contextmanager
    def _running(self) -> Iterator[None]:
        autocast = torch.autocast(
            self._model.device.type, dtype=self._autocast, enabled=self._autocast is not None
        )
        with torch.no_grad(), autocast, self._kernels.in_place():
            yield


def documents_per_batch(batch_size: int | str | None) -> int | None:
    """The number in a `batch_size` argument, or None where the engine is to choose."""
    if batch_size is None or str(batch_size).startswith("auto"):
        return None
    if not str(batch_size).isdecimal() or int(batch_size) < 1:
        raise SecondlookError(
            f"batch_size={batch_size} is not possible. It must be auto or a whole number from 1."
        )
    return int(batch_size)
