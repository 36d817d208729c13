"""The calibrator file: fitted methods as versioned JSON, and the checks on their use."""

import hashlib
import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationError, field_validator, model_validator

from harness_plugin.calibration.guarantee import Guarantee
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.pool import difference
from harness_plugin.core.records import Probability, Source
from harness_plugin.files.atomic import replacing
from harness_plugin.files.predictions_file import describe
from harness_plugin.methods import Method, Parameters
from harness_plugin.methods.registry import METHOD_CLASSES, read_method

FORMAT = 2
"""Release 0.1 wrote format 1, which is still read. It knew no miss limits, and would misroute."""
_REFIT = "Write it again with `secondlook fit`."


class Fit(Parameters):
    """What was fitted for one task, or for the subtasks of a group."""

    sources: Annotated[dict[str, Source | None], Field(min_length=1)]
    """By task. None where the predictions came from another classifier."""
    group: str | None = None
    labels: list[str] | None
    """None where they differ by question."""
    ragged: bool = False
    """Whether a question may offer only some of `labels`, or offer them in another order."""
    labelled: int
    """The number of labels that it learned from."""
    route_by: str | None
    guarantee: Guarantee | None = None
    unproven: Rule | None = None
    """What routes where there is no guarantee. Without either, `review_rate` does."""
    taught: Annotated[str, Field(pattern="^([0-9a-f]{8})*$")] | None = None
    """`text_digests` of the texts whose labels it was given. Format 1 does not say."""
    reserved: tuple[Probability, Probability] | None = None
    """Where chosen texts taught it, the others of their run are no fair sample, except for those
    whose `side_draw` is at least the first number and whose `audit_draw` is below the second."""
    digest: Annotated[str, Field(pattern="^([0-9a-f]{12})?$")] = ""
    """Its name. It follows from how it routes, so it outlasts a guarantee that is withdrawn."""
    left_out: dict[str, str] = Field(default_factory=dict)
    methods: dict[str, SerializeAsAny[Method]]

    @field_validator("methods", mode="before")
    @classmethod
    def _read_methods(cls, methods: Any) -> Any:
        if not isinstance(methods, dict):
            return methods
        read = {}
        for name, parameters in methods.items():
            if name not in METHOD_CLASSES:
                raise ValueError(f"this release does not know the method {name!r}")
            try:
                read[name] = read_method(name, parameters)
            except ValidationError as error:
                raise ValueError(f"in {name}, {describe(error)}") from None
        return read

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.route_by is not None and self.route_by not in self.methods:
            raise ValueError(f"it routes by {self.route_by}, which it does not have")
        for name, method in self.methods.items():
            if any(len(values) != len(self.labels or ()) for values in method.per_label()):
                raise ValueError(f"{name} was fitted for another number of labels")
        if self.rule and not self.rule.cutoffs.keys() <= set(self.labels or ()):
            raise ValueError("it has a cutoff for a label that it does not have")
        if not self.digest:
            routing = self.model_dump(include={"sources", "labels", "route_by", "methods"})
            content = json.dumps([routing, self.rule and self.rule.model_dump()], sort_keys=True)
            vars(self)["digest"] = hashlib.sha256(content.encode()).hexdigest()[:12]
        return self

    @property
    def rule(self) -> Rule | None:
        return self.guarantee.rule if self.guarantee else self.unproven

    def taught_digests(self) -> set[str]:
        taught = self.taught or ""
        return {taught[start : start + 8] for start in range(0, len(taught), 8)}

    def routing_by(self, rule: Guarantee | Rule | None) -> "Fit":
        """The same methods under another rule, and so with another name."""
        proven = isinstance(rule, Guarantee)
        rules = {"guarantee": rule if proven else None, "unproven": None if proven else rule}
        return Fit.model_validate(vars(self) | rules | {"digest": ""})

    def covers(self, task: str, source: Source | None, group: str | None) -> bool:
        """Whether it is meant for this task: by name, by group, or as the same question."""
        prompts = {known.prompt for known in self.sources.values() if known}
        same_question = self.labels is not None and source is not None and source.prompt in prompts
        return task in self.sources or same_question or (group is not None and group == self.group)

    def objection(
        self, task: str, labels: Sequence[str] | None, source: Source | None
    ) -> str | None:
        """What it was fitted for, where that is not what it is given."""
        return self._other_labels(labels) or self.other_source(source, self.sources.get(task))

    def other_source(self, source: Source | None, known: Source | None = None) -> str | None:
        """Compare with `known`; without it, compare the model and settings only."""
        own = known or next((x for x in self.sources.values() if x), None)
        if own is None or source is None:
            if own is source:
                return None
            if own is None:
                return "another classifier's predictions"
            return f"the model {own.model!r}, and these predictions do not name their source"
        return difference(
            own, source if known else source.model_copy(update={"prompt": own.prompt})
        )

    def _other_labels(self, labels: Sequence[str] | None) -> str | None:
        if self.labels is None:
            return None
        if labels is None:
            return None if self.ragged else "one list of labels, not labels that differ by question"
        if added := [label for label in labels if label not in self.labels]:
            return f"another label list, without {_first_few(added)}"
        if self.ragged or list(labels) == self.labels:
            return None
        if dropped := [label for label in self.labels if label not in labels]:
            return f"another label list, which also has {_first_few(dropped)}"
        return "the same labels in another order"


class Calibrator(Parameters):
    """What `secondlook fit` learned, for one or more tasks."""

    format: int = FORMAT
    kind: Literal["calibrator"] = "calibrator"
    fits: list[Fit] = Field(min_length=1)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                # Predictions files can be huge, and are easily given in a calibrator's place.
                if b'"task"' in file.peek(64)[:64]:
                    raise SecondlookError(f"{path} is a predictions file, not a calibrator.")
                content = json.load(file)
        except OSError as error:
            raise SecondlookError(f"Cannot read the calibrator {path}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise SecondlookError(
                f"The calibrator {path} is truncated or is not JSON ({error}). {_REFIT}"
            ) from None
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int | float) and version > FORMAT:
            raise SecondlookError(
                f"The calibrator {path} has the newer format {version}, and this release reads "
                f"formats up to {FORMAT}. Upgrade secondlook."
            )
        if version not in range(1, FORMAT + 1) or content.get("kind") != "calibrator":
            raise SecondlookError(f"{path} is not a calibrator. `secondlook fit` writes one.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise SecondlookError(
                f"The calibrator {path} is damaged: {describe(error)}. {_REFIT}"
            ) from None

    def save(self, path: str | PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(json.dumps(self.model_dump() | {"format": FORMAT}, indent=1) + "\n")

    def check(
        self,
        task: str,
        labels: Sequence[str] | None,
        source: Source | None,
        *,
        group: str | None = None,
        carry_calidist: bool = False,
    ) -> Fit:
        """Return the fit for this task, or raise SecondlookError with the reason.

        `labels` is None where they differ by question. With `carry_calidist`, a task that has no
        fit of its own gets CaliDist's parameters from the task with the most labels.
        """
        meant = [fit for fit in self.fits if task in fit.sources]
        meant = meant or [fit for fit in self.fits if fit.covers(task, source, group)]
        objections = [fit.objection(task, labels, source) for fit in meant]
        if None in objections:
            return meant[objections.index(None)]
        if carry_calidist:
            return self._carried(task, source)
        if objections:
            raise SecondlookError(
                f"The calibrator does not hold for {task}: it was fitted for {objections[0]}. "
                "Score as it was fitted, or fit a new one with `secondlook fit`."
            )
        tasks = _first_few([name for fit in self.fits for name in fit.sources])
        raise SecondlookError(
            f"The calibrator was fitted for {tasks}, with other prompts or labels than {task!r}. "
            "Fit one for this task, or carry only CaliDist's α and β over with carry_calidist."
        )

    def _carried(self, task: str, source: Source | None) -> Fit:
        donors = [fit for fit in self.fits if "calidist" in fit.methods]
        if not donors:
            raise SecondlookError(f"The calibrator has no CaliDist parameters to carry to {task}.")
        donor = max(donors, key=lambda fit: (fit.other_source(source) is None, fit.labelled))
        if objection := donor.other_source(source):
            raise SecondlookError(
                f"CaliDist cannot be carried to {task}: it was fitted for {objection}."
            )
        why = "only CaliDist is carried over from another task"
        return Fit(
            sources={task: source},
            labels=None,
            labelled=donor.labelled,
            route_by=None,
            left_out={name: why for name in METHOD_CLASSES if name != "calidist"},
            methods={"calidist": donor.methods["calidist"]},
        )


def _first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more
