import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command as alembic
from alembic.script import ScriptDirectory
from sqlalchemy import CheckConstraint, inspect, select, text

import review_queue
from review_queue import QueueError
from review_queue.accounts import logins
from review_queue.db import schema
from review_queue.db.engine import open_database
from review_queue.db.models import Base
from review_queue.folders import folder
from tests.review_queue import samples
from tests.review_queue.support import PASSWORD, Queue, command, line

RELEASE = Path(__file__).parents[2] / "fixtures" / "release-0.1"
NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{head}"

def upgrade():
    rebuild = "always" if op.get_bind().dialect.name == "sqlite" else "never"
    with op.batch_alter_table("items", recreate=rebuild) as items:
        items.add_column(sa.Column("language", sa.Text()))
    {ending}
"""


def contents(database):
    with database.read() as session:
        return {
            table.name: session.execute(select(table).order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
            if table.name != "open_counts"
        }


def test_the_migrated_schema_is_the_declared_one(queue):
    with queue.database.read() as session:
        config = schema.configuration(session.connection())
        config.stdout = sys.stdout  # The default is the stream of the test that imported Alembic.
        alembic.check(config)
        assert ScriptDirectory.from_config(config).get_current_head() == schema.REVISION
        # Alembic compares neither check constraints nor an index's condition.
        found = inspect(session.connection())
        for table in Base.metadata.sorted_tables:
            checks = {x.name for x in table.constraints if isinstance(x, CheckConstraint)}
            assert {x["name"] for x in found.get_check_constraints(table.name)} == checks
            where = f"{found.dialect.name}_where"
            indexes = found.get_indexes(table.name)
            partial = {x["name"] for x in indexes if where in x.get("dialect_options", {})}
            assert partial == {x.name for x in table.indexes if x.kwargs.get(where) is not None}


@pytest.mark.parametrize("fails", [False, True])
def test_an_upgrade_keeps_a_filled_database_whole(blank_url, tmp_path, monkeypatch, fails):
    with open_database(blank_url) as database:
        samples.fill(Queue(database))
        before = contents(database)
    migrations = shutil.copytree(folder("migrations"), tmp_path / "migrations")
    ending = "op.execute('not SQL')" if fails else ""
    later = NEXT_MIGRATION.format(head=schema.REVISION, ending=ending)
    (migrations / "versions" / "9999_later.py").write_text(later)
    monkeypatch.setattr(schema, "folder", lambda _: migrations)
    monkeypatch.setattr(schema, "REVISION", "9999")

    assert "secondlook db upgrade" in command("stats", "--db", blank_url).output
    assert command("db", "upgrade", "--db", blank_url).exit_code == fails
    with open_database(blank_url, prepare=False) as database, database.read() as session:
        assert contents(database) == before
        columns = [x["name"] for x in inspect(session.connection()).get_columns("items")]
        assert ("language" in columns) != fails


def test_the_queue_of_release_0_1_opens_whole(blank_url):
    """Never remake these two files: they stand for the databases that users have."""
    shutil.copy(RELEASE / "queue.db", "old.db")
    assert command("db", "upgrade", "--db", "old.db").exit_code == 0
    assert command("db", "copy", blank_url, "--db", "old.db").exit_code == 0
    for url in ("old.db", blank_url):
        with open_database(url) as database:
            queue = Queue(database)
            found = list(queue.export(everything=True).values())
            expected = list(map(json.loads, (RELEASE / "export.jsonl").read_text().splitlines()))
            assert [{k: x[k] for k in y} for x, y in zip(found, expected, strict=True)] == expected
            rows = {name: len(rows) for name, rows in contents(database).items()}
            assert [rows[x] for x in ("items", "decisions", "guidelines", "users")] == [
                11,
                16,
                3,
                3,
            ]
            assert len(queue.feed()) == 8
            assert logins.authenticate(database, "mia", PASSWORD, "here").role == "moderator"
            assert queue.claim("noor") == "c0"


def test_a_newer_database_is_left_alone(blank_url):
    with open_database(blank_url) as database, database.write() as session:
        session.execute(text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'"))
    for arguments in (["stats"], ["db", "upgrade"]):
        assert "newer release" in command(*arguments, "--db", blank_url).output


def test_another_programs_database_is_left_alone():
    with closing(sqlite3.connect("theirs.db")) as theirs:
        theirs.execute("CREATE TABLE orders (id)")
        with pytest.raises(QueueError, match="not a queue"):
            review_queue.check("theirs.db")
        assert theirs.execute("SELECT name FROM sqlite_master").fetchall() == [("orders",)]


def test_processes_that_create_and_write_at_once(blank_url):
    code = (
        "import sys, review_queue.intake.storing, alembic.command; print(flush=True); input()\n"
        "for line in sys.argv[2:]: review_queue.enqueue([line], sys.argv[1])"
    )
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", code, blank_url, line("all"), *(line(x + n) for n in "0123")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for x in "ab"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    assert [(writer.communicate(), writer.returncode)[1] for writer in writers] == [0, 0]
    with open_database(blank_url) as database:
        assert Queue(database).stats()["items"] == 9


def test_sqlite_is_durable_and_a_writer_locks_from_the_start(sqlite_queue):
    with sqlite_queue.database.write() as session:
        pragmas = ("journal_mode", "synchronous", "foreign_keys")
        assert [session.scalar(text(f"PRAGMA {name}")) for name in pragmas] == ["wal", 2, 1]
        with open_database(sqlite_queue.url, wait_seconds=0.05) as other:
            assert Queue(other).stats()["items"] == 0  # readers go on
            with pytest.raises(QueueError, match="busy with a long write"):
                Queue(other).add(line())


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("of", "not given as a URL"),
        ("mysql://u:hunter2@/x", "cannot use mysql"),
        ("sqlite://queue.db", "three slashes"),
        ("sqlite:///:memory:", "needs a file"),
        ("sqlite:///notes.txt", "not a database"),
        ("sqlite:///notes.txt/queue.db", "Cannot create"),
        ("postgres://u:hunter2@/x?host={folder}&password=hunter2", "Check the server"),
    ],
)
def test_a_database_that_cannot_be_used_is_explained(url, message, tmp_path):
    Path("notes.txt").write_text("These are my notes. " * 20)
    with pytest.raises(QueueError, match=message) as caught:
        review_queue.check(url.format(folder=tmp_path))
    assert "hunter2" not in caught.value.message


def test_check_finds_a_read_only_postgresql(cluster):
    url = cluster.new_database(pooled=False)  # PgBouncer takes no options
    review_queue.check(url)
    with pytest.raises(QueueError, match="read-only"):
        review_queue.check(f"{url}&options=-c default_transaction_read_only%3Don")


def test_backup_and_restore_lose_nothing_and_work_goes_on(queue, blank_url):
    """With both fixtures on both databases, this includes the move from SQLite to PostgreSQL."""
    samples.fill(queue)
    queue.add(line("odd\0", text="\ud83d"))
    queue.undo("mia")
    queue.token()
    assert queue.run("db", "backup", "saved/backup.db").exit_code == 0
    assert Path("saved/backup.db").stat().st_mode & 0o077 == 0
    assert (
        "10 items, 13 decisions"
        in command("db", "copy", blank_url, "--db", "saved/backup.db").output
    )
    with open_database(blank_url) as database:
        assert contents(database) == contents(queue.database)
        moved = Queue(database)
        moved.add(line("new", task="new"))
        moved.decide("noor", "new", "rude")
        assert moved.feed() == [*queue.feed(), ("new", ["rude"], "person")]

    assert "not empty" in queue.run("db", "copy", blank_url).output
    assert "never overwrites" in queue.run("db", "backup", "saved/backup.db").output


def test_a_mistyped_source_is_not_backed_up_as_an_empty_queue():
    assert "no queue at" in command("db", "backup", "b.db", "--db", "typo.db").output
    assert list(Path().iterdir()) == []


def test_only_a_write_that_is_not_durable_skips_waiting_for_the_disk(tmp_path):
    with open_database(f"sqlite:///{tmp_path}/queue.db") as database:
        for durable, level in ((False, 1), (True, 2)):
            with database.write(durable=durable) as session:
                assert session.scalar(text("PRAGMA synchronous")) == level
