import sqlite3
from pathlib import Path

import pytest
from sqlalchemy import event, text

import review_queue
from review_queue.db.engine import open_database
from review_queue.db.models import Secret
from review_queue.errors import DiskFull
from tests.review_queue.support import Queue, line


def test_an_old_sqlite_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(review_queue.QueueError, match=r"SQLite 3.35 or newer.* has 3.34.1"):
        review_queue.check("new.db")
    assert not Path("new.db").exists()


def test_a_full_disk_is_named_until_there_is_room_again(sqlite_queue):
    def no_room(connection, _):
        connection.execute("PRAGMA max_page_count = 1")  # which means no more than it has

    with open_database(sqlite_queue.url, prepare=False) as database:
        event.listen(database.engine, "connect", no_room)
        database.check_room()
        with pytest.raises(DiskFull, match="its disk is full"):
            Queue(database).add(line(text="x" * 90_000))
        with pytest.raises(DiskFull):
            database.check_room()

        event.remove(database.engine, "connect", no_room)
        database.close()
        database.check_room()
    assert sqlite_queue.count(Secret) == sqlite_queue.stats()["scored"] == 0


def test_postgresql_says_the_same_of_a_full_disk(postgresql_queue):
    fail = text("DO $$ BEGIN RAISE disk_full; END $$")
    with pytest.raises(DiskFull), postgresql_queue.database.write() as session:
        session.execute(fail)
    postgresql_queue.database.check_room()
    assert postgresql_queue.count(Secret) == 0
