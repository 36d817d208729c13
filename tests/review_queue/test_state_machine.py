"""Random work on a queue, beside a plain model with which every view of the queue must agree."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest
from sqlalchemy import select

from review_queue import QueueError
from review_queue.dashboard import figures
from review_queue.db.models import STATES, Item
from review_queue.db.open_items import count_open_items
from review_queue.review import adjudication
from tests.review_queue.support import accepted, line

PEOPLE = ("mia", "omar", "noor")
LABELS = ("calm", "calm", "calm", "rude")
SKIP, ESCALATE = "skip", "escalate"
STEPS = {
    **{"decide": 14, "skip": 2, "escalate": 2, "undo": 5, "repeat": 3, "open_a_page": 3},
    **{"rule": 3, "undo_ruling": 2, "reopen": 3, "settings": 3, "enqueue": 7, "purge": 1},
}


@dataclass
class Plain:
    """The model of one item."""

    guess: str
    flagged: bool
    state: str
    verdict: str | None = None
    said: dict = field(default_factory=dict)
    """Each person's label, SKIP or ESCALATE that counts."""
    rulings: list = field(default_factory=list)
    uncounted: int = 0
    """Labels and escalations of this round that came after a ruling."""
    round: int = 0
    purged: bool = False

    @property
    def labels(self):
        return [x for x in self.said.values() if x not in (SKIP, ESCALATE)]

    @property
    def final(self):
        return {"accepted": [self.guess], "decided": [self.verdict]}.get(self.state)

    def settle(self, needed):
        labels, self.verdict = self.labels, None
        if self.rulings:
            self.state, self.verdict = "decided", self.rulings[-1]
        elif ESCALATE in self.said.values():
            self.state = "disputed"
        elif len(labels) < needed:
            self.state = "open" if self.flagged or self.round or labels else "accepted"
        elif len(set(labels)) == 1:
            self.state, self.verdict = "decided", labels[0]
        else:
            self.state = "disputed"


class Machine:
    def __init__(self, queue, seed):
        self.queue, self.chance = queue, random.Random(seed)
        self.items, self.needed = {}, 1
        self.first_told = {}  # the feed says nothing of the label that an item is enqueued with
        self.pages = {name: [] for name in PEOPLE}  # opened, and not yet sent
        self.sent = []
        self.undoable = {name: [] for name in (*PEOPLE, "lena")}
        self.given = 0  # labels and rulings that have not been undone
        for _ in range(4):
            self.enqueue()

    def some_key(self):
        kept = [key for key, item in self.items.items() if not item.purged]
        return self.chance.choice(kept if kept and self.chance.random() < 0.9 else [*self.items])

    def enqueue(self):
        new = not self.items or sum(not item.purged for item in self.items.values()) < 4
        key = f"k{len(self.items)}" if new else self.some_key()
        guess, flagged = self.chance.choice(LABELS), self.chance.random() < 0.7
        self.queue.add((line if flagged else accepted)(key, label=guess))
        state, item = "open" if flagged else "accepted", self.items.get(key)
        if item is None:
            self.items[key] = Plain(guess, flagged, state)
            self.first_told[key] = self.items[key].final
        elif item.state in ("open", "accepted") and not (item.labels or item.round or item.purged):
            item.guess, item.flagged, item.state = guess, flagged, state

    def open_a_page(self, name=None):
        name, key = name or self.chance.choice(PEOPLE), self.some_key()
        self.pages[name].append((key, self.queue.ticket(name, key)))

    def decide(self, answer=None):
        """Send a page that may have been opened long ago."""
        name, answer = self.chance.choice(PEOPLE), answer or self.chance.choice(LABELS)
        if not self.pages[name]:
            self.open_a_page(name)
        key, ticket = self.pages[name].pop(0)
        item, is_label = self.items[key], answer not in (SKIP, ESCALATE)
        form = (ticket, *[answer] * is_label), {"action": "label" if is_label else answer}
        self.queue.send(*form[0], **form[1])
        this_round = ticket.round == item.round
        if item.purged or (this_round and item.said.get(name, SKIP) != SKIP):
            return
        self.sent.append(form)
        self.given += is_label
        if not this_round or item.rulings:
            item.uncounted += this_round and answer != SKIP
            return
        settled = item.state in ("decided", "disputed")
        needed = min(self.needed, len(item.labels)) if settled else self.needed
        item.said[name] = answer
        self.undoable[name] = [*(x for x in self.undoable[name] if x != key), key]
        if answer != SKIP:
            item.settle(needed)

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
        item = self.items[self.undoable[name][-1]]
        if item.rulings or item.purged:
            with pytest.raises(QueueError, match="cannot be undone"):
                self.queue.undo(name)
            return
        assert self.queue.undo(name).key == self.undoable[name].pop()
        answer = item.said.pop(name)
        self.given -= answer not in (SKIP, ESCALATE)
        if answer != SKIP:
            item.settle(self.needed)

    def rule(self):
        key, label = self.some_key(), self.chance.choice(("calm", "spam"))
        item = self.items[key]
        if item.purged:
            with pytest.raises(QueueError, match="purged"):
                self.queue.rule(key, label)
            return
        self.queue.rule(key, label)
        item.rulings.append(label)
        self.undoable["lena"].append(key)
        self.given += 1
        item.settle(self.needed)

    def undo_ruling(self):
        keys = self.undoable["lena"]
        if not keys or self.items[keys[-1]].purged:
            return
        lena, item = self.queue.user("lena"), self.items[keys.pop()]
        with self.queue.database.write() as session:
            adjudication.undo_ruling(session, lena, adjudication.ruling_to_undo(session, lena).id)
        item.rulings.pop()
        self.given -= 1
        item.settle(self.needed)

    def reopen(self):
        key = self.some_key()
        item = self.items[key]
        if not item.purged:
            self.queue.reopen(key)
            self.items[key] = Plain(item.guess, item.flagged, "open", round=item.round + 1)
            self.undoable = {x: [y for y in keys if y != key] for x, keys in self.undoable.items()}

    def settings(self):
        self.needed = self.chance.randint(1, 3)
        self.queue.need(self.needed)
        for item in self.items.values():
            if item.state == "open" and len(item.labels) >= self.needed:
                item.settle(self.needed)

    def purge(self):
        key = self.some_key()
        item = self.items[key]
        self.queue.run("purge", "--id", key, "--yes")
        item.purged = True
        if item.state in ("open", "disputed"):
            item.state = "dropped"

    def check(self):
        queue, items = self.queue, self.items
        stored = {x.key: (x.state, x.final, x.votes) for x in queue.all(select(Item))}
        assert stored == {key: (x.state, x.final, len(x.labels)) for key, x in items.items()}

        told = self.first_told | {key: final for key, final, _ in queue.feed()}
        assert told == {key: item.final for key, item in items.items()}

        exported = {
            key: (x["state"], x["final"], x.get("gold"), len(x["votes"]))
            for key, x in queue.export(everything=True).items()
        }
        assert exported == {
            key: (
                *(x.state, x.final, x.verdict and [x.verdict]),
                sum(said != SKIP for said in x.said.values()) + len(x.rulings) + x.uncounted,
            )
            for key, x in items.items()
            if not x.purged
        }

        states = Counter(item.state for item in items.values())
        with queue.database.read() as session:
            counted = figures.overview(session, None).whole.states
            given = sum(count for _, count in figures.decisions_by_day(session))
        assert ([counted[x] for x in STATES], given) == ([states[x] for x in STATES], self.given)
        assert count_open_items(queue.database) == states["open"]


def run(queue, seed, steps):
    machine = Machine(queue, seed)
    for step in machine.chance.choices([*STEPS], [*STEPS.values()], k=steps):
        getattr(machine, step)()
        machine.check()


@pytest.mark.parametrize("seed", range(2))
def test_verdicts_export_feed_and_dashboard_agree_with_the_model(queue, seed):
    run(queue, f"{queue.database.engine.name} {seed}", steps=80)
