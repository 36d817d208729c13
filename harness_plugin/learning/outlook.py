"""Where a task stands after a run of `learn`: the figures behind its words and the lead's page."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness_plugin.calibration.betting import log_wealth
from harness_plugin.calibration.costs import Costs
from harness_plugin.calibration.forecast import MOST_LABELS
from harness_plugin.calibration.guarantee import Sample
from harness_plugin.calibration.limits import Limit, Limits
from harness_plugin.core.arrays import Ints
from harness_plugin.learning import trials, watching
from harness_plugin.learning.deciding import Step
from harness_plugin.learning.sides import Sides
from harness_plugin.learning.snapshot import Models, Snapshot
from harness_plugin.learning.state import Draft

_FEWEST_FOR_CURVES = 100
"""With fewer labels than this, a cost curve would be guesswork."""


@dataclass(frozen=True)
class Outlook:
    step: Step
    models: Models
    limits: Limits

    @property
    def sides(self) -> Sides:
        return self.step.teaching.sides

    @property
    def items(self) -> Snapshot:
        return self.sides.items

    @property
    def labels(self) -> int:
        return int(self.items.decided.sum())

    @property
    def draft(self) -> Draft:
        """The model that the wanted limits are, or will be, tested on."""
        step = self.step
        return step.reading.trial.draft if step.reading else step.state.draft or step.router.draft

    def tested(self) -> Sample:
        """The test's verdicts, beside the answers of the model in force."""
        rows, present = self.items.rows_of(self.step.state.order)
        return self._sample(self.step.router.draft, rows[present])

    def uniform(self, draft: Draft) -> Sample:
        """The verdicts on random texts that could not have taught this model."""
        items = self.items
        drawn = (items.audit | (self.step.sample_rates > 0)) & ~self.sides.curated
        return self._sample(draft, np.flatnonzero(drawn & items.is_first & self.sides.current))

    def _sample(self, draft: Draft, rows: Ints) -> Sample:
        rows = rows[(self.items.decided & self.sides.held_out(draft))[rows]][:MOST_LABELS]
        return Sample(self.models.scores(draft.name, rows), self.items.gold[rows])

    def expected_share(self) -> float:
        router = self.step.router
        scores = self.models.scores(router.draft.name, self.sides.typical())
        return float(np.mean(scores.first_accepting([router.rule]) == 0))

    @cached_property
    def costs(self) -> Costs | None:
        """What other limits would cost, at the share of the budget that they would get."""
        draft, state = self.draft, self.step.state
        test, trust = self.uniform(draft), trials.trust_in(draft)
        if len(test) + trust < _FEWEST_FOR_CURVES:
            return None
        budget = (1 - self.limits.confidence) * trials.budget_share(state.trials_spent() + 1)
        typical = self.models.scores(draft.name, self.sides.typical())
        return Costs(typical=typical, test=test, budget=budget, trust=trust)

    def fewest_examples(self, limit: Limit) -> int:
        """How many examples prove a limit if not one of them counts against it."""
        reading, number = self.step.reading, self.step.state.trials_spent() + 1
        budget = (1 - self.limits.confidence) * trials.budget_share(number)
        needed = -math.log(reading.trial.budget if reading else budget)
        counts = np.unique(np.geomspace(1, 1e9, 2000).round())
        enough = counts[log_wealth(counts, np.zeros(len(counts)), limit.share) >= needed]
        return int(enough[0] if len(enough) else counts[-1])

    def too_rare(self, labels: int) -> list[tuple[Limit, float]]:
        """The miss limits whose fewest examples take more labels than this, and how many."""
        if (forecast := self.step.forecast) is None:
            return []
        needed = [
            (x, self.fewest_examples(x) / forecast.examples_per_text(x.label))
            for x in self.limits.each()
            if x.label is not None
        ]
        return [(limit, count) for limit, count in needed if count > labels]

    @property
    def untested_texts(self) -> int:
        """How many texts are kept for the test, and have no verdict yet."""
        return int((self.sides.reserved & self.items.askable).sum())

    @property
    def wants_texts(self) -> bool:
        """Whether more texts would let `learn` ask for labels that it lacks."""
        step = self.step
        return bool(self.limits) and step.stage == "done" and step.wants_tests

    def progress(self) -> dict[str, Any]:
        """Plain JSON, for the lead's page."""
        step, watch, costs = self.step, self.step.watch, self.costs
        watched = {"audited": watch.audited, "alarm": watch.alarm}
        return {
            "stage": step.stage,
            "promised": step.promised,
            "confidence": self.limits.confidence,
            "labels": self.labels,
            "taught": len(step.teaching.rows),
            "tested": step.tested,
            "asked": len(step.asked),
            "remaining": step.labels_needed(),
            "wants_texts": self.wants_texts,
            "limits": [self._limit(limit) for limit in self.limits.each()],
            "curves": [
                {
                    "label": label,
                    "labels": len(costs.test) + len(self.draft.taught),
                    "points": [
                        {"limit": x, "accepted": y} for x, y in costs.curve(label, own).items()
                    ],
                }
                for label, own in ((None, self.limits.max_error), *self.limits.max_miss.items())
                if costs
            ],
            "watch": step.router.proven and watched | {"false_alarms": watching.FALSE_ALARMS},
        }

    def _limit(self, limit: Limit) -> dict[str, Any]:
        step, reading = self.step, self.step.reading
        found = {"label": limit.label, "limit": limit.share, "progress": 0.0, "within_reach": None}
        found |= {"examples": 0, "losses": 0, "state": "testing" if reading else "waiting"}
        if reading:
            trial = reading.trial
            row = [x.label for x in trial.limits.each()].index(limit.label)
            rule = trial.rule if trial.rule >= 0 else int(reading.evidence.min(axis=0).argmax())
            share = reading.evidence[row, rule] / -math.log(trial.budget)
            found["progress"] = float(np.clip(share, 0, 0.99))
            found["examples"] = int(reading.forecast.examples[row, rule])
            found["losses"] = int(reading.forecast.losses[row, rule])
        if step.promised:
            found |= {"state": "proven", "progress": 1.0}
        elif step.out_of_reach and self.costs and limit in self.costs.to_blame(self.limits):
            reachable = self.costs.within_reach(limit)
            found |= {"state": "out of reach", "within_reach": reachable and reachable[0].share}
        elif step.state.review_rate is None and not step.router.proven:
            found["state"] = "withdrawn"
        return found
