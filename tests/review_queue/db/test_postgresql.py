import sys

import pytest
from sqlalchemy import text

import review_queue
from review_queue.db.engine import open_database
from tests.review_queue import samples
from tests.review_queue.support import Queue, line

PREPARED = text("SELECT count(*) FROM pg_prepared_statements")


def test_the_queue_works_through_pgbouncer_and_leaves_nothing_behind(pooled_url, small_steps):
    """With THROUGH_PGBOUNCER=1 all the other tests go the same way."""
    for round_ in "12":  # each is a new client, whose statements would clash with the other's
        with open_database(pooled_url) as database:
            queue = Queue(database)
            queue.add(*(line(round_ + key, task=round_) for key in "abcdefg"))
            for _ in range(7):
                queue.decide("mia", queue.claim("mia"), "rude")
    with open_database(pooled_url) as database:
        queue = Queue(database)
        samples.fill(queue)
        assert queue.run("labels", "rename", "rude", "harsh", "--task", "1").exit_code == 0
        assert queue.run("purge", "--id", "1a", "--yes").exit_code == 0
        assert queue.run("db", "backup", "saved.db").exit_code == 0
        finals = [x["final"] for x in queue.export().values()]
        assert finals[:13] == [["harsh"]] * 6 + [["rude"]] * 7
        with database.read() as session:
            assert (session.scalar(PREPARED), session.scalar(text("SHOW jit"))) == (0, "off")
            session.execute(text("COMMIT"))
            assert session.scalar(text("SHOW jit")) == "on"


def test_a_direct_connection_still_prepares_its_statements(cluster):
    with (
        open_database(cluster.url("postgres"), prepare=False) as database,
        database.read() as session,
    ):
        assert [session.scalar(PREPARED) for _ in range(8)][-1] > 0


def test_a_missing_driver_is_named_as_the_index_knows_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(review_queue.QueueError, match=r"pip install 'psycopg\[binary\]'"):
        review_queue.check("postgresql:///queue")
