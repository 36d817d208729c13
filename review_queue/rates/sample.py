"""The labels that may estimate a rate, and how many texts each of them stands for."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from review_queue.rates.estimates import Estimate

UNSEEN_AT_MOST = 0.1
"""Texts that no label stands for could all be errors. Past this share of the texts that a rate
is about, it would be a guess."""
_DIGITS = 10
"""Sums in another order differ in their last digits, and must still print alike."""


class Row(NamedTuple):
    """What the rates need to know of one text, under its newest routing."""

    calibrator: str | None
    would_accept: bool
    promised: bool
    label: str
    sampled: bool = False
    """Whether it is in the audit sample. The fields below count only if it is."""
    sample_rate: float | None = None
    held_out: bool = True
    """Whether its verdict could not have taught the calibrator."""
    late: bool = False
    """Whether it already had its verdict when the sample drew it."""
    verdict: tuple[str, ...] = ()
    answer: tuple[str, ...] = ()
    """Every label that accepting it makes final, where there are several."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.answer or (self.label,)

    @property
    def wrong(self) -> bool:
        return not set(self.labels) <= set(self.verdict)

    def under_learn(self, *, accepted: bool, audited: bool) -> "Row":
        """In a task that `learn` manages, calibrators come and go, and all texts count together.
        Its audits stand for the accepted texts, and each other verdict for itself."""
        if audited:
            return self._replace(
                calibrator=None, would_accept=True, sampled=True, held_out=True, late=False
            )
        if self.verdict and not self.promised:  # Else an appeal or a lead picked it out.
            return Row(None, False, False, self.label, True, sample_rate=1.0, verdict=self.verdict)
        return Row(None, accepted or self.promised, self.promised, self.label)


Tally = Counter[Row]
"""How many texts there are of each kind."""


class Sample:
    """The held-out part of the audit sample.

    A label weighs the inverse of its chance of being sampled (Horvitz and Thompson). Sampled
    texts that still wait pass their weight to the decided ones of their own class. Accepted
    texts and the others are classes apart, since they are not served alike. So are the texts
    that people had decided before they were drawn: these are doubtful or hand-picked, and none
    of them ever waits.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        sampled = {row: n for row, n in tally.items() if row.sampled and n}
        usable = {row: n for row, n in sampled.items() if row.held_out}
        self.labels = sum(n for row, n in usable.items() if row.verdict)
        self.waiting = sum(usable.values()) - self.labels
        self.taught = sum(n for row, n in sampled.items() if row.verdict and not row.held_out)

        usual_rate = _usual_rate(usable)
        base = {row: 1 / (row.sample_rate or usual_rate) for row in usable}
        classes = defaultdict(list)
        for row in usable:
            classes[row.would_accept, row.late].append(row)

        self.weights: dict[Row, float] = {}
        """For each kind of labelled text, the weight of one."""
        self._unseen = {True: 0.0, False: 0.0}
        for (accepted, _), rows in classes.items():
            drawn = sum(base[row] * usable[row] for row in rows)
            decided = sum(base[row] * usable[row] for row in rows if row.verdict)
            self.weights |= {row: base[row] * drawn / decided for row in rows if row.verdict}
            if not decided:
                self._unseen[accepted] += drawn
        self._typical = {
            accepted: self._typical_weight(x for x in self.weights if x.would_accept == accepted)
            for accepted in (True, False)
        }

    def estimate(
        self, outcomes: Iterable[tuple[Row, bool]], *, accepted_only: bool = False
    ) -> Estimate:
        """The weighted share of true outcomes among these labelled rows.

        The effective size is the least of three. One is Kish's. One gives the ratio's own
        variance, which is larger where the rarer outcome falls on heavy labels. The last allows
        for heavier labels elsewhere in the sample, since one of those might as well have been
        among the rows. `accepted_only` says that only an accepted text could have been.
        """
        outcome = dict(outcomes)
        if not outcome:
            return Estimate()
        hits = [row for row, hit in outcome.items() if hit]
        others = [row for row, hit in outcome.items() if not hit]
        total = self._mass(outcome)
        share = self._mass(hits) / total
        sides = (True,) if accepted_only else (True, False)
        heaviest = max(
            self._typical_weight(outcome),
            (1 - share) * self._typical_weight(hits) + share * self._typical_weight(others),
            *(self._typical[side] for side in sides),
        )
        is_guess = sum(self._unseen[side] for side in sides) > UNSEEN_AT_MOST * total
        return Estimate(
            count=sum(self._tally[row] for row in hits),
            of=sum(self._tally[row] for row in outcome),
            share=round(share, _DIGITS),
            size=0.0 if is_guess else round(total / heaviest, _DIGITS // 2),
        )

    def _mass(self, rows: Iterable[Row]) -> float:
        return sum(self.weights[row] * self._tally[row] for row in rows)

    def _typical_weight(self, rows: Iterable[Row]) -> float:
        """Σw² / Σw. The total weight divided by this is Kish's effective size."""
        listed = list(rows)
        squares = sum(self.weights[row] ** 2 * self._tally[row] for row in listed)
        return squares / self._mass(listed) if listed else 0.0


def _usual_rate(sampled: dict[Row, int]) -> float:
    """Some lines say that they were sampled but not at what rate. They get the commonest one."""
    rates: Counter[float] = Counter()
    for row, n in sampled.items():
        if row.sample_rate:
            rates[row.sample_rate] += n
    return max(sorted(rates), key=rates.__getitem__, default=1.0)
