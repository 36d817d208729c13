"""The guarantee that `fit` gives a calibrator, about texts like those that it tested."""

from collections.abc import Collection, Iterable
from typing import Self

from pydantic import Field, model_validator

from harness_plugin.calibration.limits import Limits, OpenShare
from harness_plugin.calibration.risk_control.fallback import FallbackProcedure
from harness_plugin.calibration.risk_control.fixed_sample import Sample
from harness_plugin.calibration.rules import Rule
from harness_plugin.core.records import Probability
from harness_plugin.methods import Parameters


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
                    f"on {_listed(marked)}. Change that back, or run `secondlook fit` again."
                )
        if self.always_review is None:
            return (
                f"Guaranteed: with {self.limits}, provided that always_review is as it was at the "
                "fit. This calibrator is too old to check that."
            )
        return f"Guaranteed: with {self.limits}."

    def counts(self) -> str:
        """What the test saw, as a clause."""
        parts = [f"{self.errors:,} of {self.accepted:,} accepted texts were wrong"]
        parts += [f"{x:,} of {n:,} {y!r} texts were missed" for y, (x, n) in self.misses.items()]
        return ", and ".join(parts)


def prove(test: Sample, limits: Limits, always_review: Iterable[str]) -> Guarantee | None:
    """The most lenient rule that exact binomial tests pass, if any does."""
    rule = test.last_passing(FallbackProcedure.lay_out(test.scores, limits)) if len(test) else None
    return Guarantee.of(rule, limits, test, always_review) if rule else None


def _listed(labels: Collection[str] | None) -> str:
    return ", ".join(map(repr, labels)) if labels else "no label"
