"""What `learn` and the dashboard cost in a live task with a long history.

    python -m benchmarks.long_history fill runs/angry.jsonl runs/history
    python -m benchmarks.long_history measure runs/history

The first 10,000 lines are posted and moderated, and their settled rows are then copied into the
past. `benchmarks.human_work lines` writes the file.
"""

import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
from sqlalchemy import select, update

from harness_plugin.calibration.predicting import predict
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import checked_prediction, to_line
from harness_plugin.learning.job import learn_task
from harness_plugin.pipeline.queueing.calibrators import current_calibrator
from review_queue.db.engine import open_database
from review_queue.db.models import Item
from tests.review_queue.serving import SECONDLOOK, Server, Visitor
from tests.review_queue.support import Queue

_SIZES = (100_000, 1_000_000)
_POSTED, _ROUND, _VERDICTS = 10_000, 1000, 1000
_EARLIER = f"- n * {_POSTED + 1}"
_SETTLED = "SELECT id FROM items WHERE id > 0 AND state IN ('accepted', 'decided')"
_COPIED = {
    "texts": ("item_id", {}),
    "predictions": ("item_id", {}),
    "proposals": ("item_id", {"number": f"number {_EARLIER}"}),
    "items": ("id", {"key": "n || '-' || key", "proposal": f"proposal {_EARLIER}"}),
}
"""By table, the column with the item's id, and the others in which a copy differs."""


class _Traffic:
    def __init__(self, file: Path, queue: Queue) -> None:
        self._lines = list(map(json.loads, file.read_bytes().splitlines()))
        self._gold = {line["id"]: line.pop("gold") for line in self._lines}
        self._queue, self._task = queue, self._lines[0]["task"]

    def post(self, start: int) -> None:
        lines = [checked_prediction(line) for line in self._lines[start : start + _ROUND]]
        if current := current_calibrator(self._queue.database, self._task):
            lines = predict(lines, Settings(), current.calibrator).predictions
        self._queue.add_live(*map(to_line, lines))

    def review(self, most: int | None = None) -> int:
        """All but the held texts."""
        waits = Item.asked | Item.spot_check | (Item.reason != "no guarantee")
        keys = self._queue.all(select(Item.key).where(Item.state == "open", waits).limit(most))
        if keys:
            with self._queue.database.write() as session:  # Else the proof would pass over them.
                session.execute(update(Item).where(Item.key.in_(keys)).values(asked=True))
            self._queue.import_labels(*((x, None, *self._gold[x]) for x in keys), task=self._task)
        return len(keys)


@click.group()
def main() -> None:
    """`learn` after many settled items."""


@main.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
def fill(file: Path, folder: Path) -> None:
    """Make a queue of each size, with 1,000 verdicts that `learn` has not read."""
    folder.mkdir(parents=True)
    with open_database(f"sqlite:///{folder}/seed.db") as database:
        traffic = _Traffic(file, queue := Queue(database))
        for start in range(0, _POSTED, _ROUND):
            traffic.post(start)
            traffic.review()
            click.echo(learn_task(database, require_guarantee=True).sentences[0])
        queue.user("lena", "lead")
        lacking, starts = _VERDICTS, iter(range(_POSTED, 2 * _POSTED, _ROUND))
        while lacking := lacking - traffic.review(lacking):
            traffic.post(next(starts))
    for size in _SIZES:
        shutil.copy(folder / "seed.db", folder / f"{size}.db")
        with closing(sqlite3.connect(folder / f"{size}.db")) as connection, connection:
            connection.executescript("PRAGMA cache_size = -1000000; PRAGMA synchronous = OFF")
            for statement in _copying(connection, size):
                connection.execute(statement)


def _copying(connection: sqlite3.Connection, size: int) -> Iterator[str]:
    old = f"{_SETTLED} AND id <= {_POSTED} AND (verdict IS NULL OR counted IS NOT NULL)"
    copies = size // len(connection.execute(old).fetchall())
    times = f"times(n) AS (SELECT {copies} UNION ALL SELECT n - 1 FROM times WHERE n > 1)"
    for table, (item, own) in _COPIED.items():
        names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
        differing = {"id": "NULL", item: f"{item} {_EARLIER}"} | own
        values = ", ".join(differing.get(name, f'"{name}"') for name in names)
        yield f"""WITH RECURSIVE {times},
            old AS MATERIALIZED (SELECT * FROM {table} WHERE {item} IN ({old}))
            INSERT INTO {table} SELECT {values} FROM times CROSS JOIN old"""


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def measure(folder: Path) -> None:
    """One run of the command, which uses up the new verdicts, and then ten of the page."""
    for size in _SIZES:
        url, started = f"sqlite:///{folder}/{size}.db", time.perf_counter()
        with subprocess.Popen([SECONDLOOK, "learn", "--db", url]) as child:
            memory = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
        seconds, pages = time.perf_counter() - started, []
        with Server(url) as server, closing(Visitor().log_in(server.port, "lena")) as lead:
            for _ in range(10):
                started = time.perf_counter()
                assert "Needed no person" in lead.request(server.port, "/dashboard")[1]
                pages.append(1000 * (time.perf_counter() - started))
        click.echo(
            f"{size:,} settled items: learn {seconds:.1f} s and {memory:.0f} MB, dashboard "
            f"{statistics.median(pages):.0f} ms (at most {max(pages):.0f})"
        )


if __name__ == "__main__":
    main()
