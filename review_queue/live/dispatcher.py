"""The site's way to the workers. Requests that arrive together share their transactions."""

import time
from collections.abc import Mapping, Sequence
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from review_queue.db.engine import Database
from review_queue.errors import Busy, QueueError
from review_queue.live import receiving, results
from review_queue.live.batching import Batcher
from review_queue.live.results import Name

if TYPE_CHECKING:
    from review_queue.live.bodies import PostedText
    from review_queue.live.sealed import Question

Post = Mapping[int, "PostedText"]
"""A request's texts by their line numbers."""

_POLL_SECONDS = 0.006
"""Between two looks for answers. Notifications would not pass a connection pooler."""
_SHARED_TEXTS = 16
"""A post with more has a transaction of its own, so that it holds up no small one."""


class _Wait(NamedTuple):
    names: Sequence[Name]
    deadline: float


class _SealedWait(NamedTuple):
    question: "Question"
    deadline: float


class Dispatcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._store = Batcher(self._store_posts)
        self._wait = Batcher(self._look_for_items, _POLL_SECONDS)
        self._send = Batcher(self._send_questions)
        self._wait_sealed = Batcher(self._look_for_answers, _POLL_SECONDS)

    def post(self, texts: Post, wait: float) -> list[dict[str, Any]]:
        """Store the texts, and give their results once they are scored or `wait` seconds on."""
        if len(texts) <= _SHARED_TEXTS:
            self._store(texts)
        else:
            self._receive(texts)
        names = [(text.task, text.id) for text in texts.values()]
        if wait:
            return self._wait(_Wait(names, time.monotonic() + wait))
        with self._database.read() as session:
            return results.answers_to_post(session, names)

    def ask(self, question: "Question", wait: float) -> dict[str, Any]:
        """A worker's prediction for a sealed text. It is empty if none came in `wait` seconds."""
        self._send(question)
        return self._wait_sealed(_SealedWait(question, time.monotonic() + wait))

    def _receive(self, texts: Post) -> None:
        with self._database.write() as session:
            receiving.receive(session, texts)

    def _store_posts(self, posts: list[Post]) -> list[bool | Exception]:
        together = [text for post in posts for text in post.values()]
        # Two posts about one id must take turns, as an edit keeps parts of what came before it.
        may_share = len(posts) > 1 and len({(x.task, x.id) for x in together}) == len(together)
        if may_share and self._refusal_of(dict(enumerate(together, 1))) is None:
            return [True] * len(posts)
        return [self._refusal_of(post) or True for post in posts]

    def _refusal_of(self, post: Post) -> QueueError | None:
        """Store it, unless there is one."""
        try:
            self._receive(post)
        except Busy:
            raise
        except QueueError as refusal:
            return refusal
        return None

    def _look_for_items(self, waits: list[_Wait]) -> list[list[dict[str, Any]] | None]:
        with self._database.read() as session:
            # Texts are scored roughly in order, so it is enough to watch each post's last.
            unscored = set(results.unscored(session, [wait.names[-1] for wait in waits]))
            earlier = [x for w in waits if w.names[-1] not in unscored for x in w.names[:-1]]
            unscored.update(results.unscored(session, earlier))
            moment = time.monotonic()
            over = [unscored.isdisjoint(wait.names) or moment > wait.deadline for wait in waits]
            names = [name for wait in compress(waits, over) for name in wait.names]
            answers = iter(results.answers_to_post(session, names))
        return [
            list(islice(answers, len(wait.names))) if done else None
            for wait, done in zip(waits, over, strict=True)
        ]

    def _send_questions(self, questions: list["Question"]) -> list[bool]:
        from review_queue.live import sealed

        with self._database.write(durable=False) as session:
            sealed.send(session, questions)
        return [True] * len(questions)

    def _look_for_answers(self, waits: list[_SealedWait]) -> list[dict[str, Any] | None]:
        from review_queue.live import sealed

        with self._database.read() as session:
            answers = sealed.answers(session, [wait.question for wait in waits])
        late = (wait.question.id for wait in waits if time.monotonic() > wait.deadline)
        if answers := {number: {} for number in late} | answers:
            with self._database.write(durable=False) as session:
                sealed.discard(session, list(answers))
        return [answers.get(wait.question.id) for wait in waits]
