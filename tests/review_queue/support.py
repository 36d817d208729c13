"""A queue to test on, with short ways to do what people do."""

import json
from dataclasses import replace
from functools import cache

from click.testing import CliRunner
from sqlalchemy import func, select
from werkzeug.security import generate_password_hash

from review_queue.accounts import api_tokens, users
from review_queue.commands import COMMANDS
from review_queue.dashboard import figures
from review_queue.db import jobs
from review_queue.db.models import Item
from review_queue.exports import records
from review_queue.intake.storing import store, store_lines
from review_queue.labels.importing import import_labels
from review_queue.review import adjudication, decisions, leases, tickets
from review_queue.review.decision_log import lock_item
from review_queue.tasks import settings
from review_queue.verdicts import feed

PASSWORD = "correct horse"


@cache
def cheap_hash():
    return generate_password_hash(PASSWORD, "pbkdf2:sha256:1")


def line(key="a", confidence=0.5, **fields):
    required = {"format": 1, "task": "tone", "id": key, "text": f"Text {key}"}
    answer = {"labels": ["calm", "rude", "spam"], "label": "calm", "confidence": confidence}
    return json.dumps(required | answer | fields)


def accepted(key="a", confidence=0.9, **fields):
    return line(key, confidence, **{"route": "accept", "review_probability": 0.02} | fields)


def audited(key="a", confidence=0.9, **fields):
    return accepted(key, confidence, route="review", audit=True, reason="audit", **fields)


def command(*arguments, stdin=None):
    name, *rest = map(str, arguments)
    found = next(each for each in COMMANDS if each.name == name)
    return CliRunner().invoke(found, rest, input=stdin, catch_exceptions=False)


class Queue:
    def __init__(self, database):
        self.database = database
        self.url = str(database)

    def add(self, *lines):
        return store(self.database, lines)

    def add_live(self, *lines):
        with self.database.write() as session:
            return store_lines(session, lines)

    def import_labels(self, *rows, task="tone", origin="labels.csv", **options):
        """Each row is an id, a text and one or more labels."""
        given = ((key, text, labels) for key, text, *labels in rows)
        return import_labels(self.database, task, given, origin=origin, **options)

    def run(self, *arguments, stdin=None):
        return command(*arguments, "--db", self.url, stdin=stdin)

    def user(self, name, role="moderator"):
        """The user's id. The account is made on first use."""
        with self.database.write() as session:
            found = users.find(session, name)
            return (found or users.add(session, name, role, cheap_hash())).id

    def token(self, name="lena"):
        """A new API token that can do everything, made by this lead."""
        self.user(name, "lead")
        with self.database.write() as session:
            maker = users.named(session, name)
            numbered = f"{name}-{len(api_tokens.live(session)) + 1}"
            return api_tokens.add(session, numbered, can=list(api_tokens.PURPOSES), maker=maker)

    def need(self, decisions, task="tone"):
        with self.database.write() as session:
            found = settings.task_named(session, task)
            settings.set_decisions_needed(found, decisions)
        settings.settle_ready(self.database, found.id)

    def all(self, statement):
        with self.database.read() as session:
            return session.scalars(statement).all()

    def count(self, table):
        return self.all(select(func.count()).select_from(table))[0]

    def item(self, key):
        return self.all(select(Item).where(Item.key == key))[0]

    def claim(self, name, **options):
        """The id of the item that this person is given."""
        user_id = self.user(name)
        with self.database.write() as session:
            item = leases.claim(session, user_id, **options)
            return item and item.key

    def ticket(self, name, key, role="moderator", seconds=0):
        ticket = tickets.issue(self.item(key), self.user(name, role), [])
        return replace(ticket, shown_at=ticket.shown_at - seconds)

    def send(self, ticket, *labels, action="label", note=""):
        with self.database.write() as session:
            item = lock_item(session, ticket.item_id)
            return decisions.decide(session, item, ticket, action, list(labels), note)[0]

    def decide(self, name, key, *labels, seconds=0, **options):
        return self.send(self.ticket(name, key, seconds=seconds), *labels, **options)

    def undo(self, name):
        user_id = self.user(name)
        with self.database.write() as session:
            return decisions.undo(session, user_id, decisions.next_to_undo(session, user_id).id)

    def rule(self, key, *labels, note=""):
        ticket = self.ticket("lena", key, "lead")
        with self.database.write() as session:
            item = lock_item(session, ticket.item_id)
            adjudication.rule(session, item, ticket, list(labels), note)

    def undo_ruling(self):
        lena = self.user("lena", "lead")
        with self.database.write() as session:
            adjudication.undo_ruling(session, lena, adjudication.ruling_to_undo(session, lena).id)

    def reopen(self, key):
        ticket = self.ticket("lena", key, "lead")
        with self.database.write() as session:
            adjudication.reopen(session, lock_item(session, ticket.item_id), ticket)

    def feed(self):
        with self.database.read() as session:
            return [(x["id"], x["final"], x["decided_by"]) for x in feed.since(session, 0, 999)]

    def stats(self):
        with self.database.read() as session:
            return figures.as_json(session)

    def export(self, **wanted):
        with jobs.read_between(self.database) as session:
            return {x["id"]: x for x in records.read(session, records.Selection(**wanted))}
