"""The share automated, the error among accepted texts, and each label's misses."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from review_queue.rates.estimates import Estimate
from review_queue.rates.sample import Sample, Tally


@dataclass(frozen=True)
class LabelRates:
    accepted: int
    """How many texts routing accepts under this label."""
    missed: Estimate
    """Of the texts whose verdict has this label, the share accepted under another."""
    wrongly_accepted: Estimate
    """Of the texts accepted under this label, the share whose verdict lacks it."""

    def as_json(self) -> dict[str, Any]:
        return {
            "accepted": self.accepted,
            "missed": self.missed.as_json(),
            "wrongly_accepted": self.wrongly_accepted.as_json(),
        }


@dataclass(frozen=True, kw_only=True)
class Rates:
    """The figures of the texts that one calibrator routed."""

    calibrator: str | None
    texts: int
    accepted: int
    """How many routing alone accepts. Some of them still go to a person, for the sample."""
    promised: int
    """How many of the accepted were routed under a guarantee."""
    sample: Sample
    error: Estimate
    """Of the accepted texts, the share whose verdict lacks their label."""
    by_label: dict[str, LabelRates]
    """The commonest in the sample's verdicts come first."""

    @property
    def automated(self) -> Estimate:
        """This share is counted. Its interval is for further texts of the same kind."""
        return Estimate.unweighted(self.accepted, self.texts)

    def of(self, label: str) -> LabelRates:
        return self.by_label.get(label, LabelRates(0, Estimate(), Estimate()))

    def against(self, label: str | None) -> Estimate:
        """The rate that a limit is on: this label's misses, or without a label the error."""
        return self.error if label is None else self.of(label).missed

    def as_json(self) -> dict[str, Any]:
        return {
            "calibrator": self.calibrator,
            "texts": self.texts,
            "accepted": self.accepted,
            "automated": self.automated.share if self.texts else None,
            "accepted_under_guarantee": self.promised,
            "sample": {x: getattr(self.sample, x) for x in ("labels", "waiting", "taught")},
            "error": self.error.as_json(),
            "labels": {label: rates.as_json() for label, rates in self.by_label.items()},
        }


def measure(tally: Tally, labels: Iterable[str] = ()) -> Rates:
    """The rates of one calibrator's texts. `labels` get a row even if no text has them."""
    sample = Sample(tally)
    accepted: Counter[str] = Counter()
    for row, n in tally.items():
        if row.would_accept:
            accepted[row.label] += n

    misses, errors = defaultdict(list), defaultdict(list)
    for row in sample.weights:
        for label in row.verdict:
            misses[label].append((row, row.would_accept and label not in row.labels))
        for label in row.labels if row.would_accept else ():
            errors[label].append((row, label not in row.verdict))
    by_label = {
        label: LabelRates(
            accepted[label],
            sample.estimate(misses[label]),
            sample.estimate(errors[label], accepted_only=True),
        )
        for label in sorted({*labels, *accepted, *misses})
    }
    return Rates(
        calibrator=next((row.calibrator for row in tally), None),
        texts=tally.total(),
        accepted=accepted.total(),
        promised=sum(n for row, n in tally.items() if row.would_accept and row.promised),
        sample=sample,
        error=sample.estimate(
            ((x, x.wrong) for x in sample.weights if x.would_accept), accepted_only=True
        ),
        by_label=dict(sorted(by_label.items(), key=lambda x: (-x[1].missed.of, -x[1].accepted))),
    )


def measure_each(tally: Tally, newest: str | None, labels: Iterable[str] = ()) -> list[Rates]:
    """The rates of each calibrator, since one's labels say nothing of another's errors.

    `newest` routed the text that came last, and is first. The others follow by their texts.
    """
    tallies: defaultdict[str | None, Tally] = defaultdict(Tally)
    for row, n in tally.items():
        tallies[row.calibrator][row] = n
    first = measure(tallies.pop(newest, Tally()), labels)
    others = sorted(map(measure, tallies.values()), key=lambda x: (-x.texts, x.calibrator or ""))
    return [first, *others]


def routed_by(calibrator: str | None, tally: Tally) -> Tally:
    return Tally({row: n for row, n in tally.items() if row.calibrator == calibrator})
