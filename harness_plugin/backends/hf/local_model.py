"""A model in this process: questions in, evidence out."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedTokenizerBase

from harness_plugin.backends.hf import int8, loading, memory
from harness_plugin.backends.hf.chat import ChatTemplate
from harness_plugin.backends.hf.gatherer import Gatherer
from harness_plugin.backends.hf.kernels import Kernels, named_attention_kernels
from harness_plugin.backends.hf.mlp_outputs import find_mlp_outputs
from harness_plugin.backends.hf.overlap import Steps, in_turns
from harness_plugin.backends.hf.planner import Job, KeptBatches, Planned, Planner
from harness_plugin.backends.hf.runners import sample_requests
from harness_plugin.backends.hf.tokens import Tokens
from harness_plugin.backends.hf.transfers import input_device
from harness_plugin.backends.hf.unknown_tokens import MULTILINGUAL_MODEL
from harness_plugin.backends.hints import with_hints
from harness_plugin.backends.needs import Needs, needed_evidence
from harness_plugin.backends.protocol import LanguageModel, Phases, Task
from harness_plugin.core.allocator import release_freed_memory, reuse_freed_memory
from harness_plugin.core.arrays import Floats
from harness_plugin.core.questions import Question, Scored
from harness_plugin.core.records import Distracted, Source
from harness_plugin.core.settings import DEFAULT_MODEL, Settings
from review_queue.wording import percent

logger = logging.getLogger(__name__)

R = TypeVar("R")

_BATCHES_PER_RELEASE = 16
_GPU_WINDOWS = 16
"""One window of short texts does not even fill one of a GPU's batches."""
_LITTLE_MASS = 0.01
_FEWEST_MASSES, _MASSES_SEEN = 5, 200
"""Documents enough to tell whether the model answers with the labels. One odd text does not."""
_ENGINE_ARGUMENTS = (
    *("batch_size", "max_batch_size", "max_length", "add_bos_token"),
    *("chat_template_args", "answer_prefix"),
)
_LOADING_ARGUMENTS = ("pretrained", "device", "dtype", "tokenizer", "revision")


class LocalModel(LanguageModel):
    applies_chat_template = True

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
        chat_template_args: Mapping[str, Any] | None = None,
        answer_prefix: str | None = None,
        loaded_with: object = None,
    ) -> None:
        """`loaded_with` is whatever else, from the model's loading, changes its answers."""
        self._model, self._tokenizer, self._name = model, tokenizer, name
        self._autocast, self._device_type = mixed_precision_dtype, input_device(model).type
        self.template = ChatTemplate(tokenizer, name, chat_template_args, answer_prefix)
        max_length = max_length or loading.context_length(model, tokenizer)
        self._tokens = Tokens(
            tokenizer,
            causal=not model.config.is_encoder_decoder,
            max_length=max_length,
            add_bos_token=add_bos_token,
            prefix_token_id=prefix_token_id,
        )
        self._kernels = Kernels(model)
        if self._device_type == "cpu":
            reuse_freed_memory()
        with memory.for_model(name), self._running():
            self._planner = planner = Planner(model, batch_size, max_batch_size)
            mlp_outputs = find_mlp_outputs(
                model, lambda: planner.plain.run(sample_requests(model)[:1], np.arange(1), [])
            )
        self._gatherer_for = partial(
            Gatherer, model, tokenizer, self._tokens, settings, mlp_outputs=mlp_outputs
        )
        self._gatherer = self._gatherer_for(needed_evidence(settings))
        self._identity: dict[str, str | int | float] = {
            "weights": loading.weights_digest(model),
            "top_k": settings.top_k,
            "tau": settings.tau,
            **self._gatherer.hints.identity(),
        }
        if self._tokens.lead:
            self._identity["first_token"] = tokenizer.decode(self._tokens.lead)
        tokenising = (tokenizer.name_or_path, max_length, add_bos_token, prefix_token_id)
        self.cache_identity = repr((model.dtype, self._autocast, tokenising, loaded_with))
        self._warnings: set[str] = set()
        self._masses: list[float] = []
        # Only CUDA lets the host go on while a batch runs.
        self._batches_at_once = 2 if self._device_type == "cuda" else 1
        self.windows_at_once = _GPU_WINDOWS if self._device_type == "cuda" else 1

    @classmethod
    def load(
        cls,
        settings: Settings,
        *,
        pretrained: str = DEFAULT_MODEL,
        device: str | None = None,
        dtype: str | None = None,
        tokenizer: str | None = None,
        **arguments: Any,
    ) -> Self:
        """Load a model without lm-eval. `arguments` that are not ours go to `from_pretrained`."""
        ours = {name: arguments.pop(name) for name in _ENGINE_ARGUMENTS if name in arguments}
        known = {*_ENGINE_ARGUMENTS, *_LOADING_ARGUMENTS, *Settings.model_fields}
        name = str(pretrained)
        with loading.explained(pretrained, known):
            device = loading.choose_device(device)
            loaded = loading.load(
                name, device=device, dtype=dtype, tokenizer=tokenizer, **arguments
            )
        model = cls(*loaded, settings, name=name, loaded_with=sorted(arguments.items()), **ours)
        return model.in_int8() if dtype == loading.INT8 else model

    def in_int8(self) -> Self:
        """Quantise the model. The self-checks came before, since they need its exact values."""
        gatherer = self._gatherer_for(Needs({"hidden"}))

        def states(texts: Sequence[str]) -> Floats:
            self._kernels = Kernels(self._model)
            found = dict(self._gather(list(map(int8.SAMPLE_TASK.question, texts)), gatherer))
            return np.array([found[index].evidence.hidden for index in range(len(texts))])

        int8.quantise(self._model, self._name, states)
        self._identity["dtype"] = loading.INT8
        return self

    @property
    def path(self) -> str:
        """Which way the self-check chose to run this model: "tree", "t5" or "plain"."""
        return self._planner.packed.name

    def require(self, needs: Needs) -> None:
        if needs != self._gatherer.needs:
            self._gatherer = self._gatherer_for(needs)

    def source(self, prompt: str) -> Source:
        return Source(model=self._name, prompt=prompt, settings=self._identity)

    def chat(self, question: Question) -> Question:
        return self.template.question(question)

    def chat_identity(self) -> list[str]:
        self.template.refuse_thinking()
        return self.template.identity()

    def source_for(self, task: Task) -> Source:
        if not task.chat:
            self.template.refuse_unused_prefix()
        source = super().source_for(task)
        for question in self._question("", task).asked():
            self._tokens.request(question)  # Labels that it cannot say are refused.
        return source

    def score(self, questions: Sequence[Question]) -> Iterator[tuple[int, Scored]]:
        return self._watched(questions, self._gather(questions, self._gatherer))

    def phases(self, *, keep: bool) -> Phases | None:
        gatherer = self._gatherer
        if not gatherer.hints_per_question:
            return None
        kept = KeptBatches(memory.spare(input_device(self._model)) if keep else 0)
        return Phases(
            lambda questions: self._watched(questions, self._gather(questions, gatherer, kept)),
            partial(self._under_hints, gatherer, kept),
        )

    def _watched(
        self, questions: Sequence[Question], answers: Iterable[tuple[int, Scored]]
    ) -> Iterator[tuple[int, Scored]]:
        """Pass the answers on, and warn of a model that does not suit the questions."""
        masses, unreadable = self._masses, 0
        for index, scored in answers:
            if len(masses) < _MASSES_SEEN and questions[index].has_short_labels:
                masses.append(sum(math.exp(value) for value, _ in scored.responses))
            unreadable += scored.evidence.unreadable is not None
            yield index, scored
        if len(masses) >= _FEWEST_MASSES:
            self._judge_masses()
        if unreadable:
            self._warn_once(
                "%s has no tokens for the script of some texts, so they go to review as "
                "unreadable. A model that reads every script is %s.",
                *(self._name, MULTILINGUAL_MODEL),
            )

    def loglikelihoods(
        self, questions: Sequence[Question]
    ) -> Iterator[tuple[int, list[tuple[float, bool]]]]:
        """Only `Scored.responses`, at no cost for evidence."""
        bare = self._gatherer_for(Needs())
        return ((index, scored.responses) for index, scored in self._gather(questions, bare))

    def _gather(
        self, questions: Sequence[Question], gatherer: Gatherer, later: KeptBatches | None = None
    ) -> Iterator[tuple[int, Scored]]:
        """With its hints, unless they are to come `later`."""

        def steps(batch: Planned) -> Steps[list[Scored]]:
            started = batch.runner.start(batch.opening)
            first = yield from gatherer.first_pass(batch.jobs, started)
            if later is not None:
                later.offer(batch, started)
            if later is not None or not gatherer.hints_per_question:
                return first
            second = partial(self._planner.second_batch, started)
            hinted = yield from gatherer.under_hints(batch.jobs, first, second)
            pairs = zip(first, hinted, strict=True)
            return [Scored(with_hints(x.evidence, own), x.responses) for x, own in pairs]

        return self._in_turns(self._plan(dict(enumerate(questions)), gatherer), steps)

    def _under_hints(
        self, gatherer: Gatherer, kept: KeptBatches, answered: Sequence[tuple[Question, Scored]]
    ) -> Iterator[tuple[int, list[Distracted]]]:
        def plan() -> Iterator[Planned]:
            rest = {index: question for index, (question, _) in enumerate(answered)}
            for batch in kept.take(list(rest.values())):
                for job in batch.jobs:
                    del rest[job.index]
                yield batch
            yield from self._plan(rest, gatherer)

        def steps(batch: Planned) -> Steps[list[list[Distracted]]]:
            started = batch.first or batch.runner.start(batch.opening)
            first = [answered[job.index][1] for job in batch.jobs]
            second = partial(self._planner.second_batch, started)
            return (yield from gatherer.under_hints(batch.jobs, first, second))

        return self._in_turns(plan(), steps)

    def _plan(self, questions: Mapping[int, Question], gatherer: Gatherer) -> Iterator[Planned]:
        if asked := list(questions.values()):
            jobs = list(map(Job, questions, asked, self._tokens.requests(asked)))
            opening = self._tokens.opening(asked[0])
            yield from self._planner.plan(jobs, opening, gatherer.hints_per_question)

    def _in_turns(
        self, plan: Iterable[Planned], steps: Callable[[Planned], Steps[list[R]]]
    ) -> Iterator[tuple[int, R]]:
        done = in_turns(plan, steps, self._running, at_once=self._batches_at_once)
        for number, (batch, results) in enumerate(done, 1):
            if number % _BATCHES_PER_RELEASE == 0:
                release_freed_memory()
            yield from zip((job.index for job in batch.jobs), results, strict=True)

    def _judge_masses(self) -> None:
        """Each call is judged by itself, unless it is so small that it must wait for others."""
        if (median := np.median(self._masses)) < _LITTLE_MASS:
            self._warn_once(
                "The labels get only %s of the model's probability, so it wants to say "
                "something else. Likely causes: it thinks before it answers, it needs its chat "
                "template (or does worse with it), it begins its answer with other words (give "
                "them as answer_prefix), or the prompt does not ask for these words.",
                percent(float(median)),
            )
        self._masses.clear()

    def _warn_once(self, message: str, *values: object) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning(message, *values)

    @contextmanager
    def _running(self) -> Iterator[None]:
        autocast = torch.autocast(
            self._device_type, dtype=self._autocast, enabled=self._autocast is not None
        )
        with torch.no_grad(), autocast, named_attention_kernels(), self._kernels.in_place():
            yield
