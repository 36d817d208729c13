"""Texts that must not be stored, on their way to a worker and back.

The site and the workers share only the database, whose log, replicas and backups outlive a deleted
row. So the text and the answer are encrypted between a key that lasts for one request and a key
that is only in one worker's memory.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from nacl.public import Box, PrivateKey, PublicKey
from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.orm import Session

from review_queue.db.columns import now
from review_queue.db.models import SealedText
from review_queue.live.claims import SEALED_FOR_WORKER, Claimed

_NOT_ANSWERED_WITH = ("text", "evidence", "explanation", "guidelines")
_IS_ONE_OF = SealedText.id.in_(bindparam("ids", expanding=True))
_ADD = insert(SealedText)
_ANSWERS = select(SealedText.id, SealedText.answer).where(_IS_ONE_OF, SealedText.question.is_(None))
_DELETE = delete(SealedText).where(_IS_ONE_OF)
_QUESTIONS = (
    select(SealedText.id, SealedText.sender_key, SealedText.question)
    .where(SEALED_FOR_WORKER, SealedText.task_id == bindparam("task"))
    .order_by(SealedText.expires_at)
    .limit(bindparam("limit"))
)
_ANSWER = (
    update(SealedText)
    .where(SealedText.id == bindparam("number"))
    .values(question=None, answer=bindparam("sealed"))
)


class Question:
    """The site's end: one text, sealed for one worker."""

    def __init__(
        self, text: str, task_id: int, worker_id: str, worker_key: bytes, seconds: float
    ) -> None:
        key = PrivateKey.generate()
        self._box = Box(key, PublicKey(worker_key))
        self.id = secrets.randbits(63)
        self.row = {
            "id": self.id,
            "task_id": task_id,
            "worker_id": worker_id,
            "sender_key": bytes(key.public_key),
            "expires_at": now() + timedelta(seconds=seconds),
            "question": bytes(self._box.encrypt(json.dumps(text).encode())),
        }

    def read(self, answer: bytes) -> dict[str, Any]:
        return json.loads(self._box.decrypt(answer))


def send(session: Session, questions: Sequence[Question]) -> None:
    session.connection().execute(_ADD, [question.row for question in questions])


def answers(session: Session, questions: Sequence[Question]) -> dict[int, dict[str, Any]]:
    """The predictions that have come back, by their question's id."""
    asked = {question.id: question for question in questions}
    rows = session.connection().execute(_ANSWERS, {"ids": list(asked)})
    return {row.id: asked[row.id].read(row.answer) for row in rows}


def discard(session: Session, ids: Sequence[int]) -> None:
    session.connection().execute(_DELETE, {"ids": list(ids)})


def discard_expired(session: Session) -> None:
    expired = select(SealedText.id).where(SealedText.expires_at < now())
    if ids := session.scalars(expired.with_for_update(skip_locked=True)).all():
        discard(session, ids)


class Recipient:
    """A worker's end."""

    def __init__(self, worker_id: str) -> None:
        self._worker_id, self._key = worker_id, PrivateKey.generate()
        self.public_key = bytes(self._key.public_key)
        self._boxes: dict[int, Box] = {}

    def texts(self, session: Session, task_id: int, limit: int) -> list[Claimed]:
        """Open the task's next texts. Answer them before asking for more."""
        wanted = {"worker": self._worker_id, "now": now(), "task": task_id, "limit": limit}
        rows = session.connection().execute(_QUESTIONS, wanted).all()
        self._boxes = {row.id: Box(self._key, PublicKey(row.sender_key)) for row in rows}
        return [
            Claimed(
                number=row.id,
                id=str(row.id),
                text=json.loads(self._boxes[row.id].decrypt(row.question)),
                fields=None,
                priority=0.0,
                given_up=None,
            )
            for row in rows
        ]

    def answer(self, session: Session, lines: Mapping[int, str]) -> None:
        rows = []
        for number, line in lines.items():
            said = {
                x: value for x, value in json.loads(line).items() if x not in _NOT_ANSWERED_WITH
            }
            sealed = self._boxes[number].encrypt(json.dumps(said).encode())
            rows.append({"number": number, "sealed": bytes(sealed)})
        session.connection().execute(_ANSWER, rows)
