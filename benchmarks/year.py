"""A year of one task in an hour: the database's size by month, and what its work then costs.

Run as `python -m benchmarks.year FOLDER`. It uses SQLite, a toy model and 30 days' retention, and
moves the clock on in steps. Each step's texts go through the queue's own storing code, in large
batches and past its checks of lines, with predictions from a small pool that is scored afresh. Then
a moderator decides all that `learn` gives to people, and `learn` and retention run. Near-copies,
whose index has a fixed size, are not grouped. Times are of the processor, so the machine need not
be quiet.
"""

import json
import random
import re
import sqlite3
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, tzinfo
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import click
from sqlalchemy import select

import cli
from harness_plugin.backends import BACKENDS
from harness_plugin.core.collector import seldom_collecting
from harness_plugin.learning.job import learn_task
from harness_plugin.pipeline.queueing.arrivals import Claimed, LiveQueue
from harness_plugin.pipeline.setups import Setup
from harness_plugin.worker.scoring import Scorer
from review_queue.contract.routes import Reason
from review_queue.db import bulk, columns
from review_queue.db.columns import digest
from review_queue.db.engine import open_database
from review_queue.db.models import IS_OPEN, Item, ItemText, StoredGate, Task
from review_queue.intake import storing
from review_queue.intake.entries import Entry, entry_of
from review_queue.intake.lines import parse
from review_queue.intake.spool import TaskSummary
from review_queue.retention import expiry, scrubbing
from review_queue.review import decisions, tickets
from review_queue.review.decision_log import lock_item
from tests import toy_model
from tests.review_queue.posting import Platform
from tests.review_queue.support import Queue
from tests.review_queue.web.site import Site

DAYS, KEEP, POOL, BATCH, PROBES = 365, 30, 200, 2_000, 25
RUDE = {0: 0.002, 1: 0.5, 4: 0.99}
"""By a text's number of "!", its chance of being rude."""
MIX = [0] * 91 + [1] + [4] * 8
WORDS = "a comment of ordinary length about the article, which goes on for a sentence or two"


class Clock(datetime):
    ahead = timedelta()

    @classmethod
    def now(cls, tz: tzinfo | None = None) -> datetime:
        return datetime.now(tz) + cls.ahead


class Year:
    def __init__(self, queue: Queue, live: LiveQueue) -> None:
        self.queue, self.live, self.site = queue, live, Site(queue)
        self.platform, self.user = Platform(self.site), queue.user("mia")
        self.scorer = Scorer(Setup.read(live.setup_content("tone")), toy_model.ToyModel(), live)
        self.chance, self.numbers = random.Random(0), count()
        self.seconds: defaultdict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds[name].append(time.process_time() - start)

    def store(self, texts: int, day: int) -> None:
        pool = [
            Claimed(
                number=n,
                id="@@",
                text=f"Day {day:03} text @@, {WORDS} {n}" + "!" * MIX[n % len(MIX)],
                fields=None,
                priority=0,
                given_up=None,
            )
            for n in range(POOL)
        ]
        entries = [entry_of(1, *parse(line, 1)) for line in self.scorer.lines(pool).values()]
        for start in range(0, texts, BATCH):
            batch = list(
                map(self.numbered, self.chance.choices(entries, k=min(BATCH, texts - start)))
            )
            spool = SimpleNamespace(entries=batch.__iter__, tasks={"tone": TaskSummary()})
            with self.queue.database.write(durable=False) as session:
                storing._write(session, spool, live=True)

    def room(self) -> int:
        """How many texts to store before `learn` runs again."""
        return max([BATCH, *self.queue.all(select(StoredGate.accept_until - StoredGate.accepted))])

    def numbered(self, entry: Entry) -> Entry:
        key = str(number := next(self.numbers))
        text, line = entry.text.replace("@@", key), entry.line.replace(b"@@", key.encode())
        digests = {"text_digest": digest(text), "line_digest": digest(line)}
        return entry._replace(number=number, key=key, text=text, line=line, **digests)

    def label(self, text: str) -> int:
        return int(self.chance.random() < RUDE[text.count("!")])

    def moderate(self) -> None:
        """The texts that are only held are left for `learn` to accept."""
        wanted = (Item.reason != Reason.NO_GUARANTEE.value) | Item.asked
        waiting = select(Item.id, ItemText.text).join(ItemText).where(IS_OPEN, wanted)
        with self.queue.database.write(durable=False) as session:
            for item_id, text in session.execute(waiting).all():
                item, label = lock_item(session, item_id), ["calm", "rude"][self.label(text)]
                ticket = tickets.issue(item, self.user, [])
                decisions.decide(session, item, ticket, "label", [label], "")

    def probe(self, day: int) -> None:
        """Through the site and the worker's steps, one at a time."""
        moderator = self.site.moderator()
        for _ in range(PROBES):
            key = next(self.numbers)
            body = {"task": "tone", "id": key, "text": f"Day {day:03} text {key}, {WORDS}!"}
            with self.timing("post"):
                self.platform.unchecked("POST", "texts", data=json.dumps(body))
                assert self.live.finish(self.scorer.lines(self.live.claim(1, 64))) == 1
            page = moderator.get("/review").text
            if shown := re.search(r"text \d+, [^<]*", page):
                form = moderator.form() | {"label": self.label(shown[0])}
                with self.timing("decision"):
                    assert moderator.post("/review", data=form).status_code == 303
            with self.timing("health"):
                assert self.platform.unchecked("GET", "health").status_code == 200


def megabytes(file: Path) -> Counter[str]:
    """By table, with its indexes."""
    sizes = (
        "SELECT tbl_name, sum(pgsize) / 1e6 FROM dbstat('main', 1) JOIN sqlite_master USING (name)"
    )
    with closing(sqlite3.connect(file)) as connection:
        return Counter(dict(connection.execute(f"{sizes} GROUP BY 1")))


def report(year: Year, month: int, file: Path) -> None:
    stats, sizes = year.queue.stats(), megabytes(file)
    times = {x: round(1000 * statistics.median(each), 1) for x, each in year.seconds.items()}
    print(
        f"Month {month}: {stats['scored']:,} texts, {stats['accepted']:,} accepted, "
        f"{stats['decided']:,} decided, {stats['dropped']:,} dropped, {stats['open']:,} open; "
        f"{year.queue.count(Item):,} rows; the file has {file.stat().st_size / 1e6:.0f} MB.\n"
        f"  MB: {', '.join(f'{name} {size:.1f}' for name, size in sizes.most_common(10))}\n"
        f"  Median ms: {times}. {time.process_time():.0f} s so far.",
        flush=True,
    )
    year.seconds.clear()


def stray_copies(file: Path, before_day: int) -> int:
    """How many erased texts can still be read in the file and its log."""
    data = b"".join(each.read_bytes() for each in file.parent.glob(f"{file.name}*"))
    found = set(re.findall(rb"Day (\d{3}) text (\d+)", data))
    return sum(int(day) < before_day for day, _ in found)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--texts", default=2_000_000)
@click.option("--step", default=5, help="The days that pass at once.")
def main(folder: Path, texts: int, step: int) -> None:
    BACKENDS.update(toy_model.ENTRY)
    file = folder / "year.db"
    if file.exists():
        raise click.ClickException(f"{file} exists. Name another folder.")
    labels = ["--labels", "calm,rude", "--harmless", "calm", "--model", "toy"]
    cli.main(["setup", "--task", "tone", *labels, "--db", str(file)], standalone_mode=False)
    with (
        mock.patch.object(columns, "datetime", Clock),
        open_database(str(file)) as database,
        LiveQueue.open(str(file), ["tone"], timedelta(days=DAYS)) as live,
        seldom_collecting(),
    ):
        with database.write() as session:
            task = session.get_one(Task, 1)
            task.keep_hours, task.group_near_copies = 24 * KEEP, False
        year, days = Year(Queue(database), live), range(0, DAYS, step)
        last_days = {day * 12 // DAYS + 1: day for day in days}
        for day in days:
            Clock.ahead, month = timedelta(days=day), day * 12 // DAYS + 1
            left = -(-texts // len(days))
            while (room := year.room()) < left:  # as a worker would, rather than hold them all
                year.store(room, day)
                year.moderate()
                learn_task(database, "tone")
                left -= room
            with year.timing("storing a step"):
                year.store(left, day)
            if day == last_days[month]:
                year.probe(day)
            with year.timing("deciding a step"):
                year.moderate()
            with year.timing("learn"):
                outcome = learn_task(database, "tone")
            with year.timing("retention of a step"), mock.patch.object(bulk, "BATCH_ROWS", BATCH):
                expiry.expire(database, 1)
            if day == last_days[month]:
                report(year, month, file)
        print(*outcome.sentences, sep="\n")
        for rewrite in ("small", "always"):
            scrubbing.scrub(database, rewrite=rewrite)
            when = "as a worker leaves it" if rewrite == "small" else "after `db compact`"
            print(f"Erased texts in the file {when}: {stray_copies(file, day - KEEP):,}.")


if __name__ == "__main__":
    main()
