from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from review_queue.db import stalled
from review_queue.db.engine import Lock, lock
from tests.review_queue.support import line


@pytest.mark.parametrize("within_copy", [False, True])
def test_a_silent_session_is_ended_only_once_it_holds_up_a_decision(
    postgresql_queue, monkeypatch, within_copy
):
    monkeypatch.setattr(stalled, "SILENT_SECONDS", 0.1)
    monkeypatch.setattr(stalled, "_LOOK_SECONDS", 0.05)
    queue, database = postgresql_queue, postgresql_queue.database
    queue.add(line())
    with (
        stalled.ending_stalled_sessions(database),
        database.read() as bystander,
        ThreadPoolExecutor(1) as pool,
    ):
        bystander.execute(text("SELECT count(*) FROM items"))
        with pytest.raises((DBAPIError, psycopg.Error)), ExitStack() as stack:
            frozen = stack.enter_context(database.write())
            lock(frozen, Lock.VERDICTS)
            if within_copy:
                cursor = frozen.connection().connection.cursor()
                stack.enter_context(cursor.copy("COPY secrets FROM STDIN"))
            pool.submit(queue.decide, "mia", "a", "rude").result(timeout=20)
        assert bystander.scalar(text("SELECT count(*) FROM items")) == 1
    assert queue.feed() == [("a", ["rude"], "person")]
