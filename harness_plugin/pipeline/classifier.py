"""The Python API. docs/your-own-data.md shows it in use."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from harness_plugin.backends import LOCAL, load_backend
from harness_plugin.backends.protocol import Task
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.records import Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.python_lists import listed_documents, strings
from harness_plugin.pipeline import queueing
from harness_plugin.pipeline.arguments import from_names, instructed, with_harmless
from harness_plugin.pipeline.stages import Pipeline


class Classifier:
    """A model that is loaded once, and then scores texts as `secondlook score` does.

    Args:
        labels: the labels' names, or a label set.
        instruction: one multiple-choice question, in place of the label set's own.
        harmless: the label that needs no action.
        model: a model's name on huggingface.co, its folder, or "calibrated_api".
        calibrator: a file from `secondlook fit`.
        apply_chat_template: whether to ask in a local model's chat template.
        **model_args: the same as `--model-args`, such as `device` or `review_rate`.

    Raises:
        SecondlookError: for any bad argument, here or in a method. The message names the fix.
    """

    def __init__(
        self,
        labels: Sequence[str] | LabelSet,
        *,
        instruction: str | None = None,
        harmless: str | None = None,
        model: str | PathLike[str] = LOCAL,
        calibrator: str | PathLike[str] | None = None,
        apply_chat_template: bool = False,
        **model_args: Any,
    ) -> None:
        if isinstance(labels, LabelSet):
            label_set = with_harmless(instructed(labels, instruction), harmless)
        else:
            label_set = from_names(strings(labels, "labels"), instruction, harmless)
        if "predictions" in model_args:
            raise SecondlookError("A Classifier writes no file. Use write_predictions.")
        path = None if calibrator is None else fspath(calibrator)
        settings, arguments = Settings.take(model_args | {"calibrator": path})
        fitted = None if path is None else Calibrator.load(path)
        self._task = Task(label_set, chat=apply_chat_template)
        backend = load_backend(fspath(model), settings, arguments)
        self._pipeline = Pipeline(backend, settings, fitted, will_fit=False)
        self._pipeline.source(self._task)  # A calibrator that does not hold is refused now.

    def score(
        self,
        texts: Iterable[str],
        *,
        ids: Iterable[str] | None = None,
        gold: Iterable[str | Sequence[str] | None] | None = None,
        fields: Iterable[Mapping[str, Any] | None] | None = None,
        priority: Iterable[float | None] | None = None,
    ) -> list[Prediction]:
        """Return one routed prediction for each text, in their order.

        Until a calibrator has a threshold, the least confident `review_rate` of these texts go
        to review, and at least one. So score many at a time, or fit with `--max-error`.

        Args:
            texts: the texts, none of them empty.
            ids: a unique id for each text. Without them, ids are made from the texts.
            gold: each text's right label or labels, or None where they are not known.
            fields: each text's other columns, by name. They go to the queue and its exports.
            priority: a number for each text. The highest is reviewed first.
        """
        documents = listed_documents(
            self._task.label_set,
            texts,
            ids=ids,
            gold=gold,
            fields=fields,
            priority=priority,
        )
        return self._pipeline.predict(documents, self._task)

    def enqueue(self, predictions: Iterable[Prediction]) -> str:
        """Store predictions in the review queue that `queue=` or SECONDLOOK_DB names, and return
        a sentence on what was stored."""
        return queueing.enqueue(predictions, self._pipeline.settings) or "The queue is off."
