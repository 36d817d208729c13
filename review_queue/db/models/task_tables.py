"""The tables of tasks and their guidelines."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy import (
    CheckConstraint,
    ForeignKey,
    false,
    true,
)
from sqlalchemy.orm import Mapped, mapped_column

from review_queue.db.columns import now
from review_queue.db.models.base import Base


class Task(Base):
    __tablename__ = "tasks"
    __table_args__ = (CheckConstraint("decisions_needed >= 1", name="decisions_needed"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    decisions_needed: Mapped[int] = mapped_column(default=1)
    show_guess: Mapped[bool] = mapped_column(default=False)
    multi_label: Mapped[bool | None]
    """Whether a decision may give several labels. None leaves that to each prediction."""
    show_columns: Mapped[list[str] | None]
    """The fields that moderators see. None leaves that to each prediction."""
    show_author: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether moderators see who wrote a text, and that author's earlier verdicts."""
    group_near_copies: Mapped[bool] = mapped_column(default=True, server_default=true())
    second_opinions: Mapped[float] = mapped_column(default=0.05, server_default="0.05")
    """The share of single decisions that a second person repeats blindly."""
    require_guarantee: Mapped[bool | None]
    """Whether a prediction is accepted only under a guarantee. `score`, `setup` and `learn` make
    it True, unless a lead has made it False. While it is None, lines keep their own routes."""
    renamed_labels: Mapped[dict[str, str]] = mapped_column(default=dict, server_default="{}")
    """Today's name for each name that was renamed or merged away."""
    added_labels: Mapped[dict[str, str]] = mapped_column(default=dict, server_default="{}")
    """The labels that are offered beside each prediction's own, with their descriptions."""
    keep_hours: Mapped[int | None]
    """For how long its texts and its part of the feed are kept. None is for ever."""
    trimmed_to: Mapped[int] = mapped_column(server_default="0")
    """The cursor of its newest entry that has been deleted from the feed."""

    @property
    def decisions_for_a_text(self) -> float:
        """On average, with the second opinions."""
        return self.decisions_needed + self.second_opinions * (self.decisions_needed == 1)

    def shown_fields(self, named: object) -> list[str]:
        """Those that moderators see: a lead's choice, or else a line's `show_columns`."""
        names = named if self.show_columns is None else self.show_columns
        return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []

    def current_label(self, name: str) -> str:
        return self.renamed_labels.get(name, name)

    def current_labels(self, names: Iterable[str]) -> list[str]:
        """Today's names, in the form of a verdict: sorted, and each once."""
        return sorted({self.current_label(name) for name in names})

    def current_scores(self, scores: Mapping[str, float]) -> dict[str, float]:
        """By today's names. Labels that were merged have the higher score."""
        merged: dict[str, float] = {}
        for name, score in scores.items():
            label = self.current_label(name)
            merged[label] = max(score, merged.get(label, 0.0))
        return merged


class Guidelines(Base):
    """One version of a task's guidelines. The newest is in force."""

    __tablename__ = "guidelines"

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), index=True)
    version: Mapped[int]
    text: Mapped[str]
    author: Mapped[str | None]
    """It is None for guidelines that came with the predictions."""
    created_at: Mapped[datetime] = mapped_column(default=now)
