"""Enqueueing, all or nothing: a few lines in one transaction, and many as a long job."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam, select, text
from sqlalchemy.orm import Session

from review_queue.db import bulk, jobs, urls
from review_queue.db.columns import AnyRow, now
from review_queue.db.engine import Database
from review_queue.db.models import Run
from review_queue.db.open_items import count_open_items
from review_queue.errors import Busy
from review_queue.intake.comparing import Comparison, check_items_after
from review_queue.intake.entries import Entry, name_of
from review_queue.intake.spool import Spool
from review_queue.intake.writing import write_entries
from review_queue.labels import waiting
from review_queue.receipt import Enqueued
from review_queue.tasks import settings

LINES_IN_ONE_TRANSACTION = 1_000
"""More than a job's step holds, so that a platform's usual post never waits for a long job."""
_ANALYZE_FROM = 5_000  # after this many lines, PostgreSQL's planner needs fresh statistics
_ITEM_BYTES = 350  # an item's row and its index entries, as measured on SQLite
_LIVE_RUN = timedelta(hours=1)
"""Live batches within this time share a run, or they would crowd out every other in its list."""
_LATEST_RUN = (
    select(Run)
    .where(Run.task_id == bindparam("task"))
    .order_by(Run.id.desc())
    .limit(1)
    .execution_options(populate_existing=True)
)


def store(database: Database, lines: Iterable[str | bytes]) -> Enqueued:
    with closing(Spool()) as spool:
        spool.fill(lines)
        is_small = spool.lines <= LINES_IN_ONE_TRANSACTION and spool.size <= bulk.BATCH_BYTES
        counts = (_store_at_once if is_small else _store_as_job)(database, spool)
    if not database.file and spool.lines >= _ANALYZE_FROM:
        with suppress(Busy), database.write(durable=False) as session:
            keys = (f"{table} (item_id)" for table in ("texts", "predictions", "evidence"))
            session.execute(text(f"ANALYZE items, {', '.join(keys)}"))
    return replace(
        _receipt(spool, counts),
        waiting=count_open_items(database),
        serve=urls.serve_command(database.url),
    )


def store_lines(
    session: Session,
    lines: Iterable[str | bytes],
    *,
    live: bool = True,
    posts: Mapping[str, AnyRow] | None = None,
) -> Enqueued:
    """Store a few lines in the caller's transaction, which must not have locked an item yet.

    If they are `live`, the feed hears of those that are accepted at once, and other text under a
    known id becomes a new revision of its item. `posts` has, by id, the `author` and `version`
    that the texts were posted with. The result's `waiting` is not counted.
    """
    with closing(Spool()) as spool:
        spool.fill(lines)
        bulk.begin(session)
        return _receipt(spool, _write(session, spool, live=live, posts=posts))


def _store_at_once(database: Database, spool: Spool) -> Counter[str]:
    names = set(_names(spool.entries()))
    while True:
        with database.write() as session:
            bulk.begin(session)
            if not jobs.will_store(session, names):
                return _write(session, spool, live=False)
        jobs.finish(database)


def _write(
    session: Session, spool: Spool, *, live: bool, posts: Mapping[str, AnyRow] | None = None
) -> Counter[str]:
    comparison = Comparison(edits=live)
    news = [entry for batch in _batches(spool) for entry in comparison.news(session, batch)]
    if posts:
        news = [
            x._replace(author=posts[x.key].author or x.author, version=posts[x.key].version)
            for x in news
        ]
    plan = _plan(session, spool, comparison, live=live)
    # All in one, since to lock more items after telling the feed could deadlock with a decision.
    counts = write_entries(session, plan, news) if news else Counter()
    return counts + Counter(purged=comparison.purged)


def _store_as_job(database: Database, spool: Spool) -> Counter[str]:
    with jobs.NewJob(database, "enqueue") as job:
        with database.read() as session:
            comparison, compared_to = Comparison(), bulk.last_item_id(session)
        for batch in _batches(spool):
            with database.read() as session:
                news = comparison.news(session, batch)
            if news:
                room = sum(x.size + len(x.text) + len(x.fields or "") + _ITEM_BYTES for x in news)
                job.add([entry.plain() for entry in news], names=_names(news), room=room)
            job.keep_alive()
        # Looking once beforehand leaves little to look at while other writers wait.
        job.wait_for_others()
        with database.read() as session:
            compared_to = check_items_after(session, compared_to, spool)
        with job.commit() as (session, plan):
            check_items_after(session, compared_to, spool)
            plan |= _plan(session, spool, comparison, live=False)
        return job.carry_out() + Counter(purged=comparison.purged)


def _plan(session: Session, spool: Spool, comparison: Comparison, *, live: bool) -> dict[str, Any]:
    """Register the tasks and the runs, and say what every batch needs to know of them."""
    tasks: dict[str, dict[str, Any]] = {}
    for name, summary in spool.tasks.items():
        task = settings.register_task(session, name, summary.guidelines)
        share = 1.0 if live else waiting.uniform_share(session, task.id, summary.lines)
        tasks[name] = {"id": task.id, "uniform_share": share}
    runs = [
        (name, model, _run(session, tasks[name]["id"], model, totals, live=live).id)
        for (name, model), totals in comparison.runs.items()
        if totals["news"]
    ]
    return {"tasks": tasks, "runs": runs, "live": live, "at": now().isoformat()}


def _run(
    session: Session, task_id: int, model: str | None, totals: Counter[str], *, live: bool
) -> Run:
    run = None
    if live and not totals["known"]:  # an item has at most one prediction from each run
        run = session.scalar(_LATEST_RUN, {"task": task_id})
    if not (run and run.live and run.model == model and now() - run.created_at < _LIVE_RUN):
        run = Run(task_id=task_id, model=model, live=live, total=0, accepted=0, audited=0)
        session.add(run)
    run.total += totals["total"]
    run.accepted += totals["accepted"]
    run.audited += totals["audited"]
    session.flush()
    return run


def _batches(spool: Spool) -> Iterator[list[Entry]]:
    return bulk.batches(spool.entries(), lambda entry: entry.size)


def _names(entries: Iterable[Entry]) -> list[int]:
    return [int.from_bytes(name_of(x.task, x.key)[:8], signed=True) for x in entries]


def _receipt(spool: Spool, counts: Counter[str]) -> Enqueued:
    moved = counts["queued"] + counts["accepted"] + counts["purged"]
    return Enqueued(
        lines=spool.lines,
        known=spool.lines - moved,
        queued=counts["queued"],
        held=counts["held"],
        accepted=counts["accepted"],
        closed=counts["closed"],
        purged=counts["purged"],
        imported=counts["imported"],
        copied=counts["copied"],
        not_imported=counts["not_imported"],
    )
