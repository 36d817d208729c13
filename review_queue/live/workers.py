"""One worker's place in the queue: its heartbeat, its locks, and the threads of its webhooks."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from review_queue.db.columns import now
from review_queue.db.engine import Database
from review_queue.db.models import Duty, Webhook, Worker
from review_queue.live import claims, sealed
from review_queue.webhooks.sending import Sender, cause_of

_log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 2.0
"""Seconds between heartbeats at most, which is also how soon a new webhook is noticed."""
_HEARTBEATS_IN_A_LEASE = 4
_REMEMBERED = timedelta(days=1)
"""How long a dead worker's row is kept, to tell a lead when one was last seen."""


class RegisteredWorker:
    """While this is entered, the worker counts as alive and sends webhooks.

    Args:
        tasks: the names of the tasks that it scores, or None for all.
        lease: how long after its last heartbeat the worker is taken for dead.
    """

    def __init__(self, database: Database, tasks: Sequence[str] | None, lease: timedelta) -> None:
        self.id = secrets.token_hex(8)
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.sealed = sealed.Recipient(self.id)
        self._database, self._lease = database, lease
        self._tasks = None if tasks is None else list(tasks)
        self._problems: dict[tuple[str, str], str] = {}
        self._senders: dict[str, Sender] = {}
        self._ending = threading.Event()
        self._heartbeat = threading.Thread(
            target=self._run_heartbeat, name="heartbeat", daemon=True
        )

    def __enter__(self) -> Self:
        with self._database.write() as session:
            session.execute(delete(Worker).where(Worker.alive_until < now() - _REMEMBERED))
        self._update_heartbeat()
        self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Hand everything back, so that other workers need not wait for the lease to end."""
        self._ending.set()
        self._heartbeat.join()
        for sender in self._senders.values():
            sender.stop()
        for sender in self._senders.values():
            sender.join()
        with self._database.write() as session:
            claims.hand_back(session, self.id)
            session.execute(delete(Duty).where(Duty.worker_id == self.id))
            session.execute(delete(Worker).where(Worker.id == self.id))

    def report(self, task: str, job: str, problem: str | None) -> None:
        """Tell leads, with the next heartbeat, what goes wrong in a job; None when it is mended."""
        if problem == self._problems.get((task, job)):
            return
        if problem is None:
            _log.info("The task %r: %s works again.", task, job)
            del self._problems[task, job]
        else:
            _log.error("%s", problem)
            self._problems[task, job] = problem

    def acquire_lock(self, name: str) -> bool:
        """Take a job unless another living worker has it. Returns whether this worker has it."""
        holder = (
            select(Worker.id)
            .join(Duty, Duty.worker_id == Worker.id)
            .where(Duty.name == name, Worker.alive_until > now())
        )
        with self._database.read() as session:
            if found := session.scalar(holder):
                return found == self.id
        try:
            with self._database.write(durable=False) as session:
                duty = session.get(Duty, name, with_for_update=True)
                if duty is None:
                    session.add(Duty(name=name, worker_id=self.id))
                elif session.scalar(holder) is None:
                    duty.worker_id = self.id
                else:
                    return False
        except IntegrityError:
            return False  # another worker was quicker
        return True

    def release_lock(self, name: str) -> None:
        with self._database.write(durable=False) as session:
            session.execute(delete(Duty).where(Duty.name == name, Duty.worker_id == self.id))

    def _run_heartbeat(self) -> None:
        pause = min(self._lease.total_seconds() / _HEARTBEATS_IN_A_LEASE, _HEARTBEAT_SECONDS)
        while not self._ending.is_set():
            for job in (self._update_heartbeat, self._run_webhook_senders):
                try:
                    job()
                except Exception as error:  # Were this thread to end, the worker would seem dead.
                    _log.error("The heartbeat failed: %s", cause_of(error))
            self._ending.wait(pause)

    def _update_heartbeat(self) -> None:
        problems = [[task, sentence] for (task, _), sentence in self._problems.copy().items()]
        with self._database.write(durable=False) as session:
            moment = now()
            session.merge(
                Worker(
                    id=self.id,
                    name=self.name,
                    tasks=self._tasks,
                    problems=problems,
                    seen_at=moment,
                    alive_until=moment + self._lease,
                    public_key=self.sealed.public_key,
                )
            )
            sealed.discard_expired(session)

    def _run_webhook_senders(self) -> None:
        """Run a sender for each webhook that this worker has the lock of, and for no other."""
        with self._database.read() as session:
            webhooks = session.scalars(select(Webhook).where(Webhook.stopped_at.is_(None))).all()
        # By the secret, since SQLite gives a removed webhook's id to the next that is added.
        mine = {
            webhook.secret: webhook
            for webhook in webhooks
            if self.acquire_lock(f"webhook {webhook.id}")
        }
        for secret, sender in list(self._senders.items()):
            if secret not in mine:
                sender.stop()
            if not sender.is_alive():
                del self._senders[secret]
        for secret in mine.keys() - self._senders.keys():
            self._senders[secret] = Sender(self._database, mine[secret])
            self._senders[secret].start()
