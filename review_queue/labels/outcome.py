"""What an import did."""

from dataclasses import dataclass

from review_queue.errors import quoted
from review_queue.wording import counted


@dataclass(frozen=True, kw_only=True)
class Imported:
    """`rows`, `waiting` and `edited` count rows. The others count items."""

    task: str
    rows: int
    decided: int = 0
    """Items that had no verdict, and now have the imported one."""
    corrected: int = 0
    """Items whose verdict came from an earlier import, and was different."""
    overwritten: int = 0
    """Items whose verdict came from the moderators, and was different."""
    same: int = 0
    kept: int = 0
    """Items left as they were, since the moderators decided otherwise or reopened them."""
    kept_ids: tuple[str, ...] = ()
    """The first few of those."""
    waiting: int = 0
    """Rows whose text the queue does not have."""
    edited: int = 0
    """Rows about a text that has been edited since."""
    purged: int = 0

    def __str__(self) -> str:
        parts = {
            "new": self.decided,
            "in place of earlier imports": self.corrected,
            "in place of the moderators' own": self.overwritten,
            "already stored": self.same,
            "left out as their text has been edited since": self.edited,
            "left out as purged": self.purged,
        }
        verdicts = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
        sentences = [f"Read {counted(self.rows, 'labelled row')} for the task {quoted(self.task)}."]
        if verdicts:
            sentences.append(f"Verdicts: {verdicts}.")
        if self.waiting:
            sentences.append(
                f"The queue has no text yet for {counted(self.waiting, 'row')}. Those labels wait, "
                "and become verdicts when their texts are scored for this task."
            )
        if self.kept:
            ids = ", ".join(map(quoted, self.kept_ids))
            examples = f" ({'such as ' * (self.kept > len(self.kept_ids))}{ids})" if ids else ""
            sentences.append(
                f"Left {counted(self.kept, 'item')} unchanged that the moderators have decided "
                f"otherwise or reopened{examples}. Add --overwrite to replace those too."
            )
        return " ".join(sentences)
