"""What is and is not guaranteed for a task, and what its lead should do next."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from review_queue.calibrators import history
from review_queue.dashboard.task_rates import TaskRates
from review_queue.db.models import IS_DISPUTED, IS_OPEN, Item, Learning, StoredCalibrator, Task
from review_queue.rates.sentences import describe, percent
from review_queue.wording import counted

Limits = dict[str | None, float]
"""Each miss limit by its label, and the limit on errors by None."""

_LABELS_NAMED = 5


class LimitState(NamedTuple):
    label: str | None
    limit: float
    state: str
    progress: float = 0
    examples: int = 0
    losses: int = 0
    within_reach: float | None = None


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    task: Task
    rates: TaskRates
    learning: Learning
    """A blank one where the task has none."""
    in_force: StoredCalibrator | None
    from_file: bool
    """Whether the newest texts were routed under a guarantee that `learn` did not make."""
    asked: int
    """How many of the texts that `learn` asked for still wait."""

    @property
    def progress(self) -> dict[str, Any]:
        return self.learning.progress or {}

    @property
    def wanted(self) -> Limits:
        """Until someone sets limits, they are those of the label set."""
        stored = self.learning.limits
        return limits_in(self.rates.line if stored is None else stored)

    @property
    def limited_labels(self) -> list[str]:
        return [label for label in self.wanted if label is not None]

    @property
    def proven(self) -> Limits:
        """The limits under which the newest texts were routed."""
        return limits_in(self.in_force.limits) if self._holds and self.in_force else {}

    @property
    def unproven(self) -> Limits:
        return {x: limit for x, limit in self.wanted.items() if self.proven.get(x, 1) > limit}

    @property
    def summary(self) -> str:
        if self.proven:
            return "partly" if self.unproven else "yes"
        return "by a file" if self.from_file else "no"

    def limits(self) -> list[LimitState]:
        """What `learn` last found, for the limits that have not changed since."""
        found = {(x["label"], x["limit"]): x for x in self.progress.get("limits", ())}
        states = []
        for label, limit in self.wanted.items():
            known = found.get((label, limit), {"state": "waiting"})
            fields = {name: known[name] for name in LimitState._fields[2:] if name in known}
            if label not in self.unproven:
                fields |= {"state": "proven", "progress": 1}
            elif fields["state"] == "proven":
                fields["state"] = "not in force"
            states.append(LimitState(label, limit, **fields))
        return states

    def headline(self) -> str:
        if self.proven and self.in_force:
            confidence = self.in_force.limits.get("confidence", history.DEFAULT_CONFIDENCE)
            return (
                f"Guaranteed, with {as_percent(confidence)} confidence: {_in_words(self.proven)}."
            )
        if self.from_file:
            return (
                f"Routing accepts {counted(self.rates.newest.promised, 'text')} under a guarantee "
                "from a calibrator's file. The queue does not know its limits."
            )
        withdrawn = self.in_force is not None and self.in_force.state == "withdrawn"
        if withdrawn or self._has("withdrawn"):
            return "Nothing is guaranteed. The guarantee was withdrawn."
        return "Nothing is guaranteed."

    def gaps(self) -> list[str]:
        """What a lead might take to be guaranteed, and is not."""
        newest, everything = self.rates.newest, [self.rates.newest, *self.rates.others]
        sentences = list(self._excesses())
        if self.in_force and self.in_force.state == "proven" and not self._holds:
            sentences.append(
                f"Calibrator {self.in_force.digest} is proven, but did not route the newest texts."
            )
        if self.unproven and not self.from_file:
            sentences.append(f"It is not yet proven that {_in_words(self.unproven)}.")
        covered = newest.promised if self.proven or self.from_file else 0
        if bare := sum(x.accepted for x in everything) - covered:
            without = "without this guarantee" if covered else "with no proof of how often it errs"
            sentences.append(f"Routing accepts {counted(bare, 'text')} {without}.")
        elif not covered and newest.texts:
            sentences.append("Every text goes to a person.")
        if self.from_file:
            sentences.append("Nothing watches whether that guarantee still holds.")
        if self.proven:
            if None not in self.proven | self.wanted:
                sentences.append("No limit covers the share of accepted texts that are wrong.")
            if free := [x for x in self.rates.labels if x not in self.proven | self.wanted]:
                sentences.append(f"No limit covers the misses of {_named(free)}.")
            sentences.append(
                "The guarantee is for all texts together, not for each group, and for texts like "
                "those that were tested."
            )
        return sentences

    def next_step(self, *, worker_alive: bool) -> str:
        command = f"`secondlook learn --task {shlex.quote(self.task.name)}`"
        learn = "press Learn now" if worker_alive else f"run {command}"
        if not self.rates.newest.texts:
            return "Score some texts with `secondlook score`."
        if self.learning.requested_at:
            if worker_alive:
                return "A worker has been asked to learn. Look again in a minute."
            return f"A request to learn is waiting. Run {command}, or start `secondlook work`."
        if self.progress and "stage" not in self.progress:
            return f"The last run of `learn` failed. {' '.join(self.progress['sentences'])}"
        if not self.wanted:
            return (
                "Set the most errors or misses that you can bear: under Limits on the dashboard, "
                "or with `secondlook learn --max-error R --max-miss LABEL=R`."
            )
        if not self.progress:
            return f"{learn[0].upper()}{learn[1:]}, which asks for the labels that a proof needs."
        if self._has("out of reach"):
            return (
                "This model cannot prove every limit. Loosen the one that is out of reach, or "
                "improve the prompt or the model."
            )
        again = "A worker learns from them." if worker_alive else f"Then run {command}."
        if self.asked:
            remaining = self.progress.get("remaining")
            outlook = (
                f" The proof needs about {counted(remaining, 'more label')}." if remaining else ""
            )
            if not self.unproven:
                outlook = " They test the guarantee, and may raise the share automated."
            texts = counted(self.asked, "text")
            return f"Review the {texts} that `learn` asked for, which come first.{outlook} {again}"
        if self.unproven and self.progress.get("wants_texts"):
            return f"The proof needs more texts than this task has. Score more, and {learn}."
        if self.unproven:
            return f"The labels that `learn` asked for are in, so {learn}."
        watch = "A worker watches it." if worker_alive else f"Run {command} regularly to watch it."
        return f"Keep reviewing the queue, which holds the audit sample. {watch}"

    def as_json(self) -> dict[str, Any]:
        return {
            "promised": self.summary == "yes",
            "calibrator": self.learning.calibrator,
            "limits": [limit._asdict() for limit in self.limits()],
            "asked": self.asked,
            "remaining": self.progress.get("remaining"),
            "watch": self.progress.get("watch"),
            "sentences": [self.headline(), *self.gaps()],
        }

    @property
    def needs_explaining(self) -> bool:
        """Whether the words of `learn` itself are worth reading at once."""
        return self._has("withdrawn") or self._has("out of reach")

    def _excesses(self) -> Iterator[str]:
        """The watch acts only when `learn` runs, and a lead should not have to wait for that."""
        for label, limit in (self.wanted | self.proven).items():
            measured = self.rates.newest.against(label)
            if measured.enough and measured.interval[0] > limit:
                found = describe(label, percent(measured.share))
                yield f"The audit sample shows that {found}, clearly above the limit."

    def _has(self, state: str) -> bool:
        return any(limit.state == state for limit in self.limits())

    @property
    def _holds(self) -> bool:
        return (
            self.in_force is not None
            and self.in_force.state == "proven"
            and self.in_force.digest == self.rates.newest.calibrator
        )


def guarantee_of(session: Session, task: Task, rates: TaskRates) -> Guarantee:
    learning = session.get(Learning, task.id) or Learning(task_id=task.id, pinned=False)
    newest = rates.newest
    return Guarantee(
        task=task,
        rates=rates,
        learning=learning,
        in_force=history.find(session, task.id, learning.calibrator),
        from_file=bool(newest.promised) and not history.find(session, task.id, newest.calibrator),
        asked=_count_asked(session, task) if learning.progress else 0,
    )


def limits_in(fields: Mapping[str, Any] | None) -> Limits:
    """From stored limits, or from a line, in which another tool may use these names otherwise."""
    misses = (fields or {}).get("max_miss")
    named = {None: (fields or {}).get("max_error")} | (misses if isinstance(misses, dict) else {})
    return {x: limit for x, limit in named.items() if isinstance(limit, float) and 0 < limit < 1}


def as_percent(limit: float) -> str:
    """As it was given, without rounding."""
    return f"{100 * limit:.8g}%"


def _count_asked(session: Session, task: Task) -> int:
    asked = select(Item.id).where(Item.asked)
    # An open one has a negative priority. In this order, the index of open items finds those.
    first = asked.where(Item.task_id == task.id, IS_OPEN, Item.priority < 0)
    disputed = asked.where(Item.task_id + 0 == task.id, IS_DISPUTED)
    queries = (first.order_by(Item.urgency, Item.priority), disputed)
    return sum(len(session.scalars(query).all()) for query in queries)


def _in_words(limits: Limits) -> str:
    return _joined([describe(x, f"at most {as_percent(limit)}") for x, limit in limits.items()])


def _named(labels: list[str]) -> str:
    if len(labels) > _LABELS_NAMED:
        return f"{len(labels):,} of the labels"
    return _joined([f"“{label}”" for label in labels], "or")


def _joined(parts: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
