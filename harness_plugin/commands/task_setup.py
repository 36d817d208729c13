"""`secondlook setup`."""

from typing import TYPE_CHECKING, Any

import click

from harness_plugin.commands.label_options import chosen_labels, label_options
from harness_plugin.commands.limit_options import guarantee_option
from harness_plugin.core.errors import SecondlookError

if TYPE_CHECKING:
    from harness_plugin.core.label_set import LabelSet
    from harness_plugin.pipeline.setups import Setup


@click.command(short_help="Choose the labels and the model for texts that are posted.")
@label_options
@click.option("--task", metavar="NAME", help="The task's name; enough if it is set up or bundled.")
@click.option("--model", metavar="NAME", help="As in `secondlook score`.")
@click.option("--model-args", "--model_args", metavar="A=1,B=2", help="As in `secondlook score`.")
@click.option(
    "--apply-chat-template/--no-chat-template",
    "chat",
    default=None,
    help="Whether to ask in the model's chat template.",
)
@click.option("--calibrator", metavar="FILE", help="A file from `secondlook fit`; '' for none.")
@click.option(
    "--max-backlog",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help="Refuse new texts while this many are unscored.  [default: 50,000]",
)
@guarantee_option
@click.option("--db", metavar="URL", help="The queue's database, in place of SECONDLOOK_DB.")
def setup(db: str | None, **options: Any) -> None:
    """Say how `secondlook work` scores a task's texts. Without options, list the setups.

    What is left out stays as the task has it. No model is loaded, and no key is stored.
    """
    from harness_plugin.pipeline.queueing.arrivals import store_setup, stored_setups
    from harness_plugin.pipeline.queueing.calibrators import require_guarantee
    from harness_plugin.pipeline.setups import Setup

    stored = stored_setups(db)
    if all(value is None for value in options.values()):
        for content, backlog in stored.values():
            click.echo(f"{_described(Setup.read(content))} Its backlog may be {backlog:,} texts.")
        if not stored:
            click.echo("No task is set up. Name its labels with --labels, --label-set or --task.")
        return
    known = stored.get(options["task"])
    label_set = _label_set(options, Setup.read(known[0]).label_set if known else None)
    content = stored[label_set.name][0] if label_set.name in stored else {}
    chosen = Setup.read(content | {"label_set": label_set} | _changes(options))
    store_setup(db, label_set.name, chosen.content(), max_backlog=options["max_backlog"])
    held = require_guarantee(db, label_set.name, options["require_guarantee"])
    click.echo(f"{_described(chosen)} Run `secondlook work`, and post texts to /api/v1/texts.")
    if held:
        click.echo("Each is held with a provisional label until verdicts have proven the limits.")


def _label_set(options: dict[str, Any], known: "LabelSet | None") -> "LabelSet":
    from harness_plugin import tasks
    from harness_plugin.backends import LOCAL, own_labels
    from harness_plugin.pipeline import arguments

    model, name = options["model"] or LOCAL, options["task"]
    given = arguments.model_arguments(options["model_args"] or "")
    if options["labels"] is None and options["label_set"] is None:
        if known:
            label_set = arguments.instructed(known, options["instruction"])
            return arguments.with_harmless(label_set, options["harmless"])
        if name not in (None, *tasks.LABEL_SETS) and own_labels(model, given) is None:
            raise SecondlookError(
                f"The task {name!r} is not set up. Name its labels with --labels or --label-set."
            )
    return chosen_labels(options, model, given)


def _changes(options: dict[str, Any]) -> dict[str, Any]:
    """The fields of a setup that the options replace."""
    from harness_plugin.calibration.calibrator import Calibrator
    from harness_plugin.core.settings import Settings
    from harness_plugin.pipeline.arguments import model_arguments
    from harness_plugin.pipeline.setups import storable_arguments

    changes = {name: options[name] for name in ("model", "chat") if options[name] is not None}
    settings, arguments = Settings.take(model_arguments(options["model_args"] or ""))
    if settings.model_fields_set & {"queue", "predictions"}:
        raise SecondlookError("A setup has no queue= or predictions=. Name the queue with --db.")
    # One model's arguments are of no use to another.
    if options["model"] is not None or options["model_args"] is not None:
        changes["arguments"] = storable_arguments(settings, arguments)
        for name in arguments.keys() - changes["arguments"].keys():
            click.echo(
                f"{name} is not stored. Give workers the key in their environment.", err=True
            )
    path = settings.calibrator if options["calibrator"] is None else options["calibrator"]
    if path is not None:
        changes["calibrator"] = Calibrator.load(path) if path else None
    return changes


def _described(chosen: "Setup") -> str:
    label_set = chosen.label_set
    return (
        f"The task {label_set.name} has {len(label_set.labels)} labels, and is scored by "
        f"{chosen.model_name}."
    )
