"""The predictions of one task, or of one lm-eval group, as the report's sections need them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harness_plugin.calibration.sampling import label_weights
from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.pool import LabelLists
from harness_plugin.core.records import Prediction
from harness_plugin.metrics.all_figures import answers_of, methods_of
from harness_plugin.report.neighbours import Neighbours


class Marks(NamedTuple):
    """One method's answers to the labelled documents."""

    confidence: Floats
    right: Bools
    weights: Floats


@dataclass
class Part:
    name: str
    predictions: list[Prediction] = field(default_factory=list)
    labels: LabelLists = field(default_factory=LabelLists)
    neighbours: Neighbours = field(default_factory=Neighbours)

    def add(self, prediction: Prediction) -> None:
        self.labels.add(prediction.labels)
        evidence = prediction.evidence
        if evidence and evidence.votes and self.labels.classes:
            self.neighbours.add(evidence.votes, prediction.labels)
        # These are most of a line's size, and are not needed again.
        evidence = evidence and evidence.model_copy(update={"votes": None, "hidden": None})
        dropped = dict.fromkeys(("explanation", "guidelines", "descriptions"))
        self.predictions.append(prediction.model_copy(update=dropped | {"evidence": evidence}))

    @cached_property
    def labelled(self) -> list[Prediction]:
        return [p for p in self.predictions if p.gold]

    @cached_property
    def weights(self) -> Floats:
        """How many documents each labelled one stands for. Moderators see mostly doubtful ones."""
        return np.array(self.line_weights, float)[[bool(p.gold) for p in self.predictions]]

    @cached_property
    def line_weights(self) -> list[float]:
        return label_weights(self.predictions)

    @cached_property
    def right(self) -> Bools:
        """For each labelled document, whether the answer that routing used is right."""
        return np.array([p.label in (p.gold or ()) for p in self.labelled], bool)

    @cached_property
    def methods(self) -> list[str]:
        return methods_of(self.predictions)

    @cached_property
    def routed_by(self) -> str | None:
        used = Counter(p.method for p in self.predictions if p.method in self.methods)
        return max(
            sorted(used, key=str), key=used.__getitem__, default=next(iter(self.methods), None)
        )

    def confidences(self, method: str) -> Floats:
        answers = (answers_of(p).get(method) for p in self.predictions)
        return np.array([answer.confidence for answer in answers if answer])

    def marks(self, method: str) -> Marks | None:
        rows = [
            (answer.confidence, answer.label in (p.gold or ()), weight)
            for p, weight in zip(self.labelled, self.weights, strict=True)
            if (answer := answers_of(p).get(method))
        ]
        return Marks(*map(np.array, zip(*rows, strict=True))) if rows else None


def split(predictions: Iterable[Prediction]) -> list[Part]:
    parts: dict[str, Part] = {}
    for prediction in predictions:
        name = prediction.group or prediction.task
        parts.setdefault(name, Part(name)).add(prediction)
    for part in parts.values():
        part.predictions.sort(key=lambda p: (p.task, p.id))
    return [parts[name] for name in sorted(parts)]
