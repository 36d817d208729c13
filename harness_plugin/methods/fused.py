"""Our own method, and the one that routes once there are labels.

Stage 1 (`correction`) gives each label a probability, from which `choice` picks the answer.
Stage 2 (`confidence`) says how likely that answer is right. Each learns from held-out values of
what comes before it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, softmax

from harness_plugin.core.arrays import Floats
from harness_plugin.core.batch import Batch, rows_with
from harness_plugin.methods import Answers, Method, Training
from harness_plugin.methods._fused.choice import Choice
from harness_plugin.methods._fused.confidence import Confidence, fit_confidence, signals
from harness_plugin.methods._fused.correction import Correction
from harness_plugin.methods._fused.languages import judged_languages, written_in
from harness_plugin.methods._fused.selection import fit_correction
from harness_plugin.methods._fused.several import Several
from harness_plugin.methods._fused.unseen import UnseenLabel
from harness_plugin.methods.trajectory import Trajectory, fit_probe

Input = Literal["votes", "distracted", "features", "hidden"]

# The share of documents that must have an input. A server may fail on a few hints, and that must
# not cost the other documents a signal.
_INPUTS: dict[Input, float] = {"votes": 1, "distracted": 0.9, "features": 1, "hidden": 1}
# The score of a label without examples: it gets nothing, unless no other label is offered.
_NO_CHANCE = -1e9


class Fused(Method):
    needs_gold = True

    inputs: list[Input]
    """The fields of the evidence that it reads beside the log-likelihoods."""
    correction: Correction
    choice: Choice | None = None
    """Without it, the answer is the likeliest label."""
    unseen: list[UnseenLabel] = Field(default_factory=list)
    probe: Trajectory | None
    coefficients: dict[str, float]
    """Stage 2, by signal."""
    by_label: list[float] | None
    """What stage 2 adds to the log-odds for each label chosen."""
    several: Several | None = None
    languages: list[str] = Field(default_factory=list)
    """Those that it has shown it can judge."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        read = {
            "votes": "semantic" in self.correction.weights,
            "hidden": self.correction.head is not None,
            "features": self.probe is not None,
        }
        if any(used and name not in self.inputs for name, used in read.items()):
            raise ValueError("it uses evidence that its inputs do not list")
        if any(label.column >= len(self.by_label or ()) for label in self.unseen):
            raise ValueError("it lacks examples of a label that it does not have")
        return self

    def reads(self, fields: Collection[str]) -> bool:
        return all(name in fields for name in (*self.needs, *self.inputs))

    def per_label(self) -> list[Sequence[object]]:
        choice, several = self.choice and self.choice.shares, self.several and self.several.slopes
        return [
            values for values in (self.correction.bias, self.by_label, choice, several) if values
        ]

    @classmethod
    def fit(cls, training: Training) -> "Fused":
        return training.cached(_fit)[0]

    @classmethod
    def held_out(cls, training: Training) -> Answers | None:
        answers = training.cached(_fit)[1]
        return answers if len(answers.choice) == len(training.batch) else None

    def answer(self, batch: Batch) -> Answers:
        scores = self.correction.scores(batch)
        scores[:, [label.column for label in self.unseen]] += _NO_CHANCE
        probs = softmax(scores, axis=1)
        chosen = self.choice.columns(probs) if self.choice else probs.argmax(axis=1)
        alarm = self.probe.score(batch) if self.probe else None
        log_odds = np.array(self.by_label)[chosen] if self.by_label else np.zeros(len(batch))
        for name, values in signals(batch, probs, chosen, self.inputs, alarm).items():
            log_odds += self.coefficients.get(name, 0) * values
        answers = Answers(chosen, expit(log_odds), probs)
        if self.unseen:
            answers = self._with_unseen(batch, answers, probs)
        if self.several and answers.probs is not None:
            answers = self.several.answers(answers, answers.probs)
        return replace(answers, knows_language=written_in(batch, self.languages))

    def _with_unseen(self, batch: Batch, answers: Answers, probs: Floats) -> Answers:
        """Both stages speak of the labels that had examples. The others take their share of the
        probability, and one of them is the answer where it is likelier than the one chosen."""
        rows, unseen = np.arange(len(batch)), np.zeros_like(probs)
        for label in self.unseen:
            unseen[:, label.column] = label.probability(batch)
        rest = (1 - unseen.sum(axis=1)).clip(0)
        probs = probs * rest[:, None] + unseen
        choice = np.where(
            unseen.max(axis=1) > probs[rows, answers.choice], unseen.argmax(axis=1), answers.choice
        )
        is_unseen = np.isin(choice, [label.column for label in self.unseen])
        confidence = np.where(is_unseen, probs[rows, choice], answers.confidence * rest)
        return Answers(choice, confidence, probs)


def _fit(training: Training) -> tuple[Fused, Answers]:
    """The fit, and the held-out answers of the documents that have all of its inputs."""
    inputs = _available(training)
    training = training.where(rows_with(training.batch, set(inputs).issubset))
    batch = training.batch

    correction, probs, text_share = fit_correction(training, inputs)
    choice = Choice.fit(training, probs, text_share) if batch.classes else None
    chosen = choice.columns(probs) if choice else probs.argmax(axis=1)
    probe, alarm = training.cached(fit_probe) if "features" in inputs else (None, None)

    def confidence_from(fields: Collection[str]) -> Confidence:
        return fit_confidence(training, signals(batch, probs, chosen, fields, alarm), chosen)

    confidence = confidence_from(inputs)
    if training.hints_must_help and "distracted" in inputs:
        fewer: list[Input] = [x for x in inputs if x != "distracted"]
        if not confidence.clearly_beats(without := confidence_from(fewer)):
            inputs, confidence = fewer, without
    right = expit(confidence.held_out)
    fused = Fused(
        inputs=[x for x in inputs if x != "hidden" or correction.head is not None],
        correction=correction,
        choice=choice,
        unseen=UnseenLabel.each_of(training),
        probe=probe,
        coefficients=confidence.coefficients,
        by_label=confidence.by_label,
        several=Several.fit(training, probs, chosen, right) if Several.suits(training) else None,
        languages=judged_languages(training, probs),
    )
    return fused, Answers(chosen, right, probs)


def _available(training: Training) -> list[Input]:
    fields, present = training.batch.fields, training.pool.present
    inputs = [x for x, least in _INPUTS.items() if np.mean([x in f for f in fields]) >= least]
    if not training.has_both_outcomes:
        inputs = [x for x in inputs if x != "features"]  # The probe learns from mistakes.
    # After a calibrator without hints, only the older texts have them. It must answer the others.
    hinted = present["distracted"] >= _INPUTS["distracted"] * present["loglikelihoods"]
    return [x for x in inputs if x != "distracted" or hinted or not training.hints_must_help]
