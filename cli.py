"""The `secondlook` command: the two packages' commands under one name."""

import click

from harness_plugin.commands import COMMANDS as MODEL_COMMANDS
from review_queue.commands import COMMANDS as QUEUE_COMMANDS


@click.group(commands=[*MODEL_COMMANDS, *QUEUE_COMMANDS])
@click.version_option(package_name="lm-eval-secondlook")
def main() -> None:
    """Confidence that can be trusted for LLM classifiers, and review of the doubtful answers."""
