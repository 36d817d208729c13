"""The routing that each stored item should have after a run of `learn`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness_plugin.core.arrays import Bools, Floats, Ints
from harness_plugin.learning.deciding import Step
from harness_plugin.learning.stored_models import StoredModels
from harness_plugin.learning.stored_task import Row, StoredTask
from harness_plugin.pipeline.queueing.calibrators import Routing
from review_queue.contract.routes import Reason, Route

_AT_ONCE = 5000


@dataclass(frozen=True, kw_only=True)
class ItemRoutes:
    task: StoredTask
    step: Step
    models: StoredModels
    digest: str | None
    """Of the calibrator in force. None where `learn` knows no better than the items' own lines."""
    require_guarantee: bool

    @cached_property
    def would_accept(self) -> Bools:
        """By routing alone. It is up to date once `batches` has ended."""
        if self.digest is None:
            return np.array([row.own.would_accept for row in self.task.rows])
        return self.task.column("would_accept")

    def accepted_share(self) -> float:
        """Once `batches` has ended."""
        promised: Bools | bool = bool(self.step.router.proven)
        if self.digest is None:
            promised = np.array([row.own.promised for row in self.task.rows])
        accepted = self.would_accept & (promised | (not self.require_guarantee))
        return float(accepted.mean(where=self._current)) if self._current.any() else 0.0

    def batches(self) -> Iterator[list[Routing]]:
        """The items whose routing changes, with those that are asked for first."""
        stale = [number for number, row in enumerate(self.task.rows) if self._is_stale(number, row)]
        rows = np.array(sorted(stale, key=lambda row: row not in self._places), np.intp)
        for start in range(0, len(rows), _AT_ONCE):
            yield self._routings(rows[start : start + _AT_ONCE])
        if abandoned := [row for row in self.task.others if row.asked]:
            yield [_routing(row, _as_its_line_says(row), 0, None) for row in abandoned]

    @cached_property
    def _places(self) -> dict[int, int]:
        return {row: place for place, row in enumerate(self.step.asked.tolist())}

    @cached_property
    def _sample_rates(self) -> Floats:
        """For each item that `learn` has drawn into the uniform sample, its chance. Else 0."""
        task = self.task
        audited = task.audit_rates * (task.snapshot.draw < task.audit_rates)
        return np.maximum(self.step.sample_rates, audited)

    @property
    def _current(self) -> Bools:
        return self.step.teaching.sides.current

    @cached_property
    def _held_out(self) -> Bools:
        return self.step.teaching.sides.held_out(self.step.router.draft)

    def _is_stale(self, number: int, row: Row) -> bool:
        if row.asked or number in self._places:
            return True
        if (rate := self._sample_rates[number]) and (
            not row.audit or rate > (row.sample_rate or 0)
        ):
            return True
        held_back = self.require_guarantee and not row.promised
        # The task's `require_guarantee` has changed since the item was routed.
        if (
            row.would_accept
            if held_back
            else (row.state, row.reason) == ("open", Reason.NO_GUARANTEE)
        ):
            return True
        if self.digest is None:
            return row.calibrator != row.own.calibrator
        # Texts from before a change keep the routing that was right for them.
        wanted = (self.digest, bool(self.step.router.proven), self._held_out[number])
        return self._current[number] and (row.calibrator, row.promised, row.held_out) != wanted

    def _routings(self, rows: Ints) -> list[Routing]:
        items = [self.task.rows[row] for row in rows]
        routes = self._by_calibrator(rows) if self.digest else map(_as_its_line_says, items)
        return [
            _routing(item, route, float(self._sample_rates[row]), self._places.get(row))
            for row, item, route in zip(rows.tolist(), items, routes, strict=True)
        ]

    def _by_calibrator(self, rows: Ints) -> Iterator[dict[str, Any]]:
        router, name = self.step.router, self.step.router.draft.name
        self.would_accept[rows] = self.models.scores(name, rows).first_accepting([router.rule]) == 0
        found = self.models.answered(name, rows)
        for row in rows.tolist():
            accepted, confidence = bool(self.would_accept[row]), float(found.confidence[row])
            doubt = (
                Reason.LOW_CONFIDENCE
                if confidence < router.rule.threshold
                else Reason.POSSIBLE_MISS
            )
            yield {
                "label": found.label[row],
                "confidence": confidence,
                "method": found.method[row],
                "doubt": None if accepted else found.forced[row] or doubt,
                "promised": bool(router.proven and self._current[row]),
                "calibrator": self.digest,
                "held_out": bool(self._held_out[row]),
            }


def _as_its_line_says(row: Row) -> dict[str, Any]:
    own = row.own
    kept = ("label", "confidence", "method", "promised", "calibrator")
    route = {name: getattr(own, name) for name in kept}
    doubt = None if own.would_accept else own.reason or Reason.LOW_CONFIDENCE
    return route | {"doubt": doubt, "held_out": own.measures}


def _routing(row: Row, route: dict[str, Any], rate: float, asked: int | None) -> Routing:
    sample_rate = max(rate, row.sample_rate or 0) if rate else row.sample_rate
    decided = Route.decided(**route, audit=row.audit or rate > 0, sample_rate=sample_rate)
    return Routing(item_id=row.id, route=decided, run_id=row.run_id, asked=asked)
