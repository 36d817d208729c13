"""Authors, versions, copies, reports, second opinions, and each item's history."""

import json
from collections.abc import Iterator
from heapq import merge
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)
WAITS = "(state = 'open' OR pending = 'decision' OR pending = 'opinion')"
JUDGED = "verdict_origin IS NULL AND (state = 'decided' OR round > first_round)"
ORDER = ["urgency", "lane", "priority", "id"]


def upgrade() -> None:
    _add_columns()
    _add_tables()
    op.execute("UPDATE items SET copy_digest = text_digest")
    op.execute("UPDATE revisions SET copy_digest = text_digest")
    op.execute("UPDATE items SET lane = -4 WHERE reason = 'appeal' AND state = 'open'")
    _index_items()
    _write_history()


def _add_columns() -> None:
    def filled(name: str, kind: Any, default: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, server_default=default, nullable=False)

    added: tuple[tuple[Any, ...], ...] = (
        (
            "items",
            sa.Column("copy_digest", sa.LargeBinary()),
            sa.Column("author", sa.Text()),
            sa.Column("version", WHOLE),
            filled("lane", WHOLE, "0"),
            sa.Column("follows", WHOLE),
            sa.Column("pending", sa.Text()),
            filled("reports", WHOLE, "0"),
            filled("second_opinion", sa.Boolean(), sa.false()),
        ),
        ("revisions", sa.Column("copy_digest", sa.LargeBinary()), sa.Column("follows", WHOLE)),
        ("decisions", sa.Column("part_of", WHOLE)),
        (
            "verdicts",
            sa.Column("version", WHOLE),
            filled("promised", sa.Boolean(), sa.false()),
            sa.Column("label", sa.Text()),
            sa.Column("confidence", sa.Double()),
            sa.Column("scores", sa.Text()),
        ),
        (
            "arrivals",
            sa.Column("author", sa.Text()),
            sa.Column("version", WHOLE),
            filled("reported", sa.Boolean(), sa.false()),
        ),
        (
            "tasks",
            filled("show_author", sa.Boolean(), sa.false()),
            filled("group_near_copies", sa.Boolean(), sa.true()),
            filled("second_opinions", sa.Double(), "0.05"),
        ),
        ("tokens", sa.Column("made_by", WHOLE)),
    )
    for table, *columns in added:
        for column in columns:
            op.add_column(table, column)
    _index("decisions_parts_ix", "decisions", ["part_of"], "part_of IS NOT NULL")


def _add_tables() -> None:
    op.create_table(
        "events",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("item_id", WHOLE, sa.ForeignKey("items.id"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("source", WHOLE),
        sa.Column("labels", sa.Text()),
        sa.Column("facts", sa.Text()),
        sa.Column("created_at", MOMENT, nullable=False),
    )
    op.create_index("events_item_id_ix", "events", ["item_id"])
    if op.get_bind().dialect.name == "sqlite":
        action = "BEGIN SELECT RAISE(ABORT, 'history is append-only'); END"
    else:
        op.execute(
            "CREATE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE EXCEPTION 'history is append-only'; END $$"
        )
        action = "EXECUTE FUNCTION keep_history()"
    op.execute(f"CREATE TRIGGER events_no_update BEFORE UPDATE ON events FOR EACH ROW {action}")
    op.create_table(
        "reports",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("item_id", WHOLE, sa.ForeignKey("items.id")),
        sa.Column("arrival_id", WHOLE, sa.ForeignKey("arrivals.id", ondelete="CASCADE")),
        sa.Column("reporter_digest", sa.LargeBinary()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
    )
    op.create_index("reports_item_id_ix", "reports", ["item_id"])
    _index("reports_arrival_ix", "reports", ["arrival_id"], "arrival_id IS NOT NULL")
    op.create_table(
        "watched_authors",
        sa.Column("author", sa.Text(), primary_key=True),
        sa.Column("task_id", WHOLE, sa.ForeignKey("tasks.id"), primary_key=True),
        sa.Column("user_id", WHOLE, sa.ForeignKey("users.id"), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
    )
    op.create_table(
        "near_copies",
        sa.Column(
            "item_id", WHOLE, sa.ForeignKey("items.id"), primary_key=True, autoincrement=False
        ),
        sa.Column("group_id", WHOLE, nullable=False),
    )
    op.create_index("near_copies_group_ix", "near_copies", ["group_id", "item_id"])
    op.create_table(
        "buckets",
        sa.Column("id", WHOLE, primary_key=True, autoincrement=False),
        sa.Column("tag", WHOLE, nullable=False),
        sa.Column("item_id", WHOLE, nullable=False),
    )


def _index_items() -> None:
    for name in ("items_next_ix", "items_next_in_task_ix", "items_disputed_ix"):
        op.drop_index(name, "items")
    _index("items_next_ix", "items", ORDER, WAITS)
    _index("items_next_in_task_ix", "items", ["task_id", *ORDER], WAITS)
    _index("items_disputed_ix", "items", ["id"], "(state = 'disputed' OR pending = 'ruling')")
    _index("items_author_ix", "items", ["author", "id"], "author IS NOT NULL")
    _index("items_copies_ix", "items", ["copy_digest"], "copy_digest IS NOT NULL")
    _index("items_judged_ix", "items", ["copy_digest", "task_id", "changed_at"], JUDGED)


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


# Each gives item_id, source, labels and the time, and then the event's facts by name.
_SOURCES = {
    # An item that was enqueued as accepted, which the feed was not told.
    "accepted": """SELECT id, NULL, label, created_at, confidence, method, calibrator, promised
        FROM items WHERE NOT needs_person AND revision = 0 AND NOT EXISTS (
            SELECT 1 FROM verdicts WHERE item_id = items.id AND state = 'accepted'
            AND NOT EXISTS (SELECT 1 FROM decisions WHERE item_id = items.id
                AND decisions.created_at < verdicts.created_at)
        ) AND verdict_origin IS NULL""",
    "decision": "SELECT item_id, id, NULL, created_at FROM decisions",
    "import": """SELECT item_id, NULL, labels, created_at, origin, replaced
        FROM imported_labels WHERE item_id IS NOT NULL""",
    "appeal": "SELECT item_id, id, labels, created_at, decided_by FROM appeals",
    "edit": "SELECT item_id, number, NULL, replaced_at FROM revisions",
    "told": "SELECT item_id, NULL, labels, created_at, state FROM verdicts",
}


def _write_history() -> None:
    """From what the other tables remember, in the order of its times."""
    append = sa.text(
        "INSERT INTO events (item_id, kind, source, labels, facts, created_at) "
        "VALUES (:item_id, :kind, :source, :labels, :facts, :at)"
    )
    events = merge(*map(_events, _SOURCES), key=lambda event: (event["item_id"], event["at"]))
    while batch := list(islice(events, 5_000)):
        op.get_bind().execute(append, batch)


def _events(kind: str) -> Iterator[dict[str, Any]]:
    query = sa.text(f"{_SOURCES[kind]} ORDER BY 1, 4").execution_options(yield_per=5_000)
    for row in op.get_bind().execute(query):
        item_id, source, labels, at, *values = row
        facts = {name: x for name, x in zip(row._fields[4:], values, strict=True) if x}
        if "replaced" in facts:
            facts["replaced"] = json.loads(facts["replaced"])
        yield {
            "item_id": item_id,
            "kind": kind,
            "source": source,
            "labels": json.dumps([labels]) if kind == "accepted" else labels,
            "facts": json.dumps(facts) if facts else None,
            "at": at,
        }
