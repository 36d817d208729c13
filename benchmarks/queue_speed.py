"""The queue at 10,000 and at 1,000,000 items: enqueue, decide-and-next, pages and export.

Run as `python -m benchmarks.queue_speed sqlite` or `... postgresql`. It starts its own
PostgreSQL, with default settings, and both databases write every commit to disk.
"""

import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
from sqlalchemy import text

from review_queue.db.engine import open_database
from tests.review_queue import postgres
from tests.review_queue.serving import SECONDLOOK, Server, Visitor, hidden_fields
from tests.review_queue.support import Queue, line

SMALL = 10_000
TURNS = 500
PAGES = (
    "/items",
    "/items?state=open&before=5000",
    "/items?q=number+77",
    "/items?q=matches+nothing",
    "/items?q=%D0%BD%D0%B5%D1%82",
    "/items?label=spam&only=audit",
    "/dashboard",
)
# The more doubtful half is decided, a fifth of it by two people, all of it in the last day.
HISTORY = (
    """INSERT INTO decisions (item_id, user_id, round, kind, labels, note, seconds, guess_visible,
        created_at)
    SELECT items.id, users.id, 0, 'label', '["rude"]', '', 5, false, items.created_at
    FROM items, users WHERE priority < 0.5 AND (users.id = 1 OR items.id % 5 = 0)""",
    "INSERT INTO standing SELECT item_id, user_id, id, false FROM decisions",
    """UPDATE items SET state = 'decided', verdict = '["rude"]', overruled = true,
        votes = CASE WHEN id % 5 = 0 THEN 2 ELSE 1 END,
        ballots = CASE WHEN id % 5 = 0 THEN '[["rude"], ["rude"]]' END
    WHERE priority < 0.5""",
    """INSERT INTO verdicts (item_id, state, labels, decided_by, created_at)
    SELECT id, state, verdict, 'person', created_at FROM items WHERE state = 'decided'""",
)


@contextmanager
def databases(kind: str, folder: Path) -> Iterator[Callable[[], str]]:
    """A function that gives the URL of a new database each time."""
    if kind == "sqlite":
        yield lambda: f"sqlite:///{tempfile.mkdtemp(dir=folder)}/queue.db"
    else:
        with postgres.cluster(durable=True) as cluster:
            yield cluster.new_database


def run(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command."""
    start = time.perf_counter()
    process = subprocess.Popen([SECONDLOOK, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write_lines(path: Path, count: int) -> None:
    chance = random.Random(0)
    with path.open("w") as file:
        for n in range(count):
            comment = f"Comment number {n}, which is about as long as comments tend to be online."
            key = f"{chance.getrandbits(64):016x}"
            file.write(line(key, round(chance.random(), 4), text=comment) + "\n")


def enqueue(url: str, path: Path, count: int) -> None:
    seconds, megabytes = run("enqueue", path, "--db", url)
    print(f"enqueue {count:,}: {count / seconds:,.0f} lines a second, {megabytes:.0f} MB")


def add_history(url: str) -> None:
    with open_database(url) as database:
        queue = Queue(database)
        queue.user("mia")
        queue.user("lena", "lead")
        with database.write() as session:
            for statement in HISTORY:
                session.execute(text(statement))
        if not database.file:  # as autovacuum would have, over the months that this stands for
            with database.engine.execution_options(
                isolation_level="AUTOCOMMIT"
            ).connect() as direct:
                direct.execute(text("VACUUM ANALYZE"))


def decide_and_next(servers: dict[int, Server]) -> None:
    """From sending a decision to having the next page. The sizes take turns, to share any noise."""
    visitors = {size: Visitor().log_in(server.port, "mia") for size, server in servers.items()}
    pages = {size: visitors[size].request(x.port, "/review")[1] for size, x in servers.items()}
    times: dict[int, list[float]] = {size: [] for size in servers}
    for _ in range(TURNS):
        for size, server in servers.items():
            form = hidden_fields(pages[size]) | {"label": 1}
            start = time.perf_counter()
            decided, _ = visitors[size].request(server.port, "/review", form)
            shown, pages[size] = visitors[size].request(server.port, "/review")
            times[size].append(1000 * (time.perf_counter() - start))
            assert (decided, shown) == (303, 200)
    for size, each in times.items():
        median, p95 = statistics.median(each), statistics.quantiles(each, n=20)[-1]
        print(f"decide-and-next at {size:,}: median {median:.1f} ms, p95 {p95:.1f} ms")


def lead_pages(server: Server) -> None:
    lead = Visitor().log_in(server.port, "lena")
    for path in PAGES:
        times = []
        for _ in range(5):
            start = time.perf_counter()
            assert lead.request(server.port, path)[0] == 200
            times.append(1000 * (time.perf_counter() - start))
        print(f"{path}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def export(url: str, count: int) -> None:
    seconds, megabytes = run("export", "--all", "--out", os.devnull, "--db", url)
    print(f"export {count:,}: {count / seconds:,.0f} lines a second, {megabytes:.0f} MB")


def start_up(new_database: Callable[[], str]) -> None:
    def serve(url: str) -> float:
        start = time.perf_counter()
        with Server(url) as server:
            assert Visitor().request(server.port, "/login")[0] == 200
            return time.perf_counter() - start

    urls = [new_database() for _ in range(3)]
    first, later = (statistics.median(map(serve, urls)) for _ in range(2))
    usage = statistics.median(run("--help")[0] for _ in urls)
    print(f"serve to its first page: {later:.2f} s, or {first:.2f} s creating the tables")
    print(f"--help: {usage:.2f} s")


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--items", default=1_000_000, type=click.IntRange(SMALL + 1))
def main(kind: str, items: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        new_database = stack.enter_context(databases(kind, folder))
        urls = {size: new_database() for size in (SMALL, items)}
        for size, url in urls.items():
            write_lines(folder / "lines.jsonl", size)
            enqueue(url, folder / "lines.jsonl", size)
            add_history(url)
        servers = {size: stack.enter_context(Server(url)) for size, url in urls.items()}
        decide_and_next(servers)
        lead_pages(servers[items])
        start_up(new_database)
        export(urls[items], items)


if __name__ == "__main__":
    main()
