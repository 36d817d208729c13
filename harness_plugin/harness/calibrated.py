"""What `calibrated_hf` and `calibrated_api` have in common: lm-eval's way into the pipeline."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

import click
import numpy as np
from lm_eval import evaluator
from lm_eval.api.instance import Instance
from tqdm import tqdm

from harness_plugin.backends.hf import processes
from harness_plugin.backends.protocol import LanguageModel, Phases
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.collector import seldom_collecting
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import fingerprint
from harness_plugin.core.questions import Question, Scored
from harness_plugin.core.records import Evidence
from harness_plugin.core.settings import Settings
from harness_plugin.harness import patches
from harness_plugin.harness.evaluation import Run
from harness_plugin.harness.journal import journal
from harness_plugin.harness.task_documents import Document, documents, prompt_fingerprint
from harness_plugin.pipeline import queueing
from harness_plugin.pipeline.caching import Cache, R
from harness_plugin.pipeline.sharding import answer_shared
from harness_plugin.pipeline.stages import Pipeline

T = TypeVar("T")
Response = tuple[float, bool]

_OWN_PROMPTS = dict.fromkeys(
    ("semantic", "calidist", "trajectory"), "each choice has a prompt of its own"
)


class Calibrated:
    """Mixed in before an lm-eval model class, it gathers evidence as it answers requests.

    To lm-eval each process of a launch is the only one: it builds all requests, answers its own
    share and receives the rest. So few-shot examples and figures are those of a single process,
    and no request is padded.
    """

    engine: LanguageModel
    calibrated_run: Run | None = None
    shares_work = True
    """False where the processes hold one model between them, and so must all do the same."""
    keeps_journal = False
    """Whether its answers must be kept for an interrupted run. A served model keeps its own."""
    world_size = 1

    def __init__(self, **arguments: Any) -> None:
        # Mistakes in these are reported at once, before the model loads.
        settings, arguments = Settings.take(arguments)
        calibrator = Calibrator.load(settings.calibrator) if settings.calibrator else None
        queueing.refuse_password(settings)
        patches.hand_over_evaluate(evaluator)
        self.engine = self.load_engine(settings, arguments)
        self.pipeline = Pipeline(self.engine, settings, calibrator)

    @abstractmethod
    def load_engine(self, settings: Settings, arguments: dict[str, Any]) -> LanguageModel:
        """Initialise lm-eval's class, and return the back end."""

    @abstractmethod
    def other_loglikelihoods(self, requests: Sequence[Instance]) -> Iterable[tuple[int, Response]]:
        """Answer requests that are not the choices of a question, in any order."""

    @property
    def rank(self) -> int:
        """Outside `evaluate` it is the true one, so that only the first process saves results."""
        return 0 if self.calibrated_run else processes.rank()

    def set_cache_hook(self, cache_hook: object) -> None:
        """Decline lm-eval's own caching, whose keys leave out the model. See `cache`."""

    def cache(self) -> Cache[Any] | None:
        """Where answers are kept, if anywhere."""
        return None

    def request_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """The options with which a multiple-choice task builds its requests, given lm-eval's."""
        return options

    def evaluate_calibrated(
        self, evaluate: Callable[..., Any], call: Mapping[str, Any], output_path: str | None
    ) -> dict[str, Any] | None:
        """Stand in for lm-eval's `evaluate`, whose arguments `call` holds by name."""
        run = Run.of(call)
        for name, task in run.tasks.items():
            template = self.engine.chat_identity() if call["apply_chat_template"] else []
            run.sources[name] = self.engine.source(prompt_fingerprint(task, call, template))
        run.begin(self.pipeline, output_path)
        if call["cache_requests"] and (run.tasks or run.samples):
            # Its key leaves out --samples and the data, so it would give other documents' texts.
            click.echo("--cache_requests is not used: the requests are built afresh.", err=True)
            call = {**call, "cache_requests": False}
        with ExitStack() as keeping:
            if self.keeps_journal and run.store is None:
                run.store = keeping.enter_context(journal(self._fingerprint(run, call["limit"])))
            with ExitStack() as running:
                running.enter_context(seldom_collecting())
                self.calibrated_run = run
                running.callback(setattr, self, "calibrated_run", None)
                for task in run.tasks.values():
                    running.enter_context(patches.building_requests(task, self.request_options))
                results = evaluate(**{**call, "lm": self})
            return run.finish(self.pipeline, results) if processes.rank() == 0 else None

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Response]:
        run = self.calibrated_run or Run({})
        by_task = [documents(name, x, run.samples.get(name)) for name, x in run.tasks.items()]
        found = [document for of_task in by_task for document in of_task]
        known = set(map(id, chain.from_iterable(x.instances for x in found if x.question)))
        # The rest come first, so that a served model refuses them before anything is paid for.
        rest = [request for request in requests if id(request) not in known]
        answers = self.shared(rest, self.other_loglikelihoods)
        responses = dict(zip(map(id, rest), answers, strict=True))

        questions = [[x.question for x in of_task if x.question] for of_task in by_task]
        asked = any(questions)
        scores, phases = self._first_answers(questions, quiet=disable_tqdm) if asked else ([], None)
        pairs = _with_evidence(found, chain.from_iterable(scores), responses)
        run.scored = [run.scored_document(*pair) for pair in pairs]
        if phases:
            if processes.rank() == 0:
                run.show_one_pass(self.pipeline)
            answered = [list(zip(*x, strict=True)) for x in zip(questions, scores, strict=True)]
            hinted = self._by_task(
                "Hints", answered, phases.hints, quiet=disable_tqdm, asked=lambda x: ("hints", x[0])
            )
            rows = (row for row, document in enumerate(found) if document.question)
            run.add_hints(zip(rows, chain.from_iterable(hinted), strict=True))
        return list(map(responses.__getitem__, map(id, requests)))

    def _first_answers(
        self, questions: list[list[Question]], *, quiet: bool
    ) -> tuple[list[list[Scored]], Phases | None]:
        """By task, and the phases if their hints are still to come."""
        if self.shares_work and processes.world_size() > 1:
            _check_agreement(list(chain.from_iterable(questions)))
        # A question that is asked in parts has its hints at once.
        in_parts = any(question.parts for question in chain.from_iterable(questions))
        phases = None if in_parts else self.engine.phases(keep=self.shares_work)
        with self.engine.run(self._my_share(questions), next(chain.from_iterable(questions))):
            score = phases.first if phases else self.engine.ask
            return self._by_task("Scoring", questions, score, quiet=quiet), phases

    def shared(
        self,
        requests: Sequence[Instance],
        answer: Callable[[list[Instance]], Iterable[tuple[int, R]]],
        asked: Callable[[Instance], object | None] = attrgetter("args"),
    ) -> list[R]:
        """`answer_shared` for requests that give no evidence."""
        return answer_shared(requests, answer, self.cache(), shared=self.shares_work, asked=asked)

    def _by_task(
        self,
        title: str,
        by_task: list[list[T]],
        answer: Callable[[list[T]], Iterable[tuple[int, R]]],
        *,
        quiet: bool,
        asked: Callable[[T], object] = lambda item: item,
    ) -> list[list[R]]:
        """One task at a time, since its questions share their opening."""
        total, hidden = self._my_share(by_task), quiet or processes.rank() > 0
        with tqdm(total=total, desc=title, unit="doc", smoothing=0.05, disable=hidden) as bar:
            return [
                answer_shared(
                    of_task,
                    answer,
                    self.cache(),
                    shared=self.shares_work,
                    asked=asked,
                    progress=lambda item: bar.update(),
                )
                for of_task in by_task
            ]

    def _my_share(self, by_task: Sequence[Sequence[object]]) -> int:
        rank, size = (processes.rank(), processes.world_size()) if self.shares_work else (0, 1)
        return sum(len(of_task[rank::size]) for of_task in by_task)

    def _fingerprint(self, run: Run, limit: object) -> str:
        """Tells this command from others, so that none deletes another's journal."""
        model = self.pipeline.cache({}, self.engine.source("")).identity
        asked = (run.splits, run.sources, run.samples, limit)
        return fingerprint(model, repr(asked), f"{processes.rank()}/{processes.world_size()}")


def _with_evidence(
    found: Iterable[Document], scores: Iterator[Scored], responses: dict[int, Response]
) -> Iterator[tuple[Document, Evidence]]:
    """`scores` has one for each document with a question. Their responses join `responses`."""
    for document in found:
        if document.question:
            scored = next(scores)
            responses.update(zip(map(id, document.instances), scored.responses, strict=True))
            yield document, scored.evidence
        else:
            values = np.array([responses[id(instance)][0] for instance in document.instances])
            yield document, Evidence(loglikelihoods=values, missing=_OWN_PROMPTS)


def _check_agreement(questions: Sequence[Question]) -> None:
    """Answers are matched to questions by position, so every process must have the same ones."""
    digest = fingerprint(*(fingerprint(x.prompt, *x.continuations) for x in questions))
    if len(set(processes.gather(digest))) > 1:
        raise SecondlookError(
            "The processes built different prompts or choices. Give them the same data, seed "
            "whatever the task shuffles (and PYTHONHASHSEED), or run one process."
        )
