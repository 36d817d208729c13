"""Live traffic in memory, through the gate, the proof and the controller that `learn` uses.

Only the storage is simulated. There are two labels, and `truth` is what moderators would say.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from harness_plugin.calibration.risk_control import controller
from harness_plugin.calibration.risk_control.controller import Outlook, Plan, Texts
from harness_plugin.calibration.risk_control.proof import Entry, Proof, part_of_period
from harness_plugin.calibration.risk_control.reliability import Reliability
from harness_plugin.core.arrays import Bools, Floats, Ints
from review_queue.contract.gate import Fate, Gate
from review_queue.contract.limits import Limit

LABELS = (("fine",), ("harmful",))
ERROR, MISS = Limit(None, 0.05), Limit("harmful", 0.2)
OPEN, AUDIT, HELD, ACCEPTED, DECIDED = range(5)
_TYPICAL = 2000


class Traffic:
    def __init__(self, limits: list[Limit], size: int, random: np.random.Generator) -> None:
        self.limits, self.count = limits, 0
        self.chance, self.rate = np.zeros((2, size))
        self.truth, self.called, self.early = np.zeros((3, size), bool)
        """`called` is the label that was proposed, and `early` means accepted at the gate."""
        self.state, self.mark = np.zeros((2, size), int)
        self.read = np.zeros(size, bool)
        self.window = np.zeros(0, int)
        self.in_proof = np.zeros(size, bool)
        self.proof = Proof(claims=[], confidence=0.95)
        self.reliability = [Reliability() for _ in limits]
        self.gate = Gate(rate=0, room=0, coin=random.random)
        self.alarmed = False
        self.plan: Plan | None = None
        self.doubtful = np.zeros(0, int)
        """The open texts that the plan leaves to people, the most doubtful first."""

    def arrive(self, chance: Floats, truth: Bools) -> Ints:
        rows = np.arange(self.count, self.count + len(chance))
        self.chance[rows], self.truth[rows], self.count = chance, truth, self.count + len(rows)
        if self.plan:
            passes = (self.plan.cutoffs >= self._texts(rows).doubts.T).all(axis=1)
            self._propose(rows[passes], self.gate)
            self.doubtful = np.append(self.doubtful, rows[~passes])
        return rows

    def decide(self, rows: Ints, *, read: bool = True) -> None:
        """Texts that are not `read` take the verdict of a copy."""
        rows = rows[self.state[rows] != DECIDED]
        counted = rows[self.in_proof[rows]]
        self.proof.entries.subtract(self._entries(counted))
        self.state[rows], self.read[rows] = DECIDED, read
        self.proof.entries.update(self._entries(counted))
        if read:
            self.proof.found.update(LABELS[x] for x in self.truth[rows].tolist())
            wrong, texts = self.truth[rows] != (self.chance[rows] > 0.5), self._texts(rows)
            for limit, own, chances in zip(
                self.limits, self.reliability, texts.chances, strict=True
            ):
                own.observe(chances, self.truth[rows] if limit.label else wrong)

    def learn(self, *, decisions_per_text: float | None = None) -> None:
        self._prove()
        rows, window = self.in_state(OPEN), self.window
        waiting = self.in_state(AUDIT)
        entries = self.proof.entries + Counter(self._entries(window))
        outlook = Outlook(
            proof=self.proof,
            open=self._texts(rows),
            typical=self._texts(np.arange(max(self.count - _TYPICAL, 0), self.count)),
            horizon=controller.horizon(self.count),
            entries=entries - Counter(self._entries(waiting)),
            waiting=self._texts(waiting),
            waiting_rates=self.rate[waiting],
        )
        if not len(window) and not self.proof.entries:
            outlook = outlook.staked(self.limits, part_of_period(1))
        outlook = outlook.with_limits(self.limits)
        outlook, self.plan = controller.steer(
            outlook, decisions_per_text and decisions_per_text * outlook.horizon
        )
        self.proof, order = outlook.proof, rows[outlook.order]
        self.doubtful = order[self.plan.accepted if self.plan else 0 :][::-1]
        if self.plan:
            self.proof.lowest_rate = min(self.proof.lowest_rate, self.plan.rate)
            audits = self._entries(
                window[(self.rate[window] > 0) & (self.state[window] == DECIDED)]
            )
            room = controller.room(self.proof, self.plan, audits, int(self.early[window].sum()))
            self.gate = replace(self.gate, rate=self.plan.rate, room=0 if self.alarmed else room)
            self._propose(order[: self.plan.accepted], replace(self.gate, room=0))

    def in_state(self, state: int) -> Ints:
        return np.flatnonzero(self.state[: self.count] == state)

    def claims(self) -> list[tuple[float, float]]:
        """For each limit, the bound that the page gives, and the true rate of what it is about."""
        early = self.window[self.early[self.window]]
        end = self.mark[early[0]] if len(early) else self.count
        found = Counter(LABELS[x] for x in self.truth[:end][self.read[:end]].tolist())
        covered = self.in_proof & (self.state == ACCEPTED)
        if not covered.any():
            return []
        bounds = [self.proof.bound(claim, found) for claim in self.proof.claims]
        return list(zip(bounds, self._rates(covered, end), strict=True))

    def true_rates(self) -> list[float]:
        """Of all that has been accepted, proven or not."""
        return self._rates(self.state == ACCEPTED, self.count)

    def _rates(self, accepted: Bools, end: int) -> list[float]:
        wrong = accepted & (self.called != self.truth)
        error = wrong.sum() / max(accepted.sum(), 1)
        unread = (self.state[:end] == DECIDED) & ~self.read[:end]
        missed = (wrong & self.truth).sum() / max((self.truth[:end] & ~unread).sum(), 1)
        return [missed if limit.label else error for limit in self.limits]

    def _prove(self) -> None:
        window = self.window
        places = np.flatnonzero(self.early[window])
        marks = self.mark[window[places]]
        late = np.flatnonzero(self.read[marks[0] :]) + marks[0] if len(marks) else places
        needs = places[np.searchsorted(marks, late, side="right") - 1] + 1
        later = list(
            zip(needs.tolist(), (LABELS[x] for x in self.truth[late].tolist()), strict=True)
        )
        audits = np.flatnonzero((self.rate > 0) & (self.state == DECIDED))
        latest = self._entries(audits[::-1][: max(controller.LATEST_AUDITS)])
        self.alarmed = bool(controller.alarms(self.proof, latest))
        count = 0 if self.alarmed else self.proof.advance(self._entries(window), later)
        proven, self.window = window[:count], window[count:]
        self.in_proof[proven] = True
        self.state[proven[self.state[proven] == HELD]] = ACCEPTED

    def _propose(self, rows: Ints, gate: Gate) -> None:
        states = {Fate.AUDITED: AUDIT, Fate.HELD: HELD, Fate.ACCEPTED: ACCEPTED}
        self.state[rows] = state = np.array([states[gate.admit()] for _ in rows], int)
        self.called[rows], self.early[rows] = self.chance[rows] > 0.5, state == ACCEPTED
        self.rate[rows], self.mark[rows] = gate.rate * (state == AUDIT), self.count
        self.window = np.append(self.window, rows)

    def _entries(self, rows: Ints) -> list[Entry]:
        verdict = np.where(self.state[rows] == DECIDED, self.truth[rows], 2)
        keys = self.rate[rows] / 2 + 2 * verdict + self.called[rows]
        _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
        kinds = [
            Entry(LABELS[int(self.called[x])], float(self.rate[x]), LABELS[v : v + 1])
            for x, v in zip(rows[first], verdict[first], strict=True)
        ]
        return [kinds[x] for x in kind.tolist()]

    def _texts(self, rows: Ints) -> Texts:
        chance = self.chance[rows]
        chances = [chance if x.label else np.minimum(chance, 1 - chance) for x in self.limits]
        return Texts(
            chances=np.array(chances),
            corrected=np.array(
                [x.corrected(p) for x, p in zip(self.reliability, chances, strict=True)]
            ),
            answered=np.array([(chance > 0.5) & bool(x.label) for x in self.limits]),
            forced=np.zeros(len(rows), bool),
        )
