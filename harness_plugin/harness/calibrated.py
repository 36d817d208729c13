"""What `calibrated_hf` and `calibrated_api` have in common."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from lm_eval import evaluator
from lm_eval.api.instance import Instance
from lm_eval.api.task import Task
from tqdm import tqdm

from harness_plugin.backends.hf import processes
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import fingerprint
from harness_plugin.core.questions import Question, Scored
from harness_plugin.core.records import Evidence, Prediction, Source
from harness_plugin.core.settings import Settings
from harness_plugin.harness.registration import add_results
from harness_plugin.harness.task_documents import Document, documents
from harness_plugin.pipeline import queueing

T = TypeVar("T")
R = TypeVar("R")
Response = tuple[float, bool]

_OWN_PROMPTS = dict.fromkeys(
    ("semantic", "calidist", "trajectory"), "each choice has a prompt of its own"
)


@dataclass
class Run:
    """One call of lm-eval's `evaluate`."""

    tasks: dict[str, Task]
    """The multiple-choice ones."""
    samples: dict[str, list[int]]
    cache: MutableMapping[str, Any] | None
    """The store behind --use_cache."""
    predictions: list[Prediction] = field(default_factory=list)


class Calibrated:
    """Mixed in before an lm-eval model class, it gathers evidence as it answers requests.

    Every process of a launch builds all requests, answers its own share and receives the rest. So
    few-shot examples and figures are those of a single process, and no request is padded.
    """

    calibrated_run: Run | None = None
    shares_work = True
    """False where the processes hold one model between them, and so must all do the same."""
    cache_identity: str | None = None
    """What answers depend on, beside the request. With None, --use_cache keeps none."""

    def configure(self, settings: Settings) -> None:
        """Call this before loading anything, so that mistakes are reported at once."""
        self.settings = settings
        self.calibrator = Calibrator.load(settings.calibrator) if settings.calibrator else None
        queueing.refuse_password(settings)
        add_results(evaluator)

    @abstractmethod
    def source(self, prompt: str) -> Source:
        """As `questions.Model.source`."""

    @abstractmethod
    def score(self, questions: Sequence[Question]) -> Iterator[tuple[int, Scored]]:
        """Answer one task's questions, in any order."""

    @abstractmethod
    def other_loglikelihoods(self, requests: Sequence[Instance]) -> Iterable[tuple[int, Response]]:
        """Answer requests that are not the choices of a question, in any order."""

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Response]:
        run = self.calibrated_run or Run({}, {}, None)
        by_task = [documents(name, x, run.samples.get(name)) for name, x in run.tasks.items()]
        responses = self._score_documents(by_task, disable_tqdm)
        rest = [request for request in requests if id(request) not in responses]
        if rest:
            answers = self.shared(rest, self.other_loglikelihoods, lambda x: x.args)
            responses.update(zip(map(id, rest), answers, strict=True))
        for document in (document for found in by_task for document in found):
            if document.question is None:
                values = np.array([responses[id(instance)][0] for instance in document.instances])
                document.prediction.evidence = Evidence(loglikelihoods=values, missing=_OWN_PROMPTS)
            run.predictions.append(document.prediction)
        return [responses[id(request)] for request in requests]

    def shared(
        self,
        items: Sequence[T],
        answer: Callable[[list[T]], Iterable[tuple[int, R]]],
        key: Callable[[T], object | None],
        progress: Callable[[int], object] = lambda count: None,
    ) -> list[R]:
        """Answer this process's share of `items`, from the cache where it can, and return all.

        An item whose `key` is None is not cached. lm-eval's own keys leave out the model.
        """
        run = self.calibrated_run
        rank, size = (processes.rank(), processes.world_size()) if self.shares_work else (0, 1)
        cache = run.cache if run and self.cache_identity else None
        done: dict[int, R] = {}
        todo: list[tuple[int, str | None]] = []
        # Repeats of a request stay with one process: they all start from the same random seed.
        turns: dict[int, int] = {}
        for index, item in enumerate(items):
            if turns.setdefault(id(item), len(turns)) % size != rank:
                continue
            name = None
            if cache is not None and (content := key(item)) is not None:
                digest = hashlib.sha256(ascii((self.cache_identity, content)).encode())
                name = f"secondlook-1-{digest.hexdigest()}"
            if cache is not None and name and name in cache:
                done[index] = cache[name]
            else:
                todo.append((index, name))
        progress(len(done))
        for position, result in answer([items[index] for index, _ in todo]) if todo else ():
            index, name = todo[position]
            done[index] = result
            if cache is not None and name:
                cache[name] = result
            progress(1)
        for theirs in processes.gather(done) if size > 1 else ():
            done |= theirs
        return [done[index] for index in range(len(items))]

    def _score_documents(self, by_task: list[list[Document]], quiet: bool) -> dict[int, Response]:
        """Give each document its evidence, and return the responses by `id` of their request."""
        responses: dict[int, Response] = {}
        asked = [[(x, x.question) for x in found if x.question] for found in by_task]
        size = processes.world_size() if self.shares_work else 1
        if size > 1:
            _check_agreement([question for pairs in asked for _, question in pairs])
        total = sum(len(range(0, len(pairs), size)) for pairs in asked)
        hidden = quiet or not total or processes.rank() > 0
        with tqdm(total=total, desc="Scoring", unit="doc", smoothing=0.05, disable=hidden) as bar:
            for pairs in asked:
                results = self.shared([x for _, x in pairs], self.score, repr, bar.update)
                for (document, _), scored in zip(pairs, results, strict=True):
                    document.prediction.evidence = scored.evidence
                    keys = map(id, document.instances)
                    responses.update(zip(keys, scored.responses, strict=True))
        return responses


def _check_agreement(questions: Sequence[Question]) -> None:
    """Answers are matched to questions by position, so every process must have the same ones."""
    digest = fingerprint(*(fingerprint(x.prompt, *x.continuations) for x in questions))
    if len(set(processes.gather(digest))) > 1:
        raise SecondlookError(
            "The processes built different prompts or choices. Give them the same data, seed "
            "whatever the task shuffles (and PYTHONHASHSEED), or run one process."
        )
