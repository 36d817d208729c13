"""The queue's commands. Each imports what it needs only when it runs."""

import click

from review_queue.commands.calibrator_history import calibrators
from review_queue.commands.database import database
from review_queue.commands.enqueue import enqueue
from review_queue.commands.export import export
from review_queue.commands.labels import labels
from review_queue.commands.purge import purge
from review_queue.commands.serve import serve
from review_queue.commands.stats import stats
from review_queue.commands.task import task
from review_queue.commands.token import token
from review_queue.commands.user import user
from review_queue.commands.webhook import webhook

COMMANDS: list[click.Command] = [
    enqueue,
    serve,
    stats,
    export,
    purge,
    labels,
    calibrators,
    user,
    token,
    task,
    webhook,
    database,
]
