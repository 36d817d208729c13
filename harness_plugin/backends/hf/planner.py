"""Which questions share a batch, and which runner takes it."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise

from torch import nn

from harness_plugin.backends.hf.batches import batches
from harness_plugin.backends.hf.plain import PlainRunner
from harness_plugin.backends.hf.runners import Batch, Runner, fastest_exact, packing_limit
from harness_plugin.backends.hf.transfers import input_device
from harness_plugin.backends.hf.trie import Request, shared_length
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.questions import Question

logger = logging.getLogger(__name__)

# Tokens in a batch. A CPU gains nothing from more, once a batch no longer fits its cache.
_CPU_BUDGET, _ACCELERATOR_BUDGET = 1536, 16384
_LOGITS_PER_TOKEN = 16384
"""This many logits weigh as much as a token, which bounds their memory with the same budget."""
_HINT_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Job:
    index: int
    question: Question
    request: Request


@dataclass(frozen=True)
class Planned:
    """A batch that is yet to run."""

    runner: Runner
    opening: list[int]
    """The tokens with which all its prompts begin."""
    jobs: list[Job]
    first: Batch | None = None
    """Its first pass, where that has been made and is still in memory."""

    def halves(self) -> list["Planned"]:
        middle = len(self.jobs) // 2
        halves = self.jobs[:middle], self.jobs[middle:]
        return [replace(self, jobs=half, first=None) for half in halves]


class KeptBatches:
    """First passes that wait for their hints, for as long as `room` bytes hold them. A hint then
    need not compute its text again."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._batches: list[Planned] = []
        self._sizes: dict[int, int] = {}

    def offer(self, batch: Planned, first: Batch) -> None:
        stores = [tensor.untyped_storage() for tensor in first.held()]
        sizes = self._sizes | {store.data_ptr(): store.nbytes() for store in stores}
        if sum(sizes.values()) <= self._room:
            self._sizes = sizes
            self._batches.append(replace(batch, first=first))

    def take(self, questions: Sequence[Question]) -> list[Planned]:
        """The batches of which every question is among these, with their jobs numbered by them."""
        index = {id(question): number for number, question in enumerate(questions)}
        batches, self._batches, taken = self._batches, [], []
        for batch in batches:
            if all(id(job.question) in index for job in batch.jobs):
                jobs = [Job(index[id(x.question)], x.question, x.request) for x in batch.jobs]
                taken.append(replace(batch, jobs=jobs))
            else:
                self._batches.append(batch)
        return taken


class Planner:
    def __init__(
        self, model: nn.Module, batch_size: int | str | None, max_batch_size: int | None
    ) -> None:
        """Runs the model, to choose its packed runner. `batch_size` counts documents; without
        one, batches fill a budget of tokens."""
        budget = _CPU_BUDGET if input_device(model).type == "cpu" else _ACCELERATOR_BUDGET
        documents = documents_per_batch(batch_size)
        self._most_tokens = math.inf if documents else budget
        self._most_documents = documents or max_batch_size
        self._vocabulary = model.config.get_text_config(decoder=True).vocab_size
        self._packing_limit = packing_limit(model.config)
        self.plain = PlainRunner(model, budget)
        self.packed = fastest_exact(model, self.plain, budget)
        self._warned = self.packed is self.plain

    def plan(self, jobs: Sequence[Job], opening: list[int], hints: int) -> Iterator[Planned]:
        """Batches of similar length, the longest first: if memory runs out, it does so early.
        Each comes with as much of `opening` as all packed jobs start with."""
        packed = [job for job in jobs if self._packs(job.request)]
        for context in (job.request.context for job in packed):
            if len(context) <= len(opening) or context[: len(opening)] != opening:
                opening = opening[: shared_length(opening, context[:-1])]

        def weight(runner: Runner, text: list[Job]) -> int:
            requests = [job.request for job in text]
            known = [shared_length(a.context, b.context) for a, b in pairwise(requests)]
            nodes = sum(len(request.trie) for request in requests)
            return max(
                sum(map(runner.tokens, requests, [len(opening), *known])),
                hints * (_HINT_TOKENS * len(text) + nodes) // 2,
                max(hints, 1) * nodes * self._vocabulary // _LOGITS_PER_TOKEN,
            )

        too_long = [job for job in jobs if not self._packs(job.request)]
        if too_long and not self._warned:
            self._warned = True
            logger.warning(
                "Prompts of more than %d tokens take the plain path on this model, which is "
                "several times slower. %d of %d are that long.",
                *(self._packing_limit, len(too_long), len(jobs)),
            )
        for runner, own in ((self.plain, too_long), (self.packed, packed)):
            weigh = partial(weight, runner)
            for batch in batches(_by_text(own), weigh, self._most_tokens, self._most_documents):
                yield Planned(runner, opening, [job for text in batch for job in text])

    def second_batch(self, first: Batch, hinted: Sequence[Request]) -> Batch:
        """A hint can push a prompt past the length that packing is exact for."""
        return first if all(self._packs(x) and first.takes(x) for x in hinted) else self.plain

    def _packs(self, request: Request) -> bool:
        return len(request.context) + request.trie.height <= self._packing_limit


def _by_text(jobs: Sequence[Job]) -> list[list[Job]]:
    """The questions about each text, which stay together so that it is read once. Longest first."""

    def text_of(job: Job) -> object:
        return (job.question.before, job.question.text) if job.question.is_part else job.index

    texts = [list(text) for _, text in groupby(jobs, text_of)]
    for job in (job for text in texts for job in text[1:]):
        job.request.same_text = True
    return sorted(texts, key=lambda text: -len(text[0].request.context) - len(text[0].request.trie))


def documents_per_batch(batch_size: int | str | None) -> int | None:
    """The number in a `batch_size` argument, or None where the engine is to choose."""
    if batch_size is None or str(batch_size).startswith("auto"):
        return None
    if not str(batch_size).isdecimal() or int(batch_size) < 1:
        raise SecondlookError(
            f"batch_size={batch_size} is not possible. It must be auto or a whole number from 1."
        )
    return int(batch_size)
