"""Reads and writes predictions files, a line at a time. docs/formats.md describes the format."""

import math
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness_plugin.core.arrays import Floats
from harness_plugin.core.changed_labels import with_current_evidence
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.records import FORMAT, Evidence, Prediction
from harness_plugin.core.settings import suggest
from harness_plugin.core.trajectory_features import FEATURES
from harness_plugin.files.atomic import replacing
from review_queue.contract.text import json_line, json_object, read_lines
from review_queue.errors import BadLine

MAX_LINE = 32_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_predictions(path: str | PathLike[str]) -> Iterator[Prediction]:
    """Yield each line's prediction. An error names the file, the line and the cause."""
    return parse_lines(path, numbered_lines(path))


def numbered_lines(path: str | PathLike[str]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, as yet unchecked."""
    try:
        with Path(path).open("rb") as file:
            for number, line in enumerate(read_lines(file, longest=MAX_LINE), 1):
                if content := line.strip():
                    yield number, content
    except OSError as error:
        raise SecondlookError(f"Cannot read {path}: {error.strerror or error}.") from None
    except BadLine as error:
        raise _fault(path, error.number, error.fault) from None


def parse_lines(
    path: str | PathLike[str], lines: Iterable[tuple[int, str]]
) -> Iterator[Prediction]:
    """The predictions in some of `numbered_lines(path)`."""
    for number, line in lines:
        try:
            yield _parse(json_object(line, number))
        except BadLine as error:
            raise _fault(path, number, error.fault) from None
        except ValueError as error:
            raise _fault(path, number, str(error)) from None


def _fault(path: str | PathLike[str], number: int, cause: str) -> SecondlookError:
    if Path(path).suffix.lower() in (".csv", ".tsv") and number == 1:
        cause += " Export to a .jsonl file instead: a table has no evidence."
    return SecondlookError(f"{path}, line {number}: {cause}")


def rereadable(path: str | PathLike[str]) -> Path:
    """Refuse a pipe, which would look empty on a second reading."""
    if Path(path).exists() and not Path(path).is_file():
        raise SecondlookError(f"{path} is read more than once, so it must be an ordinary file.")
    return Path(path)


def write_predictions(path: str | PathLike[str], predictions: Iterable[Prediction]) -> int:
    """Write the whole file or leave `path` as it was. Return the number of lines."""
    count = 0
    with replacing(path) as file:
        for prediction in predictions:
            file.write(to_line(prediction) + "\n")
            count += 1
    return count


def to_line(prediction: Prediction) -> str:
    """The prediction as JSON on one line, without the line break."""
    return json_line(prediction.model_dump(exclude_none=True))


def describe(error: ValidationError) -> str:
    """The first fault that pydantic found, as a clause."""
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        return f"the field {field!r} is missing"
    if isinstance(first["input"], float) and math.isnan(first["input"]):
        return f"{field!r} is not valid (it is NaN)"
    cause = first["msg"].removeprefix("Value error, ")
    return f"{field!r} is not valid ({cause[0].lower()}{cause[1:]})" if field else cause


def _parse(fields: dict[str, Any]) -> Prediction:
    version = fields.get("format")
    if isinstance(version, int | float) and version > FORMAT:
        raise ValueError(
            f"its format is {version}, and this release reads format {FORMAT}. Upgrade secondlook."
        )
    if version != FORMAT:
        raise ValueError(f'it lacks "format": {FORMAT}, so it is not a prediction.')
    return checked_prediction(fields)


def checked_prediction(fields: dict[str, Any]) -> Prediction:
    """A line's fields as a prediction. A `ValueError` gives the cause as a clause."""
    try:
        prediction = Prediction.model_validate(with_current_evidence(fields))
    except ValidationError as error:
        raise ValueError(f"{describe(error)}.") from None
    _check_names(prediction)
    _check_labels(prediction)
    if prediction.evidence:
        _check_evidence(prediction.evidence, len(prediction.labels))
    return prediction


def _check_names(prediction: Prediction) -> None:
    """A text may be cut in the middle of an emoji, but names are printed and stored."""
    names = {
        "task": prediction.task,
        "labels": "".join(prediction.labels),
        "group": prediction.group,
        "method": "".join(
            [prediction.method or "", prediction.route_by or "", *prediction.methods]
        ),
        "reason": prediction.reason,
        "source": prediction.source and prediction.source.model + prediction.source.prompt,
    }
    for field, name in names.items():
        if name and _SURROGATE.search(name):
            raise ValueError(f"{field!r} has half a character (a lone surrogate). Remove it.")


def _check_labels(prediction: Prediction) -> None:
    labels = prediction.labels
    if not labels:
        raise ValueError("'labels' is empty. List the possible labels.")
    named = [("gold", label) for label in prediction.gold or ()]
    named += [("label", prediction.label)] if prediction.label else []
    for name, answer in prediction.methods.items():
        named.append((f"{name}'s label", answer.label))
        if answer.probs is not None and len(answer.probs) != len(labels):
            raise ValueError(f"{name} has {len(answer.probs)} probs for {len(labels)} labels.")
    for field, label in named:
        if label not in labels:
            raise ValueError(f"{field} {label!r} is not among 'labels'. {suggest(label, labels)}")


def _check_evidence(evidence: Evidence, labels: int) -> None:
    shapes: dict[str, tuple[Floats, tuple[int, ...]]] = {}
    if evidence.loglikelihoods is not None:
        shapes["loglikelihoods"] = (evidence.loglikelihoods, (labels,))
    if votes := evidence.votes:
        shapes["votes.probs"] = (votes.probs, (len(votes.tokens),))
        shapes["votes.cosines"] = (votes.cosines, (len(votes.tokens), labels))
    if evidence.features is not None:
        shapes["features"] = (evidence.features, (*evidence.features.shape[:1], len(FEATURES)))
    if evidence.hidden is not None:
        shapes["hidden"] = (evidence.hidden, (evidence.hidden.size,))
    for name, (array, expected) in shapes.items():
        if array.shape != expected:
            raise ValueError(
                f"evidence.{name} has the shape {array.shape}, not {expected}. If 'labels' was "
                "edited, score the text again."
            )
    indices = [index for index in evidence.samples or () if index != -1]  # −1 named no label.
    indices += [] if evidence.rest is None else [evidence.rest]
    indices += [evidence.stated.answer] if evidence.stated else []
    indices += [index for x in evidence.distracted or () for index in (x.hinted, x.answer)]
    if outside := [index for index in indices if not 0 <= index < labels]:
        raise ValueError(f"the evidence names label {outside[0]}, but there are {labels} labels.")
    if questions := evidence.questions:
        if len(questions) != labels or evidence.rest is None or not any(questions):
            raise ValueError("evidence.questions does not fit 'labels'. Score the text again.")
        for question in filter(None, questions):
            _check_evidence(question, 2)
