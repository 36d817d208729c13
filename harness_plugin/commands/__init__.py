"""The commands that work on predictions. Each imports what it needs only when it runs."""

import click

from harness_plugin.commands.apply import apply
from harness_plugin.commands.fit import fit
from harness_plugin.commands.import_labels import import_labels
from harness_plugin.commands.learn import learn
from harness_plugin.commands.report import report
from harness_plugin.commands.score import score
from harness_plugin.commands.task_setup import setup
from harness_plugin.commands.work import work

COMMANDS: list[click.Command] = [score, learn, setup, work, import_labels, fit, apply, report]
