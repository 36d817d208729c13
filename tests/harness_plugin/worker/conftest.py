import json
import shutil
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from cli import main
from harness_plugin import backends
from harness_plugin.learning.job import learn_task
from harness_plugin.pipeline.queueing.arrivals import LiveQueue
from harness_plugin.worker import loop
from review_queue.db.engine import open_database
from review_queue.live import workers
from tests import toy_model
from tests.review_queue.posting import Platform
from tests.review_queue.support import Queue
from tests.review_queue.web.site import Site


@pytest.fixture(scope="session")
def empty_queue(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "empty.db"
    with open_database(str(path)):
        return path


class Team:
    """A site, its platform, and a worker in this process that is stepped by hand."""

    def __init__(self, stack):
        self._stack = stack
        self.queue = Queue(stack.enter_context(open_database(None)))
        self.site = Site(self.queue)
        self.platform = Platform(self.site)
        Path("tone.yaml").write_text("name: tone\nlabels: [calm, rude]\n")

    def run(self, *arguments, status=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def set_up(self, arguments="", *more, model="toy"):
        options = ["--label-set", "tone.yaml", "--model", model, "--model-args", arguments]
        return self.run("setup", *options, *more)

    def score_file(self, count, *options):
        texts = [{"id": f"s{n}", "text": f"Word {n}" + "!" * (n % 4)} for n in range(count)]
        Path("in.jsonl").write_text("\n".join(map(json.dumps, texts)))
        options = ["--label-set", "tone.yaml", "--model", "toy", "--out", "out.jsonl", *options]
        return self.run("score", "in.jsonl", *options)

    def learn(self, **options):
        return learn_task(None, "tone", **options)

    def start_worker(self, tasks=None, **arguments):
        live = self._stack.enter_context(LiveQueue.open(None, tasks, timedelta(minutes=1)))
        self.worker = self._stack.enter_context(loop.Worker(live, batch=64, arguments=arguments))

    def work(self):
        """Until there is nothing to do."""
        while self.worker.step():
            pass

    def post(self, *texts):
        """Post, let the worker work, and return the items."""
        assert self.platform.post(*texts).status_code == 200
        self.work()
        return [self.platform.item(text["id"], text["task"]) for text in texts]


@pytest.fixture
def learning_team(own_folder, empty_queue, monkeypatch):
    shutil.copy(empty_queue, "secondlook.db")
    monkeypatch.setitem(backends.BACKENDS, "toy", toy_model.ENTRY["toy"])
    monkeypatch.setattr(toy_model.ToyModel, "loads", [])
    for name in ("_REFRESH_SECONDS", "_FIRST_PAUSE", "_PAUSE_FOR_OTHERS"):
        monkeypatch.setattr(loop, name, 0)
    monkeypatch.setattr(workers, "_HEARTBEAT_SECONDS", 0.1)
    with ExitStack() as stack:
        yield Team(stack)


@pytest.fixture
def team(learning_team, monkeypatch):
    """Its worker does not learn of its own accord, since that starts a process."""
    monkeypatch.setattr(LiveQueue, "learning_is_due", lambda *_: False)
    return learning_team
