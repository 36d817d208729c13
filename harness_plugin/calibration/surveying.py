"""The first pass over a run's documents: what must be known of all before any is answered."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from harness_plugin.calibration.cross_fitting import can_teach
from harness_plugin.calibration.sampling import side_draw, text_digest
from harness_plugin.core.pool import Pool, by_task
from harness_plugin.core.records import Prediction, ScoredDocument


@dataclass
class Seen:
    """What one task's lines say about how they are fitted and routed."""

    always_review: set[frozenset[str]] = field(default_factory=set)
    audit_rate: float | None = None
    """Of the first line that tells it."""
    own_run: bool = False
    """Whether some of them taught the calibrator."""
    labelled: list[ScoredDocument] = field(default_factory=list)
    """Those that can teach, where a fit will need them."""

    def add(self, document: ScoredDocument) -> None:
        self.always_review.add(frozenset(document.always_review or ()))
        if self.audit_rate is None and isinstance(document, Prediction):
            chance = document.review_probability
            self.audit_rate = None if chance == 1 else chance

    def extend(self, later: "Seen") -> None:
        self.always_review |= later.always_review
        self.audit_rate = later.audit_rate if self.audit_rate is None else self.audit_rate
        self.own_run |= later.own_run
        self.labelled += later.labelled


@dataclass
class Survey:
    """Both by task."""

    pools: dict[str, Pool] = field(default_factory=dict)
    seen: defaultdict[str, Seen] = field(default_factory=lambda: defaultdict(Seen))

    @classmethod
    def of(
        cls, documents: Iterable[ScoredDocument], *, taught: Collection[str], will_fit: bool
    ) -> Self:
        """`taught` has the digests of the texts that taught the calibrator."""
        seen: defaultdict[str, Seen] = defaultdict(Seen)

        def noted() -> Iterator[tuple[ScoredDocument, float]]:
            for document in documents:
                own = seen[document.task]
                own.add(document)
                if taught and text_digest(side_draw(document.text)) in taught:
                    own.own_run = True
                if will_fit and can_teach(document):
                    own.labelled.append(document)
                yield document, 1

        return cls(by_task(noted()), seen)

    def extend(self, later: "Survey") -> None:
        """Take in the survey of the documents that follow."""
        for task, pool in later.pools.items():
            if self.pools.setdefault(task, pool) is not pool:
                self.pools[task].extend(pool)
            self.seen[task].extend(later.seen[task])
