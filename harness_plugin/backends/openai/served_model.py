"""A model behind an OpenAI-compatible chat server: questions in, evidence out."""

import json
import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, Self

import click
import numpy as np

from harness_plugin.backends.hints import Hints
from harness_plugin.backends.needs import Needs, needed_evidence
from harness_plugin.backends.openai.document_requests import NO_LABEL, Asker
from harness_plugin.backends.openai.options import ServerOptions
from harness_plugin.backends.openai.plan import make_plan
from harness_plugin.backends.openai.prompts import is_lettered, pose
from harness_plugin.backends.openai.responses import responses
from harness_plugin.backends.openai.server import Server, Stopped
from harness_plugin.backends.openai.usage import Usage
from harness_plugin.backends.openai.voting import Voting
from harness_plugin.backends.protocol import LanguageModel
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import fingerprint
from harness_plugin.core.questions import Question, Scored
from harness_plugin.core.records import Evidence, Source
from harness_plugin.core.settings import Settings

logger = logging.getLogger(__name__)

_LITTLE_MASS = 0.1
_ONLY_SPEED = {"num_concurrent", "timeout", "max_retries"}


class ServedModel(LanguageModel):
    def __init__(self, settings: Settings, options: ServerOptions) -> None:
        self._settings, self._options = settings, options
        self._hints = Hints(settings)
        self._server = Server(options)
        self.cache_identity = repr(options.model_dump(exclude=_ONLY_SPEED))
        self._needs: Needs | None = None
        self.require(needed_evidence(settings))
        self._in_run = False
        self._answered = self._little_mass = 0

    @classmethod
    def load(cls, settings: Settings, **arguments: Any) -> Self:
        """Check the arguments and probe the server. docs/served-models.md lists the arguments."""
        return cls(settings, ServerOptions.read(arguments))

    def require(self, needs: Needs) -> None:
        if needs == self._needs:
            return
        settings, options = self._settings, self._options
        self._plan, self._support = make_plan(self._server, options, settings, needs)
        voting = None
        if options.embeddings and "votes" in needs and self._plan.logprobs:
            voting = Voting(options.embeddings, settings)
        self._asker = Asker(self._server, self._support, self._plan, self._hints, voting)
        self._needs = needs

    @property
    def name(self) -> str:
        """The name that the server answers under."""
        return self._support.identity[0]

    @property
    def usage(self) -> Usage:
        """Replies and tokens since the model was loaded."""
        return self._server.usage

    def source(self, prompt: str) -> Source:
        """The address is left out, so that a calibrator follows its model to another machine."""
        options = self._options
        extras = json.dumps([options.system, options.extra_body], sort_keys=True)
        identity: dict[str, str | int | float] = {
            "confidence": "logprobs" if self._plan.logprobs else "stated",
            "choices": options.choices,
            "system_and_extra_body": fingerprint(extras),
            **self._hints.identity(),
        }
        if self._plan.logprobs:
            identity["top_logprobs"] = self._support.top_logprobs
            identity["spelling"] = options.spelling
            identity["min_label_mass"] = options.min_label_mass
            identity["follow_ups"] = self._plan.follow_ups
        if self._asker.voting:
            identity["embeddings"] = str(options.embeddings)
            identity |= {"top_k": self._settings.top_k, "tau": self._settings.tau}
        return Source(model=self.name, prompt=prompt, settings=identity)

    @contextmanager
    def run(self, documents: int, example: Question) -> Iterator[None]:
        """Print the number of requests before, and the tokens after, once for all the calls of
        `score` inside. `example` stands for every document."""
        if self._in_run or not documents:
            yield
            return
        click.echo(self._forecast(documents, example), err=True)
        self._in_run, self._answered, self._little_mass = True, 0, 0
        try:
            yield
        finally:
            self._in_run = False
            click.echo(self.usage, err=True)
        if self._little_mass > self._answered / 2:
            logger.warning(
                "On most documents the labels get under %.0f%% of the model's probability, so it "
                "wants to say something else first. Tell it to give the answer alone, as in "
                "system='Reply with the answer only.', or set choices=lettered.",
                100 * _LITTLE_MASS,
            )

    def score(self, questions: Sequence[Question]) -> Iterator[tuple[int, Scored]]:
        places = defaultdict(list)
        for index, question in enumerate(questions):
            places[question].append(index)
        if not places:
            return
        with self.run(len(places), questions[0]):
            for question, evidence in self._ask_all(iter(places)):
                lettered = is_lettered(question, pose(question, self._options.choices))
                for_lm_eval = responses(evidence, len(question.labels), lettered=lettered)
                for index in places[question]:
                    self._count(evidence)
                    yield index, Scored(evidence, for_lm_eval)

    def _ask_all(self, waiting: Iterator[Question]) -> Iterator[tuple[Question, Evidence]]:
        """One thread asks all of a document's requests in turn, which suits a server's prompt
        cache. After an error, requests on their way may finish, and are kept."""
        width, stopping = self._options.num_concurrent, threading.Event()
        running: dict[Future[Evidence], Question] = {}
        errors: list[BaseException] = []
        with ThreadPoolExecutor(width, "secondlook", self._server.stop_on, (stopping,)) as pool:
            try:
                while True:
                    for question in islice(waiting, 0 if errors else 2 * width - len(running)):
                        running[pool.submit(self._ask, question, stopping)] = question
                    if not running:
                        break
                    for done in wait(running, return_when=FIRST_COMPLETED).done:
                        question = running.pop(done)
                        if (error := done.exception()) is None:
                            yield question, done.result()
                        elif not isinstance(error, Stopped):
                            errors.append(error)
            finally:
                stopping.set()
        if errors and isinstance(errors[0], SecondlookError) and self._server.cache:
            raise SecondlookError(
                f"{errors[0].message} Finished replies are kept in {self._server.cache.path}, "
                "so the same command goes on from here."
            )
        if errors:
            raise errors[0]

    def _ask(self, question: Question, stopping: threading.Event) -> Evidence:
        try:
            return self._asker.evidence(question)
        except Exception:
            stopping.set()
            raise

    def _count(self, evidence: Evidence) -> None:
        note = self.usage.note
        if evidence.failure:
            note(f"documents sent to review because {evidence.failure.partition(':')[0]}")
        for method, reason in (evidence.missing or {}).items():
            if method not in self._plan.missing:
                note(f"documents without {method} because {reason}")
        note("documents shortened to fit the context", bool(evidence.shortened))
        note("labels outside the top tokens, given the floor", evidence.floored or 0)
        self._answered += 1
        if evidence.loglikelihoods is not None:
            self._little_mass += bool(np.exp(evidence.loglikelihoods).sum() < _LITTLE_MASS)
        elif (evidence.failure or "").startswith(NO_LABEL):
            self._little_mass += 1

    def _forecast(self, documents: int, example: Question) -> str:
        asked = example.asked()
        plan, posed = self._plan, pose(asked[0], self._options.choices)
        hints = len(self._hints.against(posed, range(len(posed.labels)))) if plan.hints else 0
        fewest, most = (documents * len(asked) * x for x in plan.requests(hints, self._support))
        if plan.logprobs:
            reading = f"the top {self._support.top_logprobs} log-probabilities"
        elif plan.stated:
            reading = "the confidence that it states"
            reading += f" ({plan.missing['softmax']})" if "softmax" in plan.missing else ""
        else:
            reading = "sampled answers"
        extra = f", and up to {most - fewest:,} to follow up split labels" if most > fewest else ""
        return (
            f"Asking {self.name} at {self._options.base_url}, reading {reading}.\n"
            f"Documents: {documents:,}. Requests: {fewest:,}{extra}"
            + ("; those in the cache are not sent." if self._server.cache else ".")
        )
