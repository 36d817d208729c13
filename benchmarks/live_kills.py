"""A platform posts 10,000 texts while the site, two workers and its receiver are killed in turn.

Run as `python -m benchmarks.live_kills sqlite` or `... postgresql`. Some texts are edited and some
verdicts appealed, and moderators decide what goes to review. The model is a toy. It fails unless
every acknowledged text ends in one final state, and the receiver agrees with the export.
"""

import http.client
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from sqlalchemy import select

from benchmarks.queue_speed import databases
from review_queue.db.engine import open_database
from review_queue.db.models import Arrival, Item, StoredCalibrator
from review_queue.verdicts import feed
from tests.review_queue.posting import RemotePlatform, text
from tests.review_queue.serving import Server, Visitor, hidden_fields
from tests.review_queue.support import Queue, line

CLIENTS, MODERATORS = 3, 3
EDITED, APPEALED = 0.02, 0.02
FIRST_TEXTS = 100
BACKLOG = 400
"""Small, so that the posts also meet a full backlog, and go on for as long as the scoring does."""
RECEIVER = [sys.executable, "-m", "tests.review_queue.receiver"]
SECONDLOOK = [sys.executable, "-m", "tests.toy_model"]
NO_ANSWER = (OSError, http.client.HTTPException, json.JSONDecodeError)


class Process:
    """A program that is killed together with its children, and started again."""

    def __init__(self, command: list[str], **options: Any) -> None:
        self._command, self._options = command, options
        self.start()

    def start(self, *more: str) -> None:
        command = [*self._command, *more]
        self._process = subprocess.Popen(command, start_new_session=True, **self._options)

    def kill(self) -> None:
        ended = self._process.poll()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        assert ended is None, f"{self._command} had ended by itself"


class Traffic:
    """The platform and the moderators, who each try again until they have an answer."""

    def __init__(self, queue: Queue, server: Server) -> None:
        self._queue, self._server = queue, server
        self.platform = RemotePlatform(server, queue.token())
        self.acknowledged: dict[str, str] = {}
        self.events: list[str] = []
        self.stop = threading.Event()

    def _insist(self, request: Callable[[], Any], what: str) -> Any:
        while not self.stop.is_set():
            try:
                return request()
            except NO_ANSWER:
                self.events.append(f"{what} without an answer")
                time.sleep(0.3)
        raise InterruptedError

    def _post(self, texts: list[dict[str, Any]]) -> None:
        body = "\n".join(map(json.dumps, texts))
        send = partial(self.platform.unchecked, "POST", "texts", data=body)
        while (answer := self._insist(send, "posts")).status_code == 429:
            self.events.append("posts refused with 429")
            time.sleep(0.3)
        assert answer.status_code == 200, answer.json
        self.acknowledged |= {each["id"]: each["text"] for each in texts}

    def post(self, keys: list[str]) -> None:
        chance, done = random.Random(keys[0]), 0
        while batch := keys[done : done + chance.choice((1, 1, 5, 40))]:
            self._post([text(x, text=f"Text {x}" + "!" * chance.randrange(4)) for x in batch])
            done += len(batch)
            for _ in batch:
                # Half of them are about a text so recent that it may be in a worker's hands.
                key = keys[chance.randrange(chance.choice((0, max(0, done - 100))), done)]
                if chance.random() < EDITED:
                    self._post([text(key, text=f"Edit {chance.random()}")])
                    self.events.append("edits")
                elif chance.random() < APPEALED:
                    answer = self._insist(lambda key=key: self.platform.appeal(key), "appeals")
                    assert answer.status_code in (200, 409), answer.json
                    self.events += ["appeals"] * (answer.status_code == 200)

    def moderate(self, name: str) -> None:
        chance, port = random.Random(name), self._server.port
        self._queue.user(name)
        visitor = self._insist(lambda: Visitor().log_in(port, name), "logins")

        def ask(form: dict[str, Any] | None = None) -> str:
            status, page = self._insist(lambda: visitor.request(port, "/review", form), "pages")
            assert status < 500, page
            return page

        with closing(visitor), suppress(InterruptedError):
            while True:
                if "ticket" in (form := hidden_fields(ask())):
                    ask(form | {"label": chance.randrange(2)})
                    self.events.append("decisions")
                else:
                    time.sleep(1)


def run(queue: Queue, folder: Path, texts: int, kills: int) -> Counter[str]:
    db, received = ["--db", queue.url], folder / "received.jsonl"
    (folder / "tone.yaml").write_text("name: tone\nlabels: [calm, rude]\n")
    setup = ["--label-set", str(folder / "tone.yaml"), "--model", "toy"]
    setup += ["--no-require-guarantee"]  # Its moderators label at random, which proves nothing.
    # The model's pause makes it likely that a worker has texts in hand when it is killed.
    setup += ["--model-args", "seconds=0.01,review_rate=0.05", "--max-backlog", str(BACKLOG)]
    subprocess.run([*SECONDLOOK, "setup", *setup, *db], check=True, stdout=subprocess.DEVNULL)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    secret = queue.run("webhook", "add", f"http://127.0.0.1:{port}/").stdout.strip()

    with ExitStack() as stack:
        log = stack.enter_context((folder / "workers.log").open("w"))
        server = stack.enter_context(Server(queue.url))
        work = [*SECONDLOOK, "work", "--lease", "3", *db]
        environment = os.environ | {"WEBHOOK_SECRET": secret}
        others = [
            Process(work, stderr=log),
            Process([*RECEIVER, port, str(received)], env=environment),
            Process(work, stderr=log),
        ]
        for process in others:
            stack.callback(process.kill)
        traffic = Traffic(queue, server)
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS + MODERATORS))
        stack.callback(traffic.stop.set)
        keys = list(map(str, range(texts)))
        # On a busy machine the kills could cut every run of `learn` short, and with no cutoff no
        # text would be accepted. So the first run is spared.
        traffic.post(keys[:FIRST_TEXTS])
        _wait(lambda: queue.count(StoredCalibrator) > 0, [])
        posting = [
            pool.submit(traffic.post, keys[FIRST_TEXTS + n :: CLIENTS]) for n in range(CLIENTS)
        ]
        jobs = posting + [pool.submit(traffic.moderate, f"user{n}") for n in range(MODERATORS)]

        victims = [server, *others] * kills
        for turn, victim in enumerate(victims, 1):
            mark = texts * turn // (len(victims) + 1)
            _wait(lambda mark=mark: len(traffic.acknowledged) >= mark, jobs)
            victim.kill()
            _check_nothing_is_lost(queue, set(traffic.acknowledged))
            victim.start()
        _wait(lambda: all(job.done() for job in posting) and not queue.count(Arrival), jobs)
        # `learn` may reopen items at any time, so from here on the workers only send webhooks.
        queue.add(line(task="other", route="accept"))
        for worker in others[::2]:
            worker.kill()
            worker.start("--task", "other")
        _wait(lambda: _is_quiet(traffic.platform), jobs)
        counts = _compare(queue, traffic, received)
    assert "Traceback" not in (said := (folder / "workers.log").read_text()), said
    counts.update(traffic.events)
    return counts


def _wait(condition: Callable[[], bool], jobs: list[Future[None]]) -> None:
    deadline = time.monotonic() + 1200
    while not condition():
        for job in jobs:
            if job.done():
                job.result()
        assert time.monotonic() < deadline, "it is stuck"
        time.sleep(0.25)


def _check_nothing_is_lost(queue: Queue, acknowledged: set[str]) -> None:
    with queue.database.read() as session:
        stored = {*session.scalars(select(Item.key)), *session.scalars(select(Arrival.key))}
    assert acknowledged <= stored


def _is_quiet(platform: RemotePlatform) -> bool:
    time.sleep(1)
    health = platform.request("GET", "health").json
    live = health["live"]
    return not (health["has_open_items"] or live["unscored"] or live["webhooks"][0]["waiting"])


def _compare(queue: Queue, traffic: Traffic, received: Path) -> Counter[str]:
    with queue.database.read() as session:
        entries = feed.since(session, 0, 10**9)
    lines = queue.run("export", "--all", "--task", "tone", "--out", "-").stdout.splitlines()
    exported = list(map(json.loads, lines))
    messages = list(map(json.loads, received.read_text().splitlines()))

    assert len(exported) == len(traffic.acknowledged)
    assert {x["id"]: x["text"] for x in exported} == traffic.acknowledged
    assert all(x["final"] for x in exported)
    assert {x["decided_by"] for x in exported} >= {"model", "person"}
    # The receiver simply believes the last message that it got about each item.
    assert {x["id"]: x["final"] for x in messages} == {x["id"]: x["final"] for x in exported}
    assert {x["cursor"]: x for x in messages} == {x["cursor"]: x for x in entries}
    cursors = defaultdict(list)
    for message in messages:
        cursors[message["id"]].append(message["cursor"])
    assert all(each == sorted(each) for each in cursors.values()), "out of order"
    return Counter(
        {
            "texts, each with one final state": len(exported),
            "of them accepted by the model": sum(x["decided_by"] == "model" for x in exported),
            "entries in the feed, all received": len(entries),
            "messages received again": len(messages) - len(entries),
            "texts that went to a person unscored": sum(not x["label"] for x in exported),
        }
    )


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--texts", default=10_000, type=click.IntRange(2 * FIRST_TEXTS))
@click.option("--kills", default=4, type=click.IntRange(0), help="For each of the four processes.")
def main(kind: str, texts: int, kills: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        databases(kind, Path(folder)) as new_database,
        open_database(new_database()) as database,
    ):
        counts = run(Queue(database), Path(folder), texts, kills)
    print(f"The site, both workers and the receiver were each killed {kills} times.")
    for what, count in counts.items():
        print(f"{count:8,}  {what}")


if __name__ == "__main__":
    main()
