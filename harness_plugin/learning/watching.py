"""The watch: the audit sample of later texts shows when a guarantee has stopped holding."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from harness_plugin.calibration.betting import wealth_against
from harness_plugin.calibration.limits import Limit
from harness_plugin.calibration.tallies import Tally
from harness_plugin.core.arrays import Bools, Floats
from harness_plugin.learning.sides import Sides
from harness_plugin.learning.snapshot import Models
from harness_plugin.learning.state import Router

FALSE_ALARMS = 0.05
"""The chance that a guarantee which holds is ever withdrawn, however long it is watched."""
_SUSPICION = 0.05
"""The standard level for a look at the newest texts alone, at which `learn` asks for more."""


@dataclass(frozen=True)
class Watch:
    audited: int = 0
    alarm: float = 0
    """From 0 to 1, at which the guarantee is withdrawn."""
    limit: Limit | None = None
    """The one that looks worst."""
    since: float = 0
    """When the texts most likely changed, if they did."""
    examples: int = 0
    losses: int = 0
    """For that limit, since then."""
    suspicious: bool = False


def watched(sides: Sides, router: Router, after: int | None) -> Bools:
    """The texts that the watch may read: those that came after the test began."""
    items = sides.items
    later = items.ids > (math.inf if after is None else after)
    return later & items.is_first & sides.current & ~sides.curated & sides.held_out(router.draft)


def watch(router: Router, sides: Sides, models: Models, after: int | None) -> Watch:
    items = sides.items
    rows = np.flatnonzero(watched(sides, router, after) & items.audit & items.decided)
    if not router.proven or not len(rows):
        return Watch()
    # Texts that came together are shuffled, as their file may have been sorted.
    rows = rows[np.lexsort((items.draw[rows], items.arrived[rows]))]
    scores = models.scores(router.draft.name, rows)
    tally = Tally.of(scores, items.gold[rows], [router.rule], router.proven)
    limits = router.proven.each()
    found = []
    for limit, counted, lost in zip(limits, tally.counted == 0, tally.lost == 0, strict=True):
        wealth, start = wealth_against(counted, lost, limit.share)
        since = items.arrived[rows[start]]
        recent = items.arrived[rows] >= since
        examples, losses = int(counted[recent].sum()), int(lost[recent].sum())
        found.append(
            Watch(
                audited=len(rows),
                alarm=_alarm(wealth, len(limits)),
                limit=limit,
                since=float(since),
                examples=examples,
                losses=losses,
                suspicious=_too_many(examples, losses, limit.share),
            )
        )
    return max(found, key=lambda x: (x.alarm, x.suspicious))


def _alarm(log_wealth: Floats, limits: int) -> float:
    """1 if the wealth has ever been enough, and else how near it is now."""
    needed = math.log(limits / FALSE_ALARMS)
    return 1.0 if log_wealth.max() >= needed else max(float(log_wealth[-1]) / needed, 0.0)


def _too_many(examples: int, losses: int, limit: float) -> bool:
    return losses > 0 and bool(bdtrc(losses - 1, examples, limit) < _SUSPICION)
