"""The one pipeline: document → back end → evidence → calibrator → routed prediction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from harness_plugin.backends.needs import calibrated_evidence, needed_evidence
from harness_plugin.backends.protocol import Backend, LanguageModel, Task
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.cross_fitting import MIN_LABELLED
from harness_plugin.calibration.predicting import Predicted, predict
from harness_plugin.core.label_set import fingerprint
from harness_plugin.core.records import Evidence, Prediction, ScoredDocument, Source
from harness_plugin.core.settings import Settings
from harness_plugin.files.documents import Document
from harness_plugin.pipeline.caching import Cache, R, Store
from harness_plugin.pipeline.screening import screened
from harness_plugin.pipeline.sharding import answer_shared

WINDOW = 256
"""Texts in one call of the model: enough for it to batch those of like length."""


class Pipeline:
    """A loaded model, its settings and the current calibrator. `predict` takes every step; a
    caller that streams a file, or whose questions come from lm-eval, takes them one by one."""

    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        calibrator: Calibrator | None,
        *,
        will_fit: bool = True,
    ) -> None:
        self.backend, self.settings, self._will_fit = backend, settings, will_fit
        self.use(calibrator)

    def use(self, calibrator: Calibrator | None) -> None:
        """Route with `calibrator` from now on, and gather the evidence that it needs. Without one,
        that depends on whether the texts have the gold labels to fit on."""
        if calibrator or not self._will_fit:
            fitted = [(fit.methods, fit.route_by) for fit in calibrator.fits] if calibrator else []
            needs = calibrated_evidence(self.settings, fitted)
        else:
            needs = needed_evidence(self.settings)
        self.backend.require(needs)
        self.calibrator, self.needs = calibrator, needs

    def predict(self, documents: Sequence[Document], task: Task) -> list[Prediction]:
        """One routed prediction for each document, in this process alone."""
        self._will_fit = has_enough_gold(documents)
        self.use(self.calibrator)
        cache: Cache[Evidence] = self.cache({}, self.source(task))
        texts = list(dict.fromkeys(_passage(document, task) for document in documents))
        with self.backend.reporting(len(texts), task):
            size = WINDOW * self.backend.windows_at_once
            for start in range(0, len(texts), size):
                self.answer(texts[start : start + size], task, cache, shared=False)
        return self.route(list(self.scored(documents, task, cache))).predictions

    def source(self, task: Task) -> Source:
        """What makes the task's evidence. It is an error if the calibrator does not hold for it."""
        source = self.backend.source_for(task)
        self.check(task.label_set.name, task.label_set.names, source)
        return source

    def check(
        self, task: str, labels: Sequence[str] | None, source: Source, group: str | None = None
    ) -> None:
        """Refuse, before any scoring, a calibrator that was fitted for something else."""
        if self.calibrator:
            carry = self.settings.carry_calidist
            self.calibrator.check(task, labels, source, group=group, carry_calidist=carry)

    def cache(self, store: Store[R], source: Source) -> Cache[R]:
        """The part of `store` that holds answers like those that this pipeline would give."""
        needs = sorted(self.needs)
        identity = fingerprint(source.model_dump_json(), self.backend.cache_identity, *needs)
        return Cache(store, identity)

    def answer(
        self,
        texts: Sequence[str],
        task: Task,
        cache: Cache[Evidence],
        *,
        shared: bool,
        progress: Callable[[str], object] = lambda text: None,
    ) -> None:
        """Put the evidence for each of the texts into `cache`. See `answer_shared`."""
        classify = partial(self.backend.classify, task=task)
        # Dealt out by length, the processes' shares take about the same time.
        answer_shared(sorted(texts, key=len), classify, cache, shared=shared, progress=progress)

    def scored(
        self, documents: Iterable[Document], task: Task, cache: Cache[Evidence]
    ) -> Iterator[ScoredDocument]:
        """The documents with the evidence that `answer` has put into `cache`."""
        fields, source = task.label_set.prediction_fields(), self.backend.source_for(task)
        prompt = task.label_set.question("") if isinstance(self.backend, LanguageModel) else None
        for document in documents:
            evidence = screened(cache[_passage(document, task)], document.text, prompt)
            yield ScoredDocument(**fields, **document._asdict(), source=source, evidence=evidence)

    def route(self, documents: Sequence[ScoredDocument]) -> Predicted[list[Prediction]]:
        return predict(documents, self.settings, self.calibrator)


def has_enough_gold(documents: Iterable[Document]) -> bool:
    """Whether methods can be fitted on them."""
    labelled = (document for document in documents if document.gold)
    return len(list(islice(labelled, MIN_LABELLED))) == MIN_LABELLED


def _passage(document: Document, task: Task) -> str:
    return task.label_set.passage(document.text, document.fields)
