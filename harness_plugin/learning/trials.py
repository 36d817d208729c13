"""Opening a trial, and reading the test order for it."""

import math
from dataclasses import dataclass

import numpy as np

from harness_plugin.calibration.forecast import Forecast
from harness_plugin.calibration.ladder import Ladder
from harness_plugin.calibration.tallies import Tally
from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.learning.snapshot import Models, Snapshot
from harness_plugin.learning.state import Draft, State, Trial

_FIRST_SHARE = 0.8
"""Of the error budget. Most tasks need one trial, and later ones have more labels to work with."""
_TRUST = 0.5
"""In a forecast, a model's probabilities count for this share of the labels that taught it."""
_MOST_TRUST = 300


@dataclass(frozen=True)
class Reading:
    """A trial as the verdicts now stand."""

    trial: Trial
    forecast: Forecast
    evidence: Floats
    """(limits, rules)."""
    changed: int
    """How many verdicts count for less than they now say, because they once said otherwise."""
    blocked: bool
    """Whether the order has reached a text that taught the model, where its test must end."""


def budget_share(number: int) -> float:
    """The share of the trial with this number, from 1. All shares add up to 1."""
    return _FIRST_SHARE if number == 1 else (1 - _FIRST_SHARE) / (number * (number - 1))


def new_trial(draft: Draft, ladder: Ladder, number: int) -> Trial:
    budget = (1 - ladder.limits.confidence) * budget_share(number)
    return Trial(draft=draft, ladder=ladder, budget=budget)


def trust_in(draft: Draft) -> float:
    return min(_TRUST * len(draft.taught), _MOST_TRUST) if draft.calibrated else 0


def untested(trial: Trial) -> Forecast:
    """The forecast from the model's own probabilities."""
    none = np.zeros(np.shape(trial.ladder.losses), np.intp)
    return Forecast(trial.ladder, trial.budget, 0, none, none, trust_in(trial.draft))


def read(trial: Trial, state: State, items: Snapshot, models: Models) -> Reading:
    """Test every rule on the order's verdicts. Reading again with no news changes nothing."""
    ladder, order = trial.ladder, state.order
    taught = np.flatnonzero(np.isin(order, trial.draft.taught))
    rows, present = items.rows_of(order[: taught[0]] if len(taught) else order)
    # A dropped text has no right label: accepting it is an error, and it is nobody's miss.
    known = present & (items.decided | items.dropped)[rows]
    length = max(len(trial.known), np.flatnonzero(known).max(initial=-1) + 1)
    rows, present, known = rows[:length], present[:length], known[:length]

    scores = models.scores(trial.draft.name, rows)
    now = Tally.of(scores, items.gold[rows], ladder.rules, ladder.limits, unknown=~known)
    now.counted[:, ~present] = now.lost[:, ~present] = now.rules
    tally, seen = _with_earlier_verdicts(now, known, trial)
    changed = known & ((tally.lost != now.lost) | (tally.counted != now.counted)).any(axis=0)

    evidence = tally.evidence_so_far()
    # Past a text that was not asked for, the labels are no fair sample for a rule that accepts it.
    passed_over = ~seen & ~(items.audit | items.disputed | items.has(state.asked))[rows]
    until = np.minimum.accumulate(np.where(passed_over, tally.lost.min(axis=0), tally.rules))
    examples, losses = tally.where(seen).totals(until[seen])
    shares = np.array([limit.share for limit in ladder.limits.each()])
    could_pass = (
        tally.where(seen).totals()[0][:, -1] * np.log1p(-shares) <= math.log(trial.budget)
    ).all()
    trial = trial.but(
        counted=tally.counted,
        lost=tally.lost,
        known=seen.astype(np.int64),
        spent=trial.spent or bool(could_pass),
        rule=int(ladder.climb(evidence.min(axis=0), trial.budget)),
    )
    texts, trust = int(seen.sum()), trust_in(trial.draft)
    forecast = Forecast(ladder, trial.budget, texts, examples, losses, trust).focused()
    return Reading(trial, forecast, evidence, int(changed.sum()), blocked=bool(len(taught)))


def _with_earlier_verdicts(now: Tally, known: Bools, trial: Trial) -> tuple[Tally, Bools]:
    """A verdict that was seen stands while its item is reopened or after it is purged. One that
    changed counts as the worse of the two: if only the model's errors were looked at again, their
    corrections would flatter it."""
    counted, lost, seen = now.counted.copy(), now.lost.copy(), known.copy()
    if len(places := np.flatnonzero(trial.known)):
        then = Tally(now.limits, now.rules, trial.counted[:, places], trial.lost[:, places])
        worst = then.worst_of(now.where(places))
        counted[:, places] = np.where(known[places], worst.counted, then.counted)
        lost[:, places] = np.where(known[places], worst.lost, then.lost)
        seen[places] = True
    return Tally(now.limits, now.rules, counted, lost), seen
