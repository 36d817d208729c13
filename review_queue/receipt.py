"""What an enqueue did."""

from dataclasses import dataclass

from review_queue.wording import counted


@dataclass(frozen=True, kw_only=True)
class Enqueued:
    """`queued`, `accepted`, `known` and `purged` add up to `lines`."""

    lines: int = 0
    queued: int = 0
    """Items that now wait for a person, and did not before."""
    held: int = 0
    """Those of `queued` that wait for a guarantee, and may need no person."""
    accepted: int = 0
    """Items that now carry the model's label, and did not before."""
    closed: int = 0
    """Those of `accepted` that had been waiting for a person."""
    known: int = 0
    """Lines that left their item where it was."""
    purged: int = 0
    """Lines left out because their item was purged."""
    waiting: int = 0
    """Open items in the whole queue afterwards."""
    imported: int = 0
    """Those of `known` that are new, and took their verdict from labels imported earlier."""
    copied: int = 0
    """Those of `known` that are new, and took the verdict that people gave the same text."""
    not_imported: int = 0
    """New items whose imported labels go on waiting, as the prediction does not offer them."""
    serve: str = "secondlook serve"
    """The command that opens this queue."""

    def as_json(self) -> dict[str, int]:
        """What the API answers."""
        names = ("lines", "queued", "accepted", "closed", "known", "purged", "waiting")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        others = {
            "accepted": self.accepted - self.closed,
            "closed as no longer needing a person": self.closed,
            "decided by imported labels": self.imported,
            "decided like the same text before": self.copied,
            "already stored": self.known - self.imported - self.copied,
            "left out as purged": self.purged,
        }
        rest = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
        sentence = f"Queued {self.queued:,} of {counted(self.lines, 'prediction')} for review"
        if rest:
            sentence += f" ({rest})"
        if self.held:
            sentence += (
                f". {self.held:,} of them are held with a provisional label, since none becomes "
                "final without a guarantee. Run `secondlook learn`, which says what to review first"
            )
        elif self.waiting:
            sentence += f"; run `{self.serve}` to review the {self.waiting:,} now waiting"
        if self.not_imported:
            sentence += (
                f". The labels imported for {counted(self.not_imported, 'text')} are not among "
                "the task's labels, so correct them and import them again"
            )
        return f"{sentence}."
