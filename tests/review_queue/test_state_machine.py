"""Random work on a queue, beside a plain model with which every view of the queue must agree."""

import os
import random
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
from sqlalchemy import select

from review_queue import QueueError
from review_queue.dashboard import figures
from review_queue.db.models import STATES, BarredUser, Event, Item, Task, User
from review_queue.db.open_items import count_open_items
from review_queue.live import appeals, receiving, reports
from review_queue.live.bodies import PostedText
from review_queue.review import adjudication, batches
from review_queue.verdicts import feed
from tests.review_queue.plain_queue import ESCALATE, SKIP, Plain, PlainQueue
from tests.review_queue.posting import Hand, set_up
from tests.review_queue.support import accepted, line

PEOPLE = ("mia", "omar", "noor")
LABELS = ("calm", "calm", "calm", "rude")
TEXTS = ("One", "One", "Two", "Two", "Three", "Four")
STEPS = {
    **{"decide": 14, "skip": 2, "escalate": 2, "undo": 5, "repeat": 3, "open_a_page": 3},
    **{"rule": 3, "rule_on_many": 3, "undo_ruling": 4, "reopen": 2, "settings": 3},
    **{"enqueue": 7, "edit": 6, "old_retry": 3, "report": 3, "appeal": 4, "purge": 1},
}


class Machine:
    def __init__(self, queue, seed):
        self.queue, self.chance, self.model = queue, random.Random(seed), PlainQueue()
        self.items, self.numbers = self.model.items, count(1)
        self.first_told = {}  # the feed says nothing of the label that an item is enqueued with
        self.pages = {name: [] for name in PEOPLE}  # opened, and not yet sent
        self.sent, self.posted, self.appealed = [], [], []
        self.undoable = {name: [] for name in PEOPLE}
        self.actions = []  # the lead's: a number or None for a reopening, with items and rounds
        self.given = 0  # labels and rulings that have not been undone
        self.lena, _ = queue.user("lena", "lead"), [*map(queue.user, PEOPLE)]
        set_up(queue)
        self.hand = Hand(queue)
        with queue.database.write() as session:
            task = session.get_one(Task, 1)
            task.require_guarantee, task.second_opinions = False, 0
        for _ in range(5):
            self.enqueue()

    def some_key(self):
        kept = [key for key, item in self.items.items() if not item.purged]
        return self.chance.choice(kept if kept and self.chance.random() < 0.9 else [*self.items])

    def some_answer(self):
        return self.chance.choice(LABELS), self.chance.random() < 0.6

    def call(self, function, *arguments):
        with self.queue.database.write() as session:
            return function(session, *arguments)

    def enqueue(self):
        new = sum(not item.purged for item in self.items.values()) < 5 or self.chance.random() < 0.2
        key, (guess, flagged) = (
            f"k{len(self.items)}" if new else self.some_key(),
            self.some_answer(),
        )
        text = self.chance.choice(TEXTS) if new else self.items[key].text
        make = line if flagged else accepted
        self.queue.add(make(key, self.chance.random(), text=text, label=guess))
        if new:
            self.items[key] = Plain(text, guess, flagged)
            self.model.arrive(key)
            self.first_told[key] = self.items[key].final
        else:
            self.model.route_again(key, guess, flagged)

    def edit(self):
        key, text, (guess, flagged) = self.some_key(), self.chance.choice(TEXTS), self.some_answer()
        item = self.items[key]
        self.posted.append(PostedText(task="tone", id=key, text=text, version=next(self.numbers)))
        self.call(receiving.receive, {1: self.posted[-1]})
        self.hand.score("review" if flagged else "accept", label=guess)
        if not item.purged:
            item.version = self.posted[-1].version
            if text != item.text:
                self.model.edit(key, text, guess, flagged)
                self.forget_decisions(key)

    def old_retry(self):
        """A post or an appeal that arrives again changes nothing, however late it is."""
        if self.posted:
            self.call(receiving.receive, {1: self.chance.choice(self.posted)})
            assert self.hand.claim() == []
        if self.appealed:
            with suppress(appeals.NoVerdict):
                self.call(appeals.appeal, *self.chance.choice(self.appealed))

    def report(self):
        key = self.some_key()
        if not self.items[key].purged:
            self.call(reports.report, "tone", key, "Look at this")
            self.items[key].reports += 1

    def appeal(self):
        key = self.some_key()
        item = self.items[key]
        sent = "tone", key, f"Reason {next(self.numbers)}", item.version or 0
        with suppress(appeals.NoVerdict):
            self.call(appeals.appeal, *sent)
        if item.final and not item.purged:
            self.appealed.append(sent)
            stored = self.queue.item(key)
            bars = (
                select(User.name).join(BarredUser).filter_by(item_id=stored.id, round=stored.round)
            )
            barred = set(self.queue.all(bars))
            assert barred >= {name for name, x in item.said.items() if x in LABELS}
            self.model.reopen(key, barred)
            self.forget_decisions(key)

    def forget_decisions(self, key):
        self.undoable = {x: [y for y in keys if y != key] for x, keys in self.undoable.items()}

    def open_a_page(self, name=None):
        name, key = name or self.chance.choice(PEOPLE), self.some_key()
        self.pages[name].append((key, self.items[key].round, self.queue.ticket(name, key)))

    def decide(self, answer=None):
        """Send a page that may have been opened long ago."""
        name, answer = self.chance.choice(PEOPLE), answer or self.chance.choice(LABELS)
        if not self.pages[name]:
            self.open_a_page(name)
        key, shown_round, ticket = self.pages[name].pop(0)
        item, is_label = self.items[key], answer not in (SKIP, ESCALATE)
        form = (ticket, *[answer] * is_label), {"action": "label" if is_label else answer}
        self.queue.send(*form[0], **form[1])
        this_round = shown_round == item.round
        if item.purged or (this_round and item.said.get(name, SKIP) != SKIP):
            return
        self.sent.append(form)
        self.given += is_label
        if not this_round or item.rulings or name in (item.barred or ()):
            item.uncounted += this_round and answer != SKIP
            return
        settled = item.state in ("decided", "disputed")
        needed = min(self.model.needed, len(item.labels)) if settled else None
        item.said[name] = answer
        self.undoable[name] = [*(x for x in self.undoable[name] if x != key), key]
        if answer != SKIP:
            self.model.settle(key, needed)

    def skip(self):
        self.decide(SKIP)

    def escalate(self):
        self.decide(ESCALATE)

    def repeat(self):
        """A form that arrives again changes nothing, however late it is."""
        if self.sent:
            arguments, options = self.chance.choice(self.sent)
            self.queue.send(*arguments, **options)

    def undo(self):
        name = self.chance.choice(PEOPLE)
        if not self.undoable[name]:
            return
        key = self.undoable[name][-1]
        if self.items[key].rulings or self.items[key].purged:
            with pytest.raises(QueueError, match="cannot be undone"):
                self.queue.undo(name)
            return
        assert self.queue.undo(name).key == self.undoable[name].pop()
        answer = self.items[key].said.pop(name)
        self.given -= answer in LABELS
        if answer != SKIP:
            self.model.settle(key)

    def rule(self):
        key, label = self.some_key(), self.chance.choice(("calm", "spam"))
        if self.items[key].purged:
            with pytest.raises(QueueError, match="purged"):
                self.queue.rule(key, label)
            return
        self.queue.rule(key, label)
        self.note_ruling([key], label, many=False)

    def rule_on_many(self):
        keys, label = self.chance.sample([*self.items], 3), self.chance.choice(("calm", "spam"))
        selection = batches.read_selection([batches.mark(self.queue.item(key)) for key in keys])
        self.call(batches.rule_on_many, self.lena, f"n{next(self.numbers)}", selection, [label], "")
        self.note_ruling([x for x in self.items if x in keys], label, many=True)

    def note_ruling(self, keys, label, *, many):
        number, ruled = next(self.numbers), {}
        for key in keys:
            item = self.items[key]
            if not item.purged and not (many and item.follows in ruled):
                ruled[key] = item.round
                item.rulings.append((number, label))
                self.model.settle(key)
        if ruled:
            self.actions.append((number, ruled))
            self.given += 1

    def undo_ruling(self):
        self.actions = [
            (number, ruled)
            for number, ruled in self.actions
            if len(ruled) != 1 or all(self.items[k].round == x for k, x in ruled.items())
        ]
        offered = self.call(adjudication.ruling_to_undo, self.lena)
        assert bool(offered) == bool(self.actions and self.actions[-1][0])
        if not offered or (not offered.others and self.items[offered.key].purged):
            return
        self.queue.undo_ruling()
        number, (first, *others) = self.actions.pop()
        self.given -= 1
        assert (offered.key, offered.others) == (first, len(others))
        for key in (*others, first):
            item = self.items[key]
            if item.rulings and item.rulings[-1][0] == number and not item.purged:
                item.rulings.pop()
                self.model.settle(key)

    def reopen(self):
        key = self.some_key()
        if not self.items[key].purged:
            self.queue.reopen(key)
            self.model.reopen(key)
            self.forget_decisions(key)
            self.actions.append((None, {}))

    def settings(self):
        needed = self.model.needed = self.chance.choice((1, 1, 2, 3))
        self.queue.need(needed)
        for key, item in self.items.items():
            waits = item.state == "open" or (item.state == "accepted" and not item.needs_ruling)
            if waits and len(item.labels) >= needed and not item.purged:
                self.model.settle(key)
        for key, item in self.items.items():
            if item.state == "open" and item.barred:
                self.model.settle(key)

    def purge(self):
        key = self.some_key()
        item = self.items[key]
        self.queue.run("purge", "--id", key, "--yes")
        item.purged = True
        if item.state in ("open", "disputed"):
            item.state = "dropped"

    def check(self):
        queue, items = self.queue, self.items
        stored = queue.all(select(Item))
        assert {x.key: (x.state, x.final, x.votes, x.version) for x in stored} == {
            key: (x.state, x.final, len(x.labels), x.version) for key, x in items.items()
        }
        assert not [x.key for x in stored if x.copy_of and not x.verdict]
        assert not [x.key for x in stored if x.follows and x.verdict and not x.copy_of]

        exported = {
            key: (x["text"], x["state"], x["final"], x.get("gold"), len(x["votes"]))
            for key, x in queue.export(everything=True).items()
        }
        assert exported == {
            key: (
                *(x.text, x.state, x.final, x.verdict and [x.verdict]),
                sum(said != SKIP for said in x.said.values()) + len(x.rulings) + x.uncounted,
            )
            for key, x in items.items()
            if not x.purged
        }
        assert count_open_items(queue.database) == sum(x.state == "open" for x in items.values())
        self.check_feed({x.id: x.key for x in stored})

    def check_feed(self, keys):
        with self.queue.database.read() as session:
            entries = feed.since(session, 0, 9_999)
        told = self.first_told | {x["id"]: x["final"] for x in entries}
        assert told == {key: item.final for key, item in self.items.items()}
        for key, version in {x["id"]: x["version"] for x in entries}.items():
            assert version == self.items[key].version or not told[key]

        events = self.queue.all(select(Event).order_by(Event.id))
        assert [(x["id"], x["state"], x["final"], x["version"]) for x in entries] == [
            (keys[x.item_id], x.facts["state"], x.labels, x.facts.get("version"))
            for x in events
            if x.kind == "told"
        ]
        replayed = {keys[x.item_id]: x.labels for x in events if x.kind in ("accepted", "told")}
        assert dict.fromkeys(told) | replayed == told

    def check_figures(self):
        states, stats = Counter(item.state for item in self.items.values()), self.queue.stats()
        assert [stats[x] for x in STATES] == [states[x] for x in STATES]
        with self.queue.database.read() as session:
            given = sum(count for _, count in figures.decisions_by_day(session))
        assert given == self.given


def run(queue, seed, steps):
    machine = Machine(queue, seed)
    for step in machine.chance.choices([*STEPS], [*STEPS.values()], k=steps):
        getattr(machine, step)()
        machine.check()
    machine.check_figures()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_verdicts_export_feed_history_and_figures_agree_with_the_model(queue, seed):
    run(queue, f"{queue.database.engine.name} {seed}", steps=100)
