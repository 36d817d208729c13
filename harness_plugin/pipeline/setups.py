"""A task's setup: all that a worker on any machine needs to score its texts, but for keys."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from harness_plugin.backends import LOCAL
from harness_plugin.backends.protocol import Task
from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.label_set import LabelSet
from harness_plugin.core.settings import DEFAULT_MODEL, Settings
from harness_plugin.files.predictions_file import describe
from harness_plugin.pipeline import queueing

_KEYS = {"apikey", "authorization", "authtoken", "hftoken", "key", "token", "useauthtoken"}
_ONE_RUN_ONLY = {"calibrator", "predictions", "queue"}
"""Settings that name one machine's files, or a database and perhaps its password."""


class Setup(BaseModel):
    model_config = ConfigDict(frozen=True)

    label_set: LabelSet
    chat: bool = False
    model: str = LOCAL
    arguments: dict[str, Any] = {}
    """The model arguments that were given, both settings and the back end's own."""
    calibrator: Calibrator | None = None
    """From a file. It routes for as long as the queue has none of its own for the task."""

    @classmethod
    def read(cls, content: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise SecondlookError(
                f"The stored setup cannot be read: {describe(error)}. Upgrade secondlook, or run "
                "`secondlook setup` again."
            ) from None

    def content(self) -> dict[str, Any]:
        """As plain JSON, so that it compares equal to what the queue gives back."""
        # The digests of the texts that taught a calibrator would confirm one that was purged.
        digests = {"calibrator": {"fits": {"__all__": {"taught", "reserved"}}}}
        return json.loads(json.dumps(self.model_dump(exclude=digests), default=str))

    @property
    def task(self) -> Task:
        return Task(self.label_set, chat=self.chat)

    @property
    def model_name(self) -> str:
        if "base_url" in self.arguments:
            return f"{self.arguments.get('model', 'the model')} at {self.arguments['base_url']}"
        named = DEFAULT_MODEL if self.model in (LOCAL, "hf") else self.model
        return str(self.arguments.get("pretrained", named))


def storable_arguments(settings: Settings, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The model arguments that were given, less any key. A worker has those in its environment."""
    kept = {name: value for name, value in arguments.items() if not _is_key(name)}
    for name, value in kept.items():
        if isinstance(value, Mapping) and any(map(_is_key, value)):
            raise SecondlookError(
                f"The argument {name} seems to hold a key, and the queue stores none. "
                "Put the key in the environment variable SECONDLOOK_API_KEY."
            )
    return settings.model_dump(exclude_unset=True, exclude=_ONE_RUN_ONLY) | kept


def _is_key(name: object) -> bool:
    return str(name).lower().replace("_", "").replace("-", "") in _KEYS


def remember_setup(
    task: Task, model: str, arguments: Mapping[str, Any], settings: Settings
) -> str | None:
    """Let workers score this task as a run of `score` did. Returns a sentence if that is news."""
    if settings.queue == "off":
        return None
    from harness_plugin.pipeline.queueing.arrivals import store_setup  # It loads SQLAlchemy.

    name, db = task.label_set.name, queueing.database_url(settings)
    try:
        setup = Setup(
            label_set=task.label_set,
            chat=task.chat,
            model=model,
            arguments=storable_arguments(settings, arguments),
            calibrator=Calibrator.load(settings.calibrator) if settings.calibrator else None,
        )
        changed = store_setup(db, name, setup.content())
    except SecondlookError as error:
        return f"`secondlook work` was not told about this model. {error.message}"
    if not changed:
        return None
    return f"`secondlook work` will score texts posted to the task {name} in the same way."
