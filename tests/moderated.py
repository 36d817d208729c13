"""A task in a real queue, whose lines' gold labels stand in for moderators."""

import json
import random
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from sqlalchemy import select

from harness_plugin.calibration.predicting import predict
from harness_plugin.commands.learn import learn
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import to_line
from harness_plugin.learning import reporting, steering
from harness_plugin.pipeline.queueing.calibrators import current_calibrator
from review_queue.contract import gate
from review_queue.db.models import Item, Learning, Task


@pytest.fixture(autouse=True)
def seeded_coins(monkeypatch):
    coins = random.Random(0)
    monkeypatch.setattr(gate, "secrets", SimpleNamespace(SystemRandom=lambda: coins))
    monkeypatch.setattr(steering, "random", coins)
    monkeypatch.setattr(reporting, "_ERROR_SHARES", (0.3,))  # Each one takes time.
    monkeypatch.setattr(reporting, "_MISS_SHARES", (0.5,))


class Moderated:
    def __init__(self, queue, predictions=(), *, name="toy", required=True):
        self.queue, self.name, self.gold = queue, name, {}
        with queue.database.write() as session:
            quiet = {"group_near_copies": False, "second_opinions": 0}
            if not session.scalar(select(Task).where(Task.name == name)):
                session.add(Task(name=name, require_guarantee=required or None, **quiet))
        self.add(predictions)

    def _lines(self, predictions):
        self.gold |= {p.id: p.gold for p in predictions if p.gold}
        return [to_line(p.model_copy(update={"gold": None})) for p in predictions]

    def add(self, predictions):
        return self.queue.add(*self._lines(predictions))

    def post(self, predictions):
        """As a worker would store them. Returns their items."""
        if current := current_calibrator(self.queue.database, self.name):
            predictions = predict(predictions, Settings(), current.calibrator).predictions
        self.queue.add_live(*self._lines(predictions))
        return self.items(Item.key.in_([p.id for p in predictions]))

    def items(self, *conditions):
        return self.queue.all(select(Item).where(*conditions).order_by(Item.id))

    def said(self, *arguments, status=0):
        options = ["--db", self.queue.url, *arguments]
        result = CliRunner().invoke(learn, options, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def learn(self, *arguments):
        return json.loads(self.said(*arguments, "--json").splitlines()[-1])

    def review(self, *conditions):
        """Those that are asked for, or else the open ones that meet the conditions."""
        waiting = self.items(Item.state == "open", *(conditions or [Item.asked]))
        if waiting:
            self.queue.import_labels(
                *((x.key, None, *self.gold[x.key]) for x in waiting), task=self.name
            )
        return waiting

    def finish(self, *arguments):
        said = self.learn(*arguments)
        while said["asked"]:
            self.review()
            said = self.learn()
        return said

    @property
    def stored(self):
        return self.queue.all(select(Learning))[0]

    def finals(self):
        return {item.key: item.final for item in self.items(Item.state == "accepted")}
