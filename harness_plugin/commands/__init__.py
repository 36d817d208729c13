"""The commands that work on predictions. Each imports what it needs only when it runs."""

import click

COMMANDS: list[click.Command] = []
