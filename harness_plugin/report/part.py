"""The predictions of one task, or of one lm-eval group, as the report's sections need them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from harness_plugin.calibration.sampling import from_queue
from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.core.pool import LabelLists
from harness_plugin.core.records import Prediction
from harness_plugin.metrics.all_figures import answers_of, is_right, methods_of
from harness_plugin.report.line_rows import guarantee_in, labelled_throughout, route_of, row_of
from harness_plugin.report.neighbours import Neighbours
from review_queue.contract.routes import Reason
from review_queue.rates import FEWEST, Rates, Row, Sample, Tally, measure_each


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
    newest_calibrator: str | None = None
    """That of the last line. An export has its items in the order in which they came."""

    def add(self, prediction: Prediction) -> None:
        self.labels.add(prediction.labels)
        self.newest_calibrator = prediction.calibrator
        evidence = prediction.evidence
        if evidence and evidence.votes and self.labels.classes:
            self.neighbours.add(evidence.votes, prediction.labels)
        # These are most of a line's size, and are not needed again.
        large = dict.fromkeys(("votes", "hidden", "questions"))
        evidence = evidence and evidence.model_copy(update=large)
        dropped = dict.fromkeys(("explanation", "guidelines", "descriptions", "table"))
        self.predictions.append(prediction.model_copy(update=dropped | {"evidence": evidence}))

    @cached_property
    def with_gold(self) -> list[Prediction]:
        return [p for p in self.predictions if p.gold]

    @cached_property
    def from_queue(self) -> int:
        """How many of the gold labels are verdicts."""
        return sum(map(from_queue, self.predictions))

    @property
    def decided_only(self) -> bool:
        """Whether this is an export without the accepted items and those that wait."""
        return self.from_queue == len(self.predictions)

    @cached_property
    def guarantee(self) -> str | None:
        return next(filter(None, map(guarantee_in, self.predictions)), None)

    @property
    def no_person(self) -> int:
        """In an export, the texts whose label the model gave."""
        return sum((p.model_extra or {}).get("decided_by") == "model" for p in self.predictions)

    def where_routed(self, prediction: Prediction) -> str:
        route = route_of(prediction)
        if route.would_accept and route.needs_person and route.reason != Reason.NO_GUARANTEE:
            return "accepted by routing, then checked"
        return "sent to review" if route.needs_person else "accepted"

    @cached_property
    def routed(self) -> bool:
        return any(p.route for p in self.predictions)

    @cached_property
    def all_labelled(self) -> set[str]:
        return labelled_throughout(self.predictions)

    @cached_property
    def rows(self) -> list[Row]:
        """One for each prediction."""
        return [row_of(p, all_labelled=p.task in self.all_labelled) for p in self.predictions]

    @cached_property
    def by_calibrator(self) -> list[Rates]:
        return measure_each(
            Tally(self.rows),
            None if self.guarantee else self.newest_calibrator,
            self.labels.classes or (),
        )

    @property
    def rates(self) -> Rates:
        return self.by_calibrator[0]

    @property
    def random(self) -> bool:
        """Whether the random labels are enough to judge the methods by. If they are not, all gold
        labels do that, and describe their own texts alone."""
        return self.rates.sample.labels >= min(FEWEST, len(self.with_gold))

    @cached_property
    def line_weights(self) -> Floats:
        """How many documents each line's gold label stands for. It is 0 for one that is unused."""
        if not self.random:
            return np.array([bool(p.gold) for p in self.predictions], float)
        return np.array([self.rates.sample.weights.get(row, 0) for row in self.rows], float)

    @cached_property
    def labelled(self) -> list[Prediction]:
        """The predictions by which the methods are judged."""
        return list(compress(self.predictions, self.line_weights))

    @cached_property
    def weights(self) -> Floats:
        return self.line_weights[self.line_weights > 0]

    @cached_property
    def sample(self) -> Sample:
        """The labels behind accuracy, precision and recall. Verdicts outside the audit sample are
        never among them, since routing chose those texts for being hard."""
        if self.random or self.from_queue:
            return self.rates.sample
        given = (row for row in self.rows if row.verdict)
        return Sample(Tally(x._replace(sampled=True, sample_rate=1, held_out=True) for x in given))

    @cached_property
    def models(self) -> list[str]:
        return sorted({p.source.model for p in self.predictions if p.source})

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
            (answer.confidence, is_right(answer, p.gold), weight)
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
