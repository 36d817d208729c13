"""A model that has been given its label set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet, fingerprint
from harness_plugin.core.questions import Model, Question
from harness_plugin.core.records import Evidence, Prediction
from harness_plugin.core.settings import Settings
from harness_plugin.files.documents import Document

LOCAL, SERVED = "calibrated_hf", "calibrated_api"
WINDOW = 256
"""Texts in one call of the model: enough for it to batch those of like length."""

_ONLY_SPEED = {"batch_size", "max_batch_size", "device", "num_concurrent", "timeout", "max_retries"}


def model_type(model: str, arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Read `model` as one of our two model types, or else as the name of a local model."""
    if model == SERVED:
        return SERVED, dict(arguments)
    if "base_url" in arguments:
        raise SecondlookError(
            f"base_url is for a served model. Use the model type {SERVED}, and give the server's "
            "name for its model as the argument model=NAME."
        )
    if model in (LOCAL, "hf"):
        return LOCAL, dict(arguments)
    if arguments.get("pretrained", model) != model:
        raise SecondlookError(
            f"Two models are named, {model!r} and pretrained={arguments['pretrained']}. Keep one."
        )
    return LOCAL, {**arguments, "pretrained": model}


class Scorer:
    """Asks as the lm-eval tasks do, so that both give the same evidence under the same source."""

    def __init__(
        self,
        label_set: LabelSet,
        settings: Settings,
        model: str,
        arguments: Mapping[str, Any],
        *,
        chat: bool = False,
    ) -> None:
        self._label_set = label_set
        self._settings = settings
        self._fields = label_set.prediction_fields()
        self._kind, arguments = model_type(model, arguments)
        self._chat = chat and self._kind == LOCAL  # a server applies its own template
        self._model: Any = _load(self._kind, settings, arguments)
        self.source = self._model.source(label_set.fingerprint(chat=self._chat))
        self._question("")  # fails now for a model without a chat template
        self.identity = fingerprint(
            self.source.model_dump_json(),
            repr((settings.methods, settings.methods and bool(settings.calibrator))),
            repr(sorted((k, repr(v)) for k, v in arguments.items() if k not in _ONLY_SPEED)),
        )
        """Differs between two runs that may not share their answers."""

    def check(self, calibrator: Calibrator | None) -> None:
        if calibrator is not None:
            calibrator.check(
                self._label_set.name,
                self._label_set.names,
                self.source,
                carry_calidist=self._settings.carry_calidist,
            )

    def run(self, count: int) -> AbstractContextManager[object]:
        """Around all calls of `answer`, so that a served model reports its cost only once."""
        if self._kind == SERVED and count:
            return self._model.run(count, self._question(""))
        return nullcontext()

    def answer(self, texts: Sequence[str]) -> Iterator[tuple[str, Evidence]]:
        if texts:
            for index, evidence in self._model.answer([self._question(text) for text in texts]):
                yield texts[index], evidence

    def raw(self, document: Document, evidence: Evidence) -> Prediction:
        """The prediction before any method has answered."""
        return Prediction(
            **self._fields,
            id=document.id,
            text=document.text,
            gold=document.gold,
            label="",
            confidence=0,
            source=self.source,
            evidence=evidence,
        )

    def _question(self, text: str) -> Question:
        question = self._label_set.question(text)
        return self._model.chat(question) if self._chat else question


def _load(kind: str, settings: Settings, arguments: Mapping[str, Any]) -> Model:
    if kind == SERVED:
        from harness_plugin.backends.openai.served_model import ServedModel

        return ServedModel.load(settings, **arguments)
    from harness_plugin.backends.hf.local_model import LocalModel

    return LocalModel.load(settings, **arguments)
