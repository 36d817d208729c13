"""The `secondlook` command: the two packages' commands under one name."""

from typing import Any

import click

from harness_plugin.commands import COMMANDS as MODEL_COMMANDS
from review_queue.commands import COMMANDS as QUEUE_COMMANDS


@click.group(commands=[*MODEL_COMMANDS, *QUEUE_COMMANDS])
@click.version_option(package_name="lm-eval-secondlook")
def main() -> None:
    """Confidence that can be trusted for LLM classifiers, and review of the doubtful answers."""
    click.get_current_context().meta["forget"] = _forget


def _forget(*items: Any) -> None:
    """A purge reaches the models' caches through this, as the queue imports none of the plugin."""
    from harness_plugin.pipeline.queueing.cached_replies import forget_replies

    forget_replies(*items)
