"""A score for each label, verdicts that were copied, and the records of the audit bound."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)
UNCOUNTED = "verdict IS NOT NULL AND (counted IS NULL OR counted <> verdict)"


def upgrade() -> None:
    op.add_column("items", sa.Column("scores", sa.Text(), nullable=True))
    op.add_column("items", sa.Column("copy_of", WHOLE, nullable=True))
    op.add_column("items", sa.Column("proposal", WHOLE, nullable=True))
    op.add_column("items", sa.Column("counted", sa.Text(), nullable=True))
    op.add_column("items", sa.Column("chances", sa.Text(), nullable=True))
    _partial_index("items_uncounted_ix", "items", ["task_id", "id"], UNCOUNTED)
    _create_tables()
    _require_guarantees()
    _carry_learning_over()
    _forget_taught_texts()


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def _create_tables() -> None:
    op.create_table(
        "proposals",
        sa.Column("task_id", WHOLE, nullable=False),
        sa.Column("number", WHOLE, nullable=False),
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("revision", WHOLE, nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("rate", sa.Double(), nullable=False),
        sa.Column("accepted_after", WHOLE, nullable=True),
        sa.Column("verdicts", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("proposals_task_id_fk")),
        sa.PrimaryKeyConstraint("task_id", "number", name=op.f("proposals_pk")),
    )
    undecided = "rate > 0 AND verdicts IS NULL"
    _partial_index("proposals_undecided_ix", "proposals", ["task_id", "number"], undecided)
    op.create_table(
        "gates",
        sa.Column("task_id", WHOLE, autoincrement=False, nullable=False),
        sa.Column("calibrator", sa.Text(), nullable=True),
        sa.Column("rule", sa.Text(), nullable=True),
        sa.Column("rate", sa.Double(), server_default="1", nullable=False),
        sa.Column("promised", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("proposed", WHOLE, server_default="0", nullable=False),
        sa.Column("accepted", WHOLE, server_default="0", nullable=False),
        sa.Column("accept_until", WHOLE, server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("gates_task_id_fk")),
        sa.PrimaryKeyConstraint("task_id", name=op.f("gates_pk")),
    )
    op.execute("INSERT INTO gates (task_id) SELECT task_id FROM learning")


def _require_guarantees() -> None:
    """False was the default, and now means that a lead chose so."""
    op.add_column("tasks", sa.Column("required", sa.Boolean(), nullable=True))
    op.execute(
        "UPDATE tasks SET required = true WHERE require_guarantee "
        "OR id IN (SELECT task_id FROM learning UNION SELECT task_id FROM setups)"
    )
    op.drop_column("tasks", "require_guarantee")
    op.alter_column("tasks", "required", new_column_name="require_guarantee")


def _carry_learning_over() -> None:
    """The limits, rates and calibrators stay. The test's order and its trials have no use left."""
    for column in (
        sa.Column("limits_set", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("label_set_limits", sa.Text(), nullable=True),
        sa.Column("review_rate", sa.Double(), nullable=True),
        sa.Column("look_again", sa.Text(), nullable=True),
        sa.Column("restart_at", MOMENT, nullable=True),
        sa.Column("rules_changed_at", MOMENT, nullable=True),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.Column("rescore", sa.Text(), nullable=True),
    ):
        op.add_column("learning", column)
    connection = op.get_bind()
    change = sa.text(
        "UPDATE learning SET limits_set = :chosen, review_rate = :rate, label_set_limits = :own, "
        "state = NULL, progress = NULL, seen = NULL WHERE task_id = :task"
    )
    for row in connection.execute(sa.text("SELECT task_id, limits, state FROM learning")).all():
        limits, state = (json.loads(value or "{}") for value in row[1:])
        values = {"task": row.task_id, "rate": state.get("review_rate")}
        values["chosen"] = bool(limits.get("max_error") or limits.get("max_miss"))
        connection.execute(change, values | {"own": json.dumps(state.get("label_set_limits", {}))})


def _forget_taught_texts() -> None:
    """A calibrator's digests of the texts that taught it would confirm one that was purged."""
    connection = op.get_bind()
    for table, key in (("calibrators", "id"), ("setups", "task_id")):
        for name in connection.scalars(sa.text(f"SELECT {key} FROM {table}")).all():
            where, this = f"WHERE {key} = :key", {"key": name}
            stored = connection.scalar(sa.text(f"SELECT content FROM {table} {where}"), this)
            content = json.loads(stored)
            for fit in (content.get("calibrator") or content).get("fits", ()):
                fit["taught"] = fit["reserved"] = None
            change = sa.text(f"UPDATE {table} SET content = :content {where}")
            connection.execute(change, this | {"content": json.dumps(content)})
