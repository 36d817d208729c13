"""The options with which `score` and `setup` name the labels."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from harness_plugin.core.label_set import LabelSet

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--labels", metavar="A,B,C", help="The labels to choose from."),
    click.option(
        "--label-set",
        type=click.Path(path_type=Path, readable=False),
        metavar="YAML",
        help="Or a label-set file.",
    ),
    click.option("--instruction", help="One multiple-choice question to ask about each text."),
    click.option("--harmless", metavar="LABEL", help="The label that needs no action."),
)


def label_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def chosen_labels(
    options: Mapping[str, Any], model: str, model_args: Mapping[str, Any]
) -> "LabelSet":
    """Those that the options name, or else a classifier's own."""
    from harness_plugin import tasks
    from harness_plugin.backends import answers_prompts
    from harness_plugin.pipeline import arguments
    from harness_plugin.tasks.known_labels import notes_on

    labels, task, path = options["labels"], options["task"], options["label_set"]
    instruction, harmless = options["instruction"], options["harmless"]
    unnamed = labels is None and path is None and task not in tasks.LABEL_SETS
    if unnamed and (own := arguments.classifiers_own(model, model_args, task, harmless)):
        return own
    label_set = arguments.choose_label_set(labels, task, path, instruction, harmless)
    if labels is not None and instruction is None and answers_prompts(model, model_args):
        for note in notes_on(label_set):
            click.echo(note, err=True)
    return label_set
