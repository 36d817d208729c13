"""The site at 1,000,000 items: decide-and-next beside a release's, and the lead's pages.

Run as `python -m benchmarks.queue_speed sqlite --release PATH`, or with `postgresql`, where PATH is
a checkout of the release. It starts its own PostgreSQL, with default settings, and both databases
write every commit to disk.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from benchmarks.queue_filling import fill
from tests.review_queue import postgres
from tests.review_queue.serving import NEXT_PAGE, Server, Visitor, hidden_fields

SMALL = 10_000
WARM_UP = 20
"""The first turns compile templates and statements, and are not timed."""
PAGES = (
    "/items",
    "/items?state=open&before=5000",
    "/items?q=number+77",
    "/items?q=matches+nothing",
    "/items?q=%D0%BD%D0%B5%D1%82",
    "/items?label=spam&only=audit",
    "/dashboard",
)


@contextmanager
def databases(kind: str, folder: Path) -> Iterator[Callable[[], str]]:
    """A function that gives the URL of a new database each time."""
    if kind == "sqlite":
        yield lambda: f"sqlite:///{tempfile.mkdtemp(dir=folder)}/queue.db"
    else:
        with postgres.cluster(durable=True) as cluster:
            yield cluster.new_database


def decide_and_next(servers: dict[str, Server], turns: int) -> dict[str, float]:
    """The p95 of each, from sending a decision to having the next page, as its script does it.

    The servers take turns, to share any noise. One that redirects is followed, as by a browser.
    """
    visitors = {name: Visitor().log_in(server.port, "mia") for name, server in servers.items()}
    pages = {name: visitors[name].request(x.port, "/review")[1] for name, x in servers.items()}
    times: dict[str, list[float]] = {name: [] for name in servers}
    requests = dict.fromkeys(servers, 1)
    for _ in range(WARM_UP + turns):
        for name, server in servers.items():
            form = hidden_fields(pages[name]) | {"label": 1}
            start = time.perf_counter()
            status, pages[name] = visitors[name].request(server.port, "/review", form, NEXT_PAGE)
            if status == 303:
                status, pages[name] = visitors[name].request(server.port, "/review")
                requests[name] = 2
            times[name].append(1000 * (time.perf_counter() - start))
            assert status == 200
            assert hidden_fields(pages[name])["decision"] != form.get("decision")
    p95s = {}
    for name, each in times.items():
        median = statistics.median(each[WARM_UP:])
        p95s[name] = statistics.quantiles(each[WARM_UP:], n=20)[-1]
        print(f"{name}: median {median:.1f} ms, p95 {p95s[name]:.1f} ms, requests {requests[name]}")
    return p95s


def lead_pages(server: Server) -> None:
    lead = Visitor().log_in(server.port, "lena")
    for path in PAGES:
        times = []
        for _ in range(5):
            start = time.perf_counter()
            assert lead.request(server.port, path)[0] == 200
            times.append(1000 * (time.perf_counter() - start))
        print(f"{path}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--release", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--items", default=1_000_000, type=click.IntRange(SMALL + 1))
@click.option("--turns", default=500, type=click.IntRange(20, SMALL // 4))
def main(kind: str, release: Path | None, items: int, turns: int) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        new_database = stack.enter_context(databases(kind, folder))
        ours, theirs = f"at {items:,} items", f"the release at {items:,} items"
        plan = [(ours, items, None), (f"at {SMALL:,} items", SMALL, None)]
        plan += [(theirs, items, release)] if release else []
        urls = [new_database() for _ in plan]
        start = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda url, each: fill(url, *each[1:]), urls, plan))
        os.sync()  # or the first commits would wait for the filling to reach the disk
        print(f"filled in {time.perf_counter() - start:.0f} s")
        servers = {
            name: stack.enter_context(Server(url, checkout=checkout))
            for url, (name, _, checkout) in zip(urls, plan, strict=True)
        }
        p95s = decide_and_next(servers, turns)
        if release:
            print(f"p95 as a share of the release's: {p95s[ours] / p95s[theirs]:.2f}")
        lead_pages(servers[ours])


if __name__ == "__main__":
    main()
