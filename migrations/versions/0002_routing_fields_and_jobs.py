"""Each item's newest routing and fields, evidence stored once, imported labels and long jobs."""

import hashlib
import json
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from review_queue.db.columns import AnyText

revision = "0002"
down_revision = "0001"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)
ITEMS_AT_ONCE = 200  # few, since one line may be megabytes long


def upgrade() -> None:
    _add_columns()
    _create_tables()
    for name in ("items_next_ix", "items_next_in_task_ix", "items_figures_ix"):
        op.drop_index(name, "items")
    _read_stored_lines()
    _create_indexes()
    _count_open_items()


def _create_indexes() -> None:
    order = ["urgency", "priority", "id"]
    _partial_index("items_next_ix", "items", order, "state = 'open'")
    _partial_index("items_next_in_task_ix", "items", ["task_id", *order], "state = 'open'")
    _partial_index("items_sample_ix", "items", ["task_id", "changed_at"], "audit")
    figures = ["task_id", "state", "spot_check", "needs_person", "overruled", "changed_at"]
    op.create_index("items_figures_ix", "items", figures)
    routing = ["task_id", "calibrator", "would_accept", "promised", "routed_label"]
    op.create_index("items_routing_ix", "items", routing)


def _add_columns() -> None:
    def required(name: str, kind: Any, default: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, server_default=default, nullable=False)

    added: dict[str, list[sa.Column[Any]]] = {
        "tasks": [
            sa.Column("show_columns", sa.Text()),
            required("require_guarantee", sa.Boolean(), sa.false()),
            required("renamed_labels", sa.Text(), "{}"),
            required("added_labels", sa.Text(), "{}"),
        ],
        "runs": [required("live", sa.Boolean(), sa.false())],
        "items": [
            sa.Column("reason", sa.Text()),
            required("newest_run_id", WHOLE, "0"),
            required("urgency", sa.Double(), "0"),
            required("routed_label", sa.Text(), ""),
            required("routed_confidence", sa.Double(), "0"),
            sa.Column("method", sa.Text()),
            required("would_accept", sa.Boolean(), sa.false()),
            required("promised", sa.Boolean(), sa.false()),
            sa.Column("calibrator", sa.Text()),
            required("held_out", sa.Boolean(), sa.true()),
            sa.Column("sample_rate", sa.Double()),
            required("sampled_late", sa.Boolean(), sa.false()),
            required("rerouted", sa.Boolean(), sa.false()),
            required("asked", sa.Boolean(), sa.false()),
            required("revision", WHOLE, "0"),
            required("first_round", WHOLE, "0"),
            sa.Column("verdict_origin", sa.Text()),
        ],
        "texts": [sa.Column("fields", sa.Text())],
        "predictions": [sa.Column("evidence_digest", sa.LargeBinary())],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)


def _create_tables() -> None:
    op.create_table(
        "evidence",
        sa.Column("item_id", WHOLE, sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("digest", sa.LargeBinary(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "revisions",
        sa.Column("item_id", WHOLE, sa.ForeignKey("items.id"), primary_key=True),
        sa.Column("number", WHOLE, primary_key=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("text_digest", sa.LargeBinary(), nullable=False),
        sa.Column("fields", sa.Text()),
        sa.Column("first_round", WHOLE, nullable=False),
        sa.Column("last_round", WHOLE, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("verdict_origin", sa.Text()),
        sa.Column("replaced_at", MOMENT, nullable=False),
    )
    op.create_table(
        "open_counts",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("change", WHOLE, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("committed", sa.Boolean(), nullable=False),
        sa.Column("plan", sa.Text(), nullable=False),
        sa.Column("counts", sa.Text(), nullable=False),
        sa.Column("touched_at", MOMENT, nullable=False),
    )
    op.create_table(
        "job_steps",
        sa.Column("job_id", sa.Text(), sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("number", WHOLE, primary_key=True),
        sa.Column("names", sa.LargeBinary(), nullable=False),
        sa.Column("work", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "label_changes",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("task_id", WHOLE, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("old", sa.Text()),
        sa.Column("new", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.CheckConstraint(
            "kind IN ('rename', 'merge', 'add')", name=op.f("label_changes_kind_ck")
        ),
    )
    op.create_table(
        "imported_labels",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("task_id", WHOLE, sa.ForeignKey("tasks.id"), nullable=False),
        sa.Column("item_id", WHOLE, sa.ForeignKey("items.id")),
        sa.Column("revision", WHOLE),
        sa.Column("key", sa.Text()),
        sa.Column("text_digest", sa.LargeBinary()),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("replaced", sa.Text()),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("uniform", sa.Boolean(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("used_at", MOMENT),
    )
    for name, columns, where in (
        ("key", ["task_id", "key"], "item_id IS NULL"),
        ("text", ["task_id", "text_digest"], "item_id IS NULL"),
        ("item", ["item_id"], "item_id IS NOT NULL"),
    ):
        _partial_index(f"imported_labels_{name}_ix", "imported_labels", columns, where)


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def _read_stored_lines() -> None:
    """Fill the new columns from each item's lines, and move their evidence to its table."""
    connection = op.get_bind()
    # A purged item has no lines, so it keeps what this statement gives it.
    op.execute(
        "UPDATE items SET newest_run_id = run_id, routed_label = label, "
        "routed_confidence = confidence, would_accept = (spot_check OR NOT needs_person)"
    )
    # A line that went to review for its own sake does not tell its run's audit rate.
    rates = connection.execute(
        sa.text(
            "SELECT run_id, max(review_probability) FROM items "
            "WHERE review_probability < 1 GROUP BY run_id"
        )
    )
    audit_rates = {row[0]: row[1] for row in rates}
    stored = sa.text(
        "SELECT item_id, predictions.run_id, line, items.run_id AS chosen_in, state, audit, "
        "review_probability FROM predictions JOIN items ON items.id = item_id "
        "WHERE item_id > :low AND item_id <= :high AND items.id > :low AND items.id <= :high "
        "ORDER BY item_id, predictions.run_id"
    )
    last = connection.scalar(sa.text("SELECT max(id) FROM items")) or 0
    for low in range(0, last, ITEMS_AT_ONCE):
        rows = connection.execute(stored, {"low": low, "high": low + ITEMS_AT_ONCE}).all()
        parsed = [(row, json.loads(bytes(row.line))) for row in rows]
        by_item = [list(lines) for _, lines in groupby(parsed, lambda pair: pair[0].item_id)]
        _update("items", ["id"], [_routing(lines, audit_rates) for lines in by_item])
        fields = {
            row.item_id: {"item_id": row.item_id, "fields": json.dumps(line["fields"])}
            for row, line in parsed
            if isinstance(line.get("fields"), dict)
        }
        _update("texts", ["item_id"], list(fields.values()))
        _move_evidence(parsed)


def _routing(lines: list[tuple[Any, dict[str, Any]]], rates: dict[int, float]) -> dict[str, Any]:
    """An item's new columns, from its rows and lines in the order of their runs."""
    row, newest = lines[-1]
    since_chosen = [(each, line) for each, line in lines if each.run_id >= row.chosen_in] or lines
    chosen = since_chosen[0][1]
    # A line that came after the verdict may have been fitted to it, and would flatter the audit.
    routed = chosen if row.state == "decided" else newest
    audit = bool(row.audit) or any(line.get("audit") for _, line in since_chosen)
    own = [line.get("review_probability") for _, line in since_chosen]
    of_runs = [rates.get(each.run_id) for each, _ in since_chosen]
    probabilities = [x for x in (row.review_probability, *own) if x is not None]
    priority: Any = newest.get("priority")
    return {
        "id": row.item_id,
        "reason": chosen.get("reason"),
        "audit": audit,
        "review_probability": max(probabilities, default=None),
        "newest_run_id": row.run_id,
        "urgency": 0.0 - priority
        if type(priority) in (int, float) and abs(priority) <= 1e300
        else 0.0,
        "routed_label": routed["label"],
        "routed_confidence": float(routed["confidence"]),
        "method": routed.get("method"),
        "would_accept": _would_accept(routed),
        "sample_rate": max((x for x in own + of_runs if x is not None and x < 1), default=None),
        "sampled_late": audit and not row.audit and row.state == "decided",
    }


def _would_accept(line: dict[str, Any]) -> bool:
    probability = line.get("review_probability")
    by_chance = bool(line.get("audit")) and probability is not None and probability < 1
    accepts = line.get("route") == "accept" or line.get("reason") == "audit" or by_chance
    return accepts and line["label"] in line["labels"]


def _move_evidence(parsed: list[tuple[Any, dict[str, Any]]]) -> None:
    evidence, predictions = {}, []
    for row, line in parsed:
        if line.get("evidence") is not None:
            data = _encode(line.pop("evidence"))
            digest = hashlib.blake2b(data, digest_size=16).digest()
            evidence[row.item_id, digest] = {"item_id": row.item_id, "digest": digest, "data": data}
            key = {"item_id": row.item_id, "run_id": row.run_id}
            predictions.append(key | {"line": _encode(line), "evidence_digest": digest})
    # In this order, the evidence takes the room that the lines have just given up.
    _update("predictions", ["item_id", "run_id"], predictions)
    if evidence:
        insert = sa.text("INSERT INTO evidence VALUES (:item_id, :digest, :data)")
        op.get_bind().execute(insert, list(evidence.values()))


def _encode(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-8", "backslashreplace")


def _update(table: str, keys: list[str], rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    changes = ", ".join(f"{name} = :{name}" for name in rows[0] if name not in keys)
    found = " AND ".join(f"{name} = :{name}" for name in keys)
    texts = [name for name in ("reason", "routed_label", "method") if name in rows[0]]
    statement = sa.text(f"UPDATE {table} SET {changes} WHERE {found}")
    typed = statement.bindparams(*(sa.bindparam(name, type_=AnyText) for name in texts))
    op.get_bind().execute(typed, rows)


def _count_open_items() -> None:
    """Keep the number of open items, so that nobody has to count them. Items are never deleted."""
    op.execute(
        "INSERT INTO open_counts (change) SELECT count(*) FROM items "
        "WHERE state = 'open' GROUP BY state"
    )
    changed = "(OLD.state = 'open') <> (NEW.state = 'open')"
    change = "CASE WHEN NEW.state = 'open' THEN 1 ELSE -1 END"
    if op.get_bind().dialect.name == "sqlite":
        action = (
            f"BEGIN INSERT INTO open_counts VALUES (1, {change}) "
            "ON CONFLICT (id) DO UPDATE SET change = change + excluded.change; END"
        )
        op.execute(
            f"CREATE TRIGGER items_count_new AFTER INSERT ON items WHEN NEW.state = 'open' {action}"
        )
        op.execute(
            f"CREATE TRIGGER items_count AFTER UPDATE OF state ON items WHEN {changed} {action}"
        )
        return
    # Each change is a row of its own, since one shared row would make every writer wait its turn.
    for name, values in (
        ("count_new", "SELECT count(*) FROM added WHERE state = 'open' HAVING count(*) > 0"),
        ("count_changed", f"VALUES ({change})"),
    ):
        op.execute(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN INSERT INTO open_counts (change) {values}; RETURN NULL; END $$"
        )
    op.execute(
        "CREATE TRIGGER items_count_new AFTER INSERT ON items REFERENCING NEW TABLE AS added "
        "FOR EACH STATEMENT EXECUTE FUNCTION count_new()"
    )
    op.execute(
        "CREATE TRIGGER items_count AFTER UPDATE OF state ON items "
        f"FOR EACH ROW WHEN ({changed}) EXECUTE FUNCTION count_changed()"
    )
