"""One task's model in a worker: claimed texts in, lines of a predictions file out."""

import secrets
from collections.abc import Sequence

from harness_plugin.backends.protocol import Backend
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.changed_labels import with_current_evidence
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import Evidence, Prediction, ScoredDocument
from harness_plugin.core.settings import Settings
from harness_plugin.files.documents import Document
from harness_plugin.files.predictions_file import to_line
from harness_plugin.files.spelling import tidy
from harness_plugin.pipeline.caching import Cache
from harness_plugin.pipeline.queueing.arrivals import Claimed, LiveQueue
from harness_plugin.pipeline.setups import Setup
from harness_plugin.pipeline.stages import Pipeline
from review_queue.contract.routes import Reason

NO_CUTOFF = Reason.NO_GUARANTEE.value


class Scorer:
    """Routes each text by a stored cutoff, so that its route never depends on its batch."""

    def __init__(self, setup: Setup, backend: Backend, queue: LiveQueue) -> None:
        self._setup, self._task, self._queue = setup, setup.task, queue
        self._name = setup.label_set.name
        # A review rate is a share of a whole file. `learn` turns it into a cutoff.
        given = {name: value for name, value in setup.arguments.items() if name != "review_rate"}
        self._settings = Settings.take(given)[0]
        self._pipeline = Pipeline(backend, self._settings, None, will_fit=False)
        self._current = queue.current_calibrator(self._name, None)
        self._changes = queue.label_changes(self._name)
        self._adopt()

    def lines(self, claimed: Sequence[Claimed]) -> dict[int, str]:
        """Each text's prediction, by its number."""
        pipeline, task = self._pipeline, self._task
        pipeline.backend.require(pipeline.needs)  # Another task may have used the model since.
        # Tidied as `score` and `import` do it, or they would take an export for other texts.
        documents = [
            Document(x.id, tidy(x.text), fields=x.fields or None, priority=x.priority or None)
            for x in claimed
        ]
        cache: Cache[Evidence] = Cache({}, "")
        passages = [task.label_set.passage(x.text, x.fields) for x in documents]
        for passage, text in zip(passages, claimed, strict=True):
            if text.given_up:
                cache[passage] = Evidence(failure=text.given_up)
        pipeline.answer(list(dict.fromkeys(passages)), task, cache, shared=False)
        scored = list(pipeline.scored(documents, task, cache))
        self.follow_queue()  # The rule may have been tightened meanwhile.
        predictions = pipeline.route(list(map(self._with_todays_labels, scored))).predictions
        return {x.number: self._line(p) for x, p in zip(claimed, predictions, strict=True)}

    def try_out(self) -> None:
        """Raise if even a harmless text cannot be scored. No cache has the answer to this one."""
        text = f"Thank you for order {secrets.randbelow(10**9)}."
        self.lines([Claimed(number=0, id="0", text=text, fields=None, priority=0, given_up=None)])

    def _line(self, prediction: Prediction) -> str:
        if not self.has_cutoff and prediction.reason == Reason.LOW_CONFIDENCE:
            prediction = prediction.model_copy(update={"reason": NO_CUTOFF})
        return to_line(prediction)

    def _with_todays_labels(self, document: ScoredDocument) -> ScoredDocument:
        """The model keeps its prompt when labels change, and the calibrator knows the new ones."""
        if not self._changes:
            return document
        line = self._changes.line(document.model_dump(exclude_none=True) | {"label": ""})
        del line["label"]
        return ScoredDocument.model_validate(with_current_evidence(line))

    def follow_queue(self) -> None:
        """Take up the calibrator that is in force now, and the task's labels as they now are."""
        current = self._queue.current_calibrator(self._name, self._current)
        changes = self._queue.label_changes(self._name)
        if current is not self._current or changes != self._changes:
            self._current, self._changes = current, changes
            self._adopt()

    def _adopt(self) -> None:
        """Route by the queue's calibrator, or else the setup's. With neither, a person decides."""
        current = self._current
        calibrator = current.calibrator if current else self._setup.calibrator
        self.objection: str | None = None
        try:
            self.has_cutoff = calibrator is not None and self._has_rule(calibrator)
        except SecondlookError as error:
            self.objection = error.message
            calibrator, self.has_cutoff = None, False
        update = {} if self.has_cutoff else {"review_rate": 1.0}
        self._pipeline.settings = self._settings.model_copy(update=update)
        self._pipeline.use(calibrator)

    def _has_rule(self, calibrator: Calibrator) -> bool:
        self._pipeline.use(calibrator)  # The source may depend on what is gathered.
        labels = self._changes.labels(self._task.label_set.names)
        source = self._pipeline.backend.source_for(self._task)
        carry = self._settings.carry_calidist
        fit = calibrator.check(self._name, labels, source, carry_calidist=carry)
        return fit.rule is not None
