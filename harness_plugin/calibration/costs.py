"""What each limit would cost in human work: an estimate, which guarantees nothing."""

from dataclasses import dataclass

from harness_plugin.calibration.betting import log_wealth
from harness_plugin.calibration.forecast import Forecast, Test
from harness_plugin.calibration.guarantee import Sample
from harness_plugin.calibration.ladder import Ladder
from harness_plugin.calibration.limits import Limit, Limits
from harness_plugin.calibration.rules import Scores

MORE_LABELS = 1000
"""The further test labels that a cost curve assumes."""
_SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_USEFUL = 0.25
"""A limit is suggested only where it would accept this share of the texts."""


@dataclass(frozen=True, kw_only=True)
class Costs:
    typical: Scores
    """Of texts like those to be routed."""
    test: Sample
    budget: float
    trust: float = 0
    evidence: Test = log_wealth

    def forecast(self, limits: Limits) -> Forecast:
        ladder = Ladder.lay_out(self.typical, limits)
        counts = self.test.tally(ladder).totals()
        return Forecast(ladder, self.budget, len(self.test), *counts, self.trust, self.evidence)

    def curve(self, label: str | None, own: float | None = None) -> dict[float, float]:
        """For some limits on this label's misses, or on errors, the share that would be accepted
        under that limit alone. `own` is one more such limit."""
        shares = sorted({*_SHARES, own or _SHARES[0]})
        forecasts = {share: self.forecast(Limits.just(Limit(label, share))) for share in shares}
        return {share: float(x.accepted([MORE_LABELS])[0]) for share, x in forecasts.items()}

    def within_reach(self, limit: Limit) -> tuple[Limit, float] | None:
        """The nearest looser limit that would accept a useful share, and that share."""
        for share, accepted in self.curve(limit.label).items():
            if share > limit.share and accepted >= _USEFUL:
                return Limit(limit.label, share), accepted
        return None

    def to_blame(self, limits: Limits) -> list[Limit]:
        """Of limits that cannot be proven together, those that cost most."""
        alone = {x: self.forecast(Limits.just(x)).accepted([MORE_LABELS])[0] for x in limits.each()}
        return [x for x in alone if alone[x] < _USEFUL] or [min(alone, key=alone.__getitem__)]

    def advice(self, limits: Limits) -> list[str]:
        return [
            f"{found[0].option} is within reach, and would accept about {found[1]:.0%} of texts."
            for limit in self.to_blame(limits)
            if (found := self.within_reach(limit))
        ]


def about(count: float) -> str:
    """An estimated number of labels, to two digits."""
    return f"about {int(float(f'{max(round(count, -1), 10):.2g}')):,}"
