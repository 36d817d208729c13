import os
import signal
import subprocess
import sys
import threading
from datetime import timedelta

import pytest
from sqlalchemy import event, select

from review_queue import QueueError
from review_queue.db import jobs, pacing
from review_queue.db.engine import open_database
from review_queue.db.models import Item, Job, JobStep, Run, Task
from review_queue.db.open_items import count_open_items
from review_queue.errors import DiskFull
from tests.review_queue.support import Queue, accepted, line

pytestmark = pytest.mark.usefixtures("small_steps")
LINES = [accepted("old"), *map(line, "abcde")]
KILLS_ITSELF = """
import os, signal, sys, review_queue
from review_queue.db import bulk, jobs
from review_queue.intake import storing
bulk.BATCH_ROWS, storing.LINES_IN_ONE_TRANSACTION, step = 2, 2, jobs._do_step
jobs._do_step = lambda *arguments: step(*arguments) and os.kill(os.getpid(), signal.SIGKILL)
review_queue.enqueue(sys.argv[2:], sys.argv[1])
"""


class Killed(BaseException):
    pass


def between_transactions(monkeypatch, action):
    """Call `action(n)` before a job's nth transaction, but not before those of `action` itself."""
    write, count, busy = pacing.Pace.write, [0], threading.Lock()

    def wrapped(self, **options):
        if busy.acquire(blocking=False):
            try:
                count[0] += 1
                action(count[0])
            finally:
                busy.release()
        return write(self, **options)

    monkeypatch.setattr(pacing.Pace, "write", wrapped)


def test_an_enqueue_killed_at_any_moment_stores_all_or_nothing(queue, monkeypatch):
    outcomes = []
    for last in range(2, 9):
        task = f"task{last}"
        queue.add(line("old", task=task))

        def die(number, last=last):
            if number >= last:
                raise Killed

        with monkeypatch.context() as patch, pytest.raises(Killed):
            between_transactions(patch, die)
            queue.add(accepted("old", task=task), *(line(key, task=task) for key in "abcde"))
        (task_id,) = queue.all(select(Task.id).where(Task.name == task))
        states = [x["state"] for x in queue.export(everything=True, task_id=task_id).values()]
        assert states in (["open"], ["accepted", *["open"] * 5])
        outcomes.append(len(states))
    assert outcomes == sorted(outcomes) and set(outcomes) == {1, 6}
    assert len(queue.feed()) == outcomes.count(6)
    assert count_open_items(queue.database) == queue.stats()["open"]

    monkeypatch.setattr(jobs, "PURGE_PATIENCE", timedelta(0))
    assert queue.count(JobStep) > 0
    queue.run("purge", "--id", "old", "--task", task, "--yes")
    assert queue.count(JobStep) == 0


def test_the_site_finishes_an_enqueue_that_was_really_killed(sqlite_queue, monkeypatch):
    queue = sqlite_queue
    killed = subprocess.run([sys.executable, "-c", KILLS_ITSELF, queue.url, *LINES])
    assert (killed.returncode, queue.count(Item)) == (-signal.SIGKILL, 2)
    monkeypatch.setattr(jobs, "STALLED_AFTER", timedelta(milliseconds=10))
    with jobs.finishing_in_background(queue.database):
        while queue.count(JobStep):
            os.sched_yield()
    assert (queue.count(Item), queue.add(*LINES).known) == (6, 6)


def test_people_decide_and_post_between_any_two_transactions(queue, monkeypatch):
    monkeypatch.setattr(jobs, "STALLED_AFTER", timedelta(hours=1))  # nobody may wait for the job
    queue.add(line("old"))

    def work(number):
        assert queue.add(line(f"post{number}")).queued == 1
        queue.decide("mia", f"post{number}", "rude")

    between_transactions(monkeypatch, work)
    result = queue.add(*LINES)
    assert (result.queued, result.closed, result.waiting) == (5, 1, 5)
    assert queue.stats()["decided"] > 6
    assert queue.count(Job) == 0


def test_a_verdict_given_during_an_enqueue_stays(queue, monkeypatch):
    queue.add(line("old"))
    between_transactions(monkeypatch, lambda n: n == 3 and queue.decide("mia", "old", "rude"))
    assert queue.add(*LINES).closed == 0
    assert queue.feed() == [("old", ["rude"], "person")]


def test_of_two_conflicting_writers_exactly_one_succeeds(queue, monkeypatch):
    winners = set()
    for moment in range(1, 10):
        task, refused = f"task{moment}", []

        def post(number, task=task, moment=moment, refused=refused):
            if number == moment:
                try:
                    queue.add(line("c", task=task, text="Other"))
                except QueueError:
                    refused.append("post")

        with monkeypatch.context() as patch:
            between_transactions(patch, post)
            try:
                queue.add(*(line(key, task=task) for key in "abcd"))
            except QueueError as error:
                assert "Line 3: id 'c'" in error.message
                refused.append("job")
        keys = queue.all(select(Item.key).join(Task).where(Task.name == task).order_by(Item.id))
        assert (refused, keys) in ((["job"], ["c"]), (["post"], list("abcd")))
        winners.add(len(keys))
    assert (winners, queue.count(JobStep)) == ({1, 4}, 0)


def test_a_job_that_was_given_up_cannot_commit(sqlite_queue, monkeypatch):
    monkeypatch.setattr(jobs, "ABANDONED_AFTER", timedelta(0))
    between_transactions(monkeypatch, lambda n: n == 3 and jobs.finish(sqlite_queue.database))
    with pytest.raises(QueueError, match="given up, and nothing was changed"):
        sqlite_queue.add(*LINES)
    assert [sqlite_queue.count(table) for table in (Item, Run, Task, JobStep)] == [0, 0, 0, 0]


def test_a_file_without_room_is_found_out_before_the_commit(sqlite_queue):
    lines = [line(str(n), text="x" * 50_000) for n in range(10)]
    with open_database(sqlite_queue.url, prepare=False) as database:
        pages = (database.file.stat().st_size + 800_000) // 4096  # the texts are stored twice
        limit = f"PRAGMA max_page_count = {pages}"
        event.listen(database.engine, "connect", lambda connection, _: connection.execute(limit))
        with pytest.raises(DiskFull):
            Queue(database).add(*lines)
    assert sqlite_queue.export(everything=True) == {}


def test_a_job_leaves_half_of_the_time_to_others_once_they_write(sqlite_queue, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds
            pauses.append(seconds)

    pauses, clock = [], Clock()
    monkeypatch.setattr(pacing, "time", clock)
    with pacing.Pace(sqlite_queue.database) as pace:
        for step in range(6):
            if step == 2:
                sqlite_queue.user("mia")
            with pace.write() as session:
                session.add(Task(name=str(step)))
                clock.now += 0.5
    assert pauses == [0, 0, 0, 0.5, 0.5, 0]
