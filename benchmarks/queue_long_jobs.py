"""Moderators decide over HTTP while long jobs run. No answer may be a 5xx, or take over 2 s.

Run as `python -m benchmarks.queue_long_jobs sqlite` or `... postgresql`. First a large file is
enqueued, while an export is held open and a purge runs. Then come an import, a rename and a backup.
All the while a platform posts single lines and asks for the site's health.
"""

import http.client
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import click

from benchmarks.queue_speed import databases
from review_queue.db.engine import open_database
from tests.review_queue.serving import SECONDLOOK, Server, Visitor, hidden_fields
from tests.review_queue.support import Queue, line

LIMIT_SECONDS = 2.0
READING_SECONDS = 0.2  # far quicker than people read, so that every step of a job meets a decision
REVIEW = "/review?task=1"
TEXT = "Comment number {}, which is about as long as comments tend to be online."


class Traffic:
    """The requests' times and statuses, by the job that was running when each was sent."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.job = "no job"
        self.stop = threading.Event()
        self.seconds: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        self.statuses: Counter[int] = Counter()
        self._lock = threading.Lock()

    def moderate(self, visitor: Visitor) -> None:
        """A decision is timed as in a browser without scripts: two requests, and two writes."""

        def decide(form: dict[str, object]) -> tuple[int, str]:
            status, page = visitor.request(self.port, REVIEW, form)
            return visitor.request(self.port, REVIEW) if status == 303 else (status, page)

        with closing(visitor):
            page = visitor.request(self.port, REVIEW)[1]
            while not self.stop.wait(READING_SECONDS):
                form = hidden_fields(page) | {"label": 1}
                assert "ticket" in form, "the moderators were given no item"
                page = self._timed("decision", decide, form)

    def post(self, token: str) -> None:
        def ask(path: str, body: str | None) -> tuple[int, str]:
            headers = {"Authorization": f"Bearer {token}"}
            connection.request("POST" if body else "GET", f"/api/v1/{path}", body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            for number in count():
                self._timed("post", ask, "predictions", line(f"posted {number}"))
                self._timed("health", ask, "health", None)
                if self.stop.wait(1):
                    return

    def _timed(self, kind: str, send: Callable[..., tuple[int, str]], *arguments: object) -> str:
        job, start = self.job, time.perf_counter()
        status, body = send(*arguments)
        with self._lock:
            self.seconds[job, kind].append(time.perf_counter() - start)
            self.statuses[status] += 1
        return body


def write_files(folder: Path, lines: int) -> None:
    with (folder / "lines.jsonl").open("w") as file:
        for n in range(lines):
            # Multiplying scatters the ids over their index, as digests would be.
            key = f"{n * 0x9E3779B97F4A7C15 % 2**64:016x}"
            fields = {"task": "new", "text": TEXT.format(n), "route": ("review", "accept")[n % 2]}
            file.write(line(key, n % 997 / 997, **fields) + "\n")
    rows = (f'"{TEXT.format(n)}",rude\n' for n in range(0, lines, 4))
    (folder / "labels.csv").write_text("text,label\n" + "".join(rows))


def run_jobs(traffic: Traffic, url: str, folder: Path) -> dict[str, float]:
    """Returns each job's seconds."""

    def start(*arguments: object) -> subprocess.Popen[bytes]:
        command = [SECONDLOOK, *map(str, arguments), "--db", url]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def finish(process: subprocess.Popen[bytes]) -> None:
        said = process.communicate()[0].decode()
        assert process.returncode == 0, said
        print(" ", said.strip().splitlines()[-1])

    def together() -> None:
        export = start("export", "--all", "--out", "-")  # nobody reads it until the others end
        enqueue = start("enqueue", folder / "lines.jsonl")
        finish(start("purge", "--older-than", "0h", "--task", "old", "--yes"))
        finish(enqueue)
        finish(export)

    jobs: dict[str, Callable[[], None]] = {
        "enqueue, export and purge": together,
        "import": lambda: finish(start("import", folder / "labels.csv", "--task", "new")),
        "rename": lambda: finish(start("labels", "rename", "calm", "fine", "--task", "new")),
        "backup": lambda: finish(start("db", "backup", folder / "backup.db")),
    }
    seconds = {}
    for traffic.job, job in jobs.items():
        began = time.perf_counter()
        job()
        seconds[traffic.job] = time.perf_counter() - began
    return seconds


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--lines", default=200_000, type=click.IntRange(4_000))
@click.option("--moderators", default=4, type=click.IntRange(1))
def main(kind: str, lines: int, moderators: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(databases(kind, folder))()
        write_files(folder, lines)
        names = [f"user{n}" for n in range(moderators)]
        with open_database(url) as database:
            queue = Queue(database)
            queue.add(*(line(str(n)) for n in range(2_000 * moderators)))
            queue.add(*(line(str(n), task="old", text=TEXT.format(n)) for n in range(lines // 4)))
            token = queue.token()
            for name in names:
                queue.user(name)
        traffic = Traffic(stack.enter_context(Server(url)).port)
        pool = stack.enter_context(ThreadPoolExecutor(moderators + 1))
        stack.callback(traffic.stop.set)
        clients = [pool.submit(traffic.post, token)] + [
            pool.submit(traffic.moderate, Visitor().log_in(traffic.port, name)) for name in names
        ]
        durations = run_jobs(traffic, url, folder)
        traffic.stop.set()
        for client in clients:
            client.result()

    for job, duration in durations.items():
        print(f"{job}: {duration:.0f} s")
        for request in ("decision", "post", "health"):
            if times := traffic.seconds[job, request]:
                spread = f"median {statistics.median(times):.3f} s, slowest {max(times):.2f} s"
                print(f"  {request}: {len(times):,}, {spread}")
    print(f"responses by status: {dict(traffic.statuses)}")
    slowest = max(
        x for (_, what), times in traffic.seconds.items() if what == "decision" for x in times
    )
    if set(traffic.statuses) != {200} or slowest > LIMIT_SECONDS:
        raise click.ClickException(f"An answer was not 200, or a decision took {slowest:.1f} s.")


if __name__ == "__main__":
    main()
