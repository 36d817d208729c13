"""The tables of release 0.1."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "login_attempts",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("name_digest", sa.LargeBinary(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("login_attempts_pk")),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("secrets_pk")),
    )
    op.create_table(
        "tasks",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("decisions_needed", WHOLE, nullable=False),
        sa.Column("show_guess", sa.Boolean(), nullable=False),
        sa.Column("multi_label", sa.Boolean(), nullable=True),
        sa.CheckConstraint("decisions_needed >= 1", name=op.f("tasks_decisions_needed_ck")),
        sa.PrimaryKeyConstraint("id", name=op.f("tasks_pk")),
        sa.UniqueConstraint("name", name=op.f("tasks_name_uq")),
    )
    op.create_table(
        "users",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=True),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("hide_text", sa.Boolean(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.CheckConstraint("role IN ('moderator', 'lead')", name=op.f("users_role_ck")),
        sa.PrimaryKeyConstraint("id", name=op.f("users_pk")),
        sa.UniqueConstraint("folded_name", name=op.f("users_folded_name_uq")),
    )
    op.create_table(
        "guidelines",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("task_id", WHOLE, nullable=False),
        sa.Column("version", WHOLE, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("guidelines_task_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("guidelines_pk")),
    )
    op.create_index(op.f("guidelines_task_id_ix"), "guidelines", ["task_id"])
    op.create_table(
        "runs",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("task_id", WHOLE, nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("total", WHOLE, nullable=False),
        sa.Column("accepted", WHOLE, nullable=False),
        sa.Column("audited", WHOLE, nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("runs_task_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("runs_pk")),
    )
    op.create_index(op.f("runs_task_id_ix"), "runs", ["task_id"])
    op.create_table(
        "tokens",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("user_id", WHOLE, nullable=True),
        sa.Column("expires_at", MOMENT, nullable=True),
        sa.CheckConstraint(
            "kind IN ('login', 'api', 'invitation', 'setup')", name=op.f("tokens_kind_ck")
        ),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("tokens_user_id_fk")),
        sa.PrimaryKeyConstraint("digest", name=op.f("tokens_pk")),
    )
    op.create_table(
        "items",
        sa.Column("id", WHOLE, autoincrement=False, nullable=False),
        sa.Column("task_id", WHOLE, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("text_digest", sa.LargeBinary(), nullable=True),
        sa.Column("line_digest", sa.LargeBinary(), nullable=True),
        sa.Column("run_id", WHOLE, nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("priority", sa.Double(), nullable=False),
        sa.Column("needs_person", sa.Boolean(), nullable=False),
        sa.Column("audit", sa.Boolean(), nullable=False),
        sa.Column("spot_check", sa.Boolean(), nullable=False),
        sa.Column("review_probability", sa.Double(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("round", WHOLE, server_default="0", nullable=False),
        sa.Column("votes", WHOLE, server_default="0", nullable=False),
        sa.Column("ballots", sa.Text(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("overruled", sa.Boolean(), nullable=True),
        sa.Column("held_by", WHOLE, nullable=True),
        sa.Column("held_until", MOMENT, nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("changed_at", MOMENT, nullable=False),
        sa.Column("purged_at", MOMENT, nullable=True),
        sa.CheckConstraint(
            "(state = 'decided') = (verdict IS NOT NULL)", name=op.f("items_verdict_ck")
        ),
        sa.CheckConstraint(
            "state IN ('open', 'disputed', 'decided', 'accepted', 'dropped')",
            name=op.f("items_state_ck"),
        ),
        sa.ForeignKeyConstraint(["held_by"], ["users.id"], name=op.f("items_held_by_fk")),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("items_run_id_fk")),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name=op.f("items_task_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("items_pk")),
        sa.UniqueConstraint("key", "task_id", name=op.f("items_key_uq")),
    )
    op.create_index(
        "items_ballots_ix",
        "items",
        ["task_id", "changed_at"],
        sqlite_where=sa.text("ballots IS NOT NULL"),
        postgresql_where=sa.text("ballots IS NOT NULL"),
    )
    op.create_index(
        "items_disputed_ix",
        "items",
        ["id"],
        sqlite_where=sa.text("state = 'disputed'"),
        postgresql_where=sa.text("state = 'disputed'"),
    )
    op.create_index(
        "items_figures_ix", "items", ["task_id", "state", "spot_check", "overruled", "changed_at"]
    )
    op.create_index(
        "items_held_ix",
        "items",
        ["held_by"],
        sqlite_where=sa.text("held_by IS NOT NULL"),
        postgresql_where=sa.text("held_by IS NOT NULL"),
    )
    op.create_index(
        "items_next_in_task_ix",
        "items",
        ["task_id", "priority", "id"],
        sqlite_where=sa.text("state = 'open'"),
        postgresql_where=sa.text("state = 'open'"),
    )
    op.create_index(
        "items_next_ix",
        "items",
        ["priority", "id"],
        sqlite_where=sa.text("state = 'open'"),
        postgresql_where=sa.text("state = 'open'"),
    )
    op.create_table(
        "decisions",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("user_id", WHOLE, nullable=False),
        sa.Column("round", WHOLE, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("guidelines_id", WHOLE, nullable=True),
        sa.Column("guess_visible", sa.Boolean(), nullable=False),
        sa.Column("undoes", WHOLE, nullable=True),
        sa.Column("nonce", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.CheckConstraint(
            "kind IN ('label', 'skip', 'escalate', 'undo', 'ruling', 'reopen')",
            name=op.f("decisions_kind_ck"),
        ),
        sa.ForeignKeyConstraint(
            ["guidelines_id"], ["guidelines.id"], name=op.f("decisions_guidelines_id_fk")
        ),
        sa.ForeignKeyConstraint(["item_id"], ["items.id"], name=op.f("decisions_item_id_fk")),
        sa.ForeignKeyConstraint(["undoes"], ["decisions.id"], name=op.f("decisions_undoes_fk")),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("decisions_user_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("decisions_pk")),
        sa.UniqueConstraint("nonce", name=op.f("decisions_nonce_uq")),
    )
    op.create_index(op.f("decisions_item_id_ix"), "decisions", ["item_id"])
    op.create_index("decisions_time_ix", "decisions", ["kind", "created_at"])
    op.create_index("decisions_user_ix", "decisions", ["user_id", "created_at"])
    op.create_table(
        "predictions",
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("run_id", WHOLE, nullable=False),
        sa.Column("line", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["item_id"], ["items.id"], name=op.f("predictions_item_id_fk")),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("predictions_run_id_fk")),
        sa.PrimaryKeyConstraint("item_id", "run_id", name=op.f("predictions_pk")),
    )
    op.create_table(
        "sightings",
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("user_id", WHOLE, nullable=False),
        sa.ForeignKeyConstraint(["item_id"], ["items.id"], name=op.f("sightings_item_id_fk")),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("sightings_user_id_fk")),
        sa.PrimaryKeyConstraint("item_id", "user_id", name=op.f("sightings_pk")),
    )
    op.create_table(
        "texts",
        sa.Column("item_id", WHOLE, autoincrement=False, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["item_id"], ["items.id"], name=op.f("texts_item_id_fk")),
        sa.PrimaryKeyConstraint("item_id", name=op.f("texts_pk")),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=True),
        sa.Column("decided_by", sa.Text(), nullable=True),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["item_id"], ["items.id"], name=op.f("verdicts_item_id_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("verdicts_pk")),
    )
    op.create_table(
        "standing",
        sa.Column("item_id", WHOLE, nullable=False),
        sa.Column("user_id", WHOLE, nullable=False),
        sa.Column("decision_id", WHOLE, nullable=False),
        sa.Column("skipped", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["decision_id"], ["decisions.id"], name=op.f("standing_decision_id_fk")
        ),
        sa.ForeignKeyConstraint(["item_id"], ["items.id"], name=op.f("standing_item_id_fk")),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("standing_user_id_fk")),
        sa.PrimaryKeyConstraint("item_id", "user_id", name=op.f("standing_pk")),
    )
    op.create_index(
        "standing_skips_ix",
        "standing",
        ["user_id"],
        sqlite_where=sa.text("skipped"),
        postgresql_where=sa.text("skipped"),
    )
    _keep_history()


def _keep_history() -> None:
    """Refuse to delete a decision, or to change anything but its note."""
    update = (
        "UPDATE OF id, item_id, user_id, round, kind, labels, seconds, guidelines_id, "
        "guess_visible, undoes, nonce, created_at"
    )
    if op.get_bind().dialect.name == "sqlite":
        action = "BEGIN SELECT RAISE(ABORT, 'decisions are append-only'); END"
    else:
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE EXCEPTION 'decisions are append-only'; END $$"
        )
        action = "EXECUTE FUNCTION refuse_change()"
    for name, event in (("decisions_no_update", update), ("decisions_no_delete", "DELETE")):
        op.execute(f"CREATE TRIGGER {name} BEFORE {event} ON decisions FOR EACH ROW {action}")
