"""The tables. A change to one needs a migration, and a test compares the two."""
# ruff: noqa: F401

from review_queue.db.models.account_tables import ROLES, ApiToken, LoginAttempt, Secret, Token, User
from review_queue.db.models.base import Base
from review_queue.db.models.calibrators import Learning, Proposal, StoredCalibrator, StoredGate
from review_queue.db.models.community_tables import Bucket, NearCopy, Report, WatchedAuthor
from review_queue.db.models.decision_tables import (
    Action,
    BarredUser,
    CurrentDecision,
    Decision,
    Draft,
    SeenGuess,
)
from review_queue.db.models.feed_tables import Event, EventKind, Verdict
from review_queue.db.models.item_tables import (
    DECIDED_BY,
    IS_DISPUTED,
    IS_JUDGED,
    IS_OPEN,
    IS_WAITING,
    NEEDS_RULING,
    STATES,
    Evidence,
    Item,
    ItemText,
    OpenCount,
    Prediction,
    RetiredCount,
    Revision,
    Run,
    final_labels,
)
from review_queue.db.models.job_tables import Job, JobStep
from review_queue.db.models.label_tables import ImportedLabel, LabelChange
from review_queue.db.models.live_tables import (
    Appeal,
    Arrival,
    Delivery,
    Duty,
    Receipt,
    SealedText,
    Setup,
    Webhook,
    Worker,
)
from review_queue.db.models.task_tables import Guidelines, Task
