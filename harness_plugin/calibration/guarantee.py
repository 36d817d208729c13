"""A guarantee, and how `fit` proves one on a sample that it looks at once (Learn-then-Test)."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from harness_plugin.calibration.ladder import Ladder
from harness_plugin.calibration.limits import Limits, OpenShare
from harness_plugin.calibration.rules import Rule, Scores
from harness_plugin.calibration.tallies import Tally
from harness_plugin.core.arrays import Bools
from harness_plugin.core.records import Probability
from harness_plugin.methods import Parameters


@dataclass(frozen=True)
class Sample:
    """Uniformly sampled texts whose labels did not teach the model that scored them."""

    scores: Scores
    gold: Bools
    """(texts, labels)."""

    def __len__(self) -> int:
        return len(self.scores)

    def tally(self, ladder: Ladder) -> Tally:
        return Tally.of(self.scores, self.gold, ladder.rules, ladder.limits)

    def accepted(self, rule: Rule) -> Bools:
        return self.scores.first_accepting([rule]) == 0

    def outcomes(self, rule: Rule, label: str | None) -> tuple[int, int]:
        """The errors and the accepted texts, or the misses and the examples of `label`."""
        accepted, answer = self.accepted(rule), self.scores.answer
        if label is None:
            wrong = ~self.gold[range(len(self)), answer]
            return int((accepted & wrong).sum()), int(accepted.sum())
        column = self.scores.labels.index(label)
        examples = self.gold[:, column]
        return int((examples & accepted & (answer != column)).sum()), int(examples.sum())


class Guarantee(Parameters):
    """With probability `confidence`, the rule keeps `max_error` and every limit of `max_miss`."""

    threshold: Probability
    """The lowest confidence that is accepted."""
    cutoffs: dict[str, Probability] = Field(default_factory=dict)
    max_error: OpenShare | None
    max_miss: dict[str, OpenShare] = Field(default_factory=dict)
    confidence: OpenShare
    always_review: list[str] | None = None
    """The labels that went to a person in the test. Format 1 does not say."""
    tested: int
    """Uniformly sampled labels that took no part in fitting."""
    accepted: int
    """How many of them the rule accepts."""
    errors: int
    """How many of those were wrong."""
    misses: dict[str, tuple[int, int]] = Field(default_factory=dict)
    """For each label of `max_miss`, its misses and its examples among them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cutoffs.keys() != self.max_miss.keys():
            raise ValueError("each miss limit needs a cutoff")
        return self

    @classmethod
    def of(cls, rule: Rule, limits: Limits, test: Sample, always_review: Iterable[str]) -> Self:
        errors, accepted = test.outcomes(rule, None)
        return cls(
            **rule.model_dump(),
            **limits.model_dump(),
            always_review=sorted(always_review),
            tested=len(test),
            accepted=accepted,
            errors=errors,
            misses={label: test.outcomes(rule, label) for label in limits.max_miss},
        )

    @property
    def rule(self) -> Rule:
        return Rule(threshold=self.threshold, cutoffs=self.cutoffs)

    @property
    def limits(self) -> Limits:
        return Limits(max_error=self.max_error, max_miss=self.max_miss, confidence=self.confidence)

    def covers(self, always_review: Collection[str] | None) -> bool:
        """Whether a line with these marked labels is routed as the test's were."""
        return self.always_review is None or set(self.always_review) == set(always_review or ())

    def sentence(self, always_review: Iterable[Collection[str]]) -> str:
        """What holds for lines whose label sets mark these labels."""
        for marked in sorted(map(sorted, always_review)):
            if not self.covers(marked):
                return (
                    "The guarantee has ended, and nothing is guaranteed: it was proven with "
                    f"always_review on {_listed(self.always_review)}, and the label set now has it "
                    f"on {_listed(marked)}. Change that back, or run `secondlook learn` or "
                    "`secondlook fit` again."
                )
        if self.always_review is None:
            return (
                f"Guaranteed: with {self.limits}, provided that always_review is as it was at the "
                "fit. A calibrator of release 0.1 cannot check that."
            )
        return f"Guaranteed: with {self.limits}."

    def counts(self) -> str:
        """What the test saw, as a clause."""
        parts = [f"{self.errors:,} of {self.accepted:,} accepted texts were wrong"]
        parts += [f"{x:,} of {n:,} {y!r} texts were missed" for y, (x, n) in self.misses.items()]
        return ", and ".join(parts)


def prove(test: Sample, limits: Limits, always_review: Iterable[str]) -> Guarantee | None:
    """The most lenient rule that exact binomial tests pass, if any does."""
    if not len(test):
        return None
    ladder = Ladder.lay_out(test.scores, limits)
    weakest = test.tally(ladder).evidence_once().min(axis=0)
    if (last := int(ladder.climb(weakest, 1 - limits.confidence))) < 0:
        return None
    return Guarantee.of(ladder.rules[last], limits, test, always_review)


def _listed(labels: Collection[str] | None) -> str:
    return ", ".join(map(repr, labels)) if labels else "no label"
