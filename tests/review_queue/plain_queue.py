"""The queue's rules on plain objects, for the state-machine test to compare the real one with."""

from dataclasses import dataclass, field
from itertools import count

SKIP, ESCALATE = "skip", "escalate"
TEAM = 4


@dataclass
class Plain:
    text: str
    guess: str
    flagged: bool
    state: str = ""
    verdict: str | None = None
    changed: int = 0
    reason: str | None = None
    """Only "edit" and "copy", which keep it from the model."""
    follows: str | None = None
    said: dict = field(default_factory=dict)
    """Each person's label, SKIP or ESCALATE that counts."""
    rulings: list = field(default_factory=list)
    """Pairs of an action's number and its label."""
    uncounted: int = 0
    """Labels and escalations of this round that came after a ruling, or from someone barred."""
    round: int = 0
    reopened: bool = False
    barred: set | None = None
    """It is None unless an appeal began this round."""
    reports: int = 0
    needs_ruling: bool = False
    """Although it keeps the model's label."""
    past: list = field(default_factory=list)
    """Each earlier text, with the verdict that was its own."""
    version: int | None = None
    purged: bool = False

    @property
    def labels(self):
        return [x for x in self.said.values() if x not in (SKIP, ESCALATE)]

    @property
    def final(self):
        return {"accepted": [self.guess], "decided": [self.verdict]}.get(self.state)

    @property
    def is_untouched(self):
        return self.state in ("open", "accepted") and not (self.labels or self.reopened)

    @property
    def is_begun(self):
        return bool(self.labels or self.reopened or self.needs_ruling or self.state == "disputed")

    def forget_round(self):
        self.said, self.rulings, self.uncounted, self.round = {}, [], 0, self.round + 1


class PlainQueue:
    def __init__(self):
        self.items, self.needed, self._clock = {}, 1, count(1)

    def put(self, item, state, verdict=None, follows=None):
        if (item.state, item.verdict) != (state, verdict):
            item.changed = next(self._clock)
        item.state, item.verdict, item.follows = state, verdict, follows

    def copies(self, key):
        text = self.items[key].text
        return {k: x for k, x in self.items.items() if k != key and x.text == text and not x.purged}

    def original(self, key, *, own_followers):
        """The verdict of the copy that was judged last, and the item that was read for it."""
        judged = [
            (x.changed, x.verdict, x.follows or k)
            for k, x in self.copies(key).items()
            if (x.verdict or x.reopened) and (own_followers or x.follows != key)
        ]
        return max(judged, key=lambda each: each[0])[1:] if judged else None

    def regained(self, key):
        item = self.items[key]
        verdict = dict(item.past).get(item.text)
        return verdict and (verdict, None)

    def arrive(self, key, reason=None):
        """Place a new text."""
        item = self.items[key]
        original = item.barred is None and (
            self.regained(key) or self.original(key, own_followers=True)
        )
        item.reason = reason or ("copy" if original else None)
        item.flagged |= bool(item.reason)
        item.state = ""
        if original:
            self.put(item, "decided" if original[0] else "open", *original)
        else:
            self.put(item, "open" if item.flagged else "accepted")

    def route_again(self, key, guess, flagged):
        item = self.items[key]
        if item.is_untouched and not item.purged:
            item.reason = item.reason if item.state == "open" else None
            item.flagged = flagged or bool(item.reason)
            if item.state == "accepted" and item.guess != guess:
                item.changed = next(self._clock)
            item.guess = guess
            self.put(item, "open" if item.flagged else "accepted", follows=item.follows)

    def edit(self, key, text, guess, flagged):
        item = self.items[key]
        appealed, was = item.barred is not None and not item.verdict, item.state
        touched = item.is_begun or item.verdict or item.follows or item.reason == "edit"
        item.past.append((item.text, None if item.follows else item.verdict))
        item.forget_round()
        item.text, item.guess, item.flagged, item.needs_ruling = text, guess, flagged, False
        item.reopened, item.barred = appealed, item.barred if appealed else None
        self.arrive(key, "appeal" if appealed else "edit" if touched else None)
        if appealed and was == "disputed":
            item.state = was

    def reopen(self, key, barred=None):
        item = self.items[key]
        item.forget_round()
        item.reopened, item.barred = True, barred
        self.settle(key)

    def settle(self, key, needed=None):
        item, needed = self.items[key], needed or self.needed
        labels, escalated = item.labels, ESCALATE in item.said.values()
        by_model = not (item.flagged or item.reopened)
        stuck = item.barred and TEAM - len(item.barred) < needed
        disputed = bool(escalated or len(labels) >= needed or stuck)
        original = self.regained(key) or self.original(key, own_followers=False)
        item.needs_ruling = False
        if item.rulings:
            self.put(item, "decided", item.rulings[-1][1])
        elif original and original[0] and not (labels or escalated or item.reopened):
            self.put(item, "decided", *original)
        elif len(labels) >= needed and len(set(labels)) == 1 and not escalated:
            self.put(item, "decided", labels[0])
        elif item.reports and by_model:
            self.put(item, "accepted")
            item.needs_ruling = disputed
        elif disputed:
            self.put(item, "disputed")
        else:
            self.put(item, "accepted" if by_model and not labels else "open")
        self._take_copies_along(key)

    def _take_copies_along(self, key):
        item, copies = self.items[key], self.copies(key)
        for copy in copies.values():
            waits = copy.follows in copies.keys() - {k for k, x in copies.items() if x is copy}
            free = copy.is_untouched and not (copy.needs_ruling or waits)
            if item.verdict:
                if copy.follows == key or (free and (copy.reports or copy.final != item.final)):
                    self.put(copy, "decided", item.verdict, item.follows or key)
                    copy.needs_ruling = False
            elif copy.follows == key or (free and copy.state == "open" and item.is_begun):
                if item.reopened and not copy.flagged:
                    copy.flagged, copy.reason = True, "copy"
                waiting = key if copy.flagged and item.is_begun else None
                self.put(copy, "open" if copy.flagged else "accepted", follows=waiting)
