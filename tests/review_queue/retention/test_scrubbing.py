import os
import threading

import pytest
from sqlalchemy import event, select

from review_queue.db.engine import Database
from review_queue.db.models import Item
from review_queue.retention import scrubbing
from tests.review_queue.support import line


@pytest.fixture
def queue(sqlite_queue, monkeypatch):
    monkeypatch.setattr(scrubbing, "_LOG_WAIT_SECONDS", 0.001)
    others = (line(str(n), text="x" * 2_000) for n in range(100))
    sqlite_queue.add(line("a", text="SECRET"), line("b"), *others)
    return sqlite_queue


def traces(queue):
    return [x for x in queue.database.file.parent.glob("queue.db*") if b"SECRET" in x.read_bytes()]


def test_an_export_that_nobody_reads_holds_nothing_up(queue):
    os.mkfifo("pipe")
    export = threading.Thread(target=queue.run, args=("export", "--all", "--out", "pipe"))
    export.start()
    with open("pipe") as pipe:  # noqa: PTH123
        assert "SECRET" in pipe.readline()
        assert queue.run("purge", "--id", "a", "--yes").output == "Purged 1 item.\n"
        queue.decide("mia", "b", "rude")
        assert len(pipe.readlines()) == 101
    export.join()


def test_a_purge_does_not_wait_for_a_reader_and_says_what_is_left(queue):
    with queue.database.read() as session:
        session.scalars(select(Item.id)).first()
        result = queue.run("purge", "--id", "a", "--yes")
        assert (result.exit_code, result.stdout) == (0, "Purged 1 item.\n")
        assert "still reading" in result.stderr and "secondlook db compact" in result.stderr
        assert queue.run("db", "compact").exit_code == 1
        queue.decide("mia", "b", "rude")
    assert queue.run("db", "compact").exit_code == 0
    assert traces(queue) == []


def test_a_large_file_is_rewritten_only_while_nobody_else_has_it_open(queue, monkeypatch):
    monkeypatch.setattr(scrubbing, "QUICK_REWRITE_BYTES", 0)
    assert "the file is in use" in queue.run("purge", "--id", "b", "--yes").stderr
    queue.database.close()
    assert queue.run("purge", "--id", "a", "--yes").output == "Purged 1 item.\n"
    assert traces(queue) == []


def test_a_purge_that_cannot_rewrite_the_file_has_still_succeeded(queue, monkeypatch):
    run = Database.run_outside_transaction

    def without_room(database, _):
        database.close()
        limit = "PRAGMA max_page_count = 1"
        event.listen(database.engine, "connect", lambda connection, _: connection.execute(limit))
        run(database, "INSERT INTO secrets VALUES ('large', zeroblob(1000000))")

    monkeypatch.setattr(Database, "run_outside_transaction", without_room)
    result = queue.run("purge", "--id", "a", "--yes")
    assert (result.exit_code, result.stdout) == (0, "Purged 1 item.\n")
    assert "the disk has no room" in result.stderr
