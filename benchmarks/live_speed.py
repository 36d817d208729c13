"""The worker's speed beside `score`'s, and what one posted text waits beyond the model's own time.

Run as `python -m benchmarks.live_speed sqlite` or `... postgresql`, on a quiet machine. Both sides
have the same model, calibrator and texts, and neither is charged for loading the model. The site
and the worker are real processes.
"""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import click
from click.testing import CliRunner

import cli
from benchmarks.queue_speed import databases
from harness_plugin import read_label_set
from harness_plugin.backends import BACKENDS, LOCAL, load_backend
from harness_plugin.backends.protocol import Task
from harness_plugin.core.settings import Settings
from harness_plugin.pipeline import batch_job
from review_queue.db.engine import open_database
from review_queue.db.models import Arrival
from tests import toy_model
from tests.review_queue.posting import RemotePlatform
from tests.review_queue.serving import Server
from tests.review_queue.support import Queue

ROOT = Path(__file__).parents[1]
LABELS = str(ROOT / "examples" / "comments.yaml")
FOR_THE_CUTOFF = 60
TASK = Task(read_label_set(LABELS))


def sample(count: int, prefix: str) -> list[dict[str, str]]:
    """The sample comments, and then pairs of them, so that no text comes twice."""
    with (ROOT / "examples" / "comments.csv").open(encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    texts += [f"{first} {second}" for first in texts[::7] for second in texts[3::7]]
    return [{"id": f"{prefix}{n}", "text": text} for n, text in enumerate(texts[:count])]


def secondlook(*arguments: str) -> None:
    result = CliRunner().invoke(cli.main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure(queue: Queue, model: str, texts: int, singles: int) -> None:
    db, backend = ["--db", queue.url], load_backend(model, Settings(), {})

    def score(rows: list[dict[str, str]], *options: str) -> None:
        Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
        options += ("--label-set", LABELS, "--model", model, "--out", "out.jsonl", *db)
        with mock.patch.object(batch_job, "load_backend", return_value=backend):
            secondlook("score", "in.jsonl", *options)

    score(sample(FOR_THE_CUTOFF, "first"), "--model-args", "methods=softmax")
    secondlook("learn", *db)
    by_score = seconds(partial(score, sample(texts, "file")))
    secondlook("learn", *db)  # Or the worker would begin with it.

    with ExitStack() as stack:
        server = stack.enter_context(Server(queue.url))
        command = [sys.executable, "-m", "tests.toy_model", "work", *db]
        worker = stack.enter_context(subprocess.Popen(command, cwd=ROOT))
        stack.callback(worker.terminate)
        platform = RemotePlatform(server, queue.token())

        def post(rows: list[dict[str, str]]) -> None:
            """Until all are scored. Checking the answer against its schema is not timed."""
            body = "\n".join(json.dumps(row | {"task": TASK.label_set.name}) for row in rows)
            while b'"unscored"' in platform.unchecked("POST", "texts?wait=50", data=body).data:
                assert worker.poll() is None

        post(sample(1, "warm"))
        own, extra = [], []
        for row in sample(singles, "single"):
            own.append(seconds(lambda row=row: list(backend.classify([row["text"]], TASK))))
            extra.append(seconds(partial(post, [row])) - own[-1])
        by_worker = seconds(partial(post, sample(texts, "posted")))
        assert queue.count(Arrival) == 0

    print(
        f"{texts} texts: `score` {texts / by_score:.2f} a second, the worker "
        f"{texts / by_worker:.2f}, which is {by_score / by_worker:.0%}.\n"
        f"{singles} single texts: the model takes {1000 * statistics.median(own):.0f} ms (median). "
        f"A post with `wait` takes {1000 * statistics.median(extra):.0f} ms more (median), and at "
        f"most {1000 * max(extra):.0f} ms more."
    )


@click.command()
@click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--model", default=LOCAL)
@click.option("--texts", default=192, type=click.IntRange(1, 600))
@click.option("--singles", default=20, type=click.IntRange(1, 150))
def main(kind: str, model: str, texts: int, singles: int) -> None:
    BACKENDS.update(toy_model.ENTRY)
    with (
        tempfile.TemporaryDirectory() as folder,
        databases(kind, Path(folder)) as new_database,
        open_database(new_database()) as database,
        chdir(folder),
    ):
        measure(Queue(database), model, texts, singles)


if __name__ == "__main__":
    main()
