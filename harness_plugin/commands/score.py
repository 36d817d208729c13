"""`secondlook score`."""

from pathlib import Path
from typing import Any

import click

from harness_plugin.commands.label_options import chosen_labels, label_options
from harness_plugin.commands.limit_options import guarantee_option
from harness_plugin.commands.table_options import layout_from, table_options
from harness_plugin.core.errors import SecondlookError

_PATH = click.Path(path_type=Path, readable=False)


@click.command(short_help="Classify your own texts, and queue the doubtful ones.")
@click.argument("file", type=_PATH)
@label_options
@click.option(
    "--task",
    metavar="NAME",
    help="A bundled task. Beside --labels or --label-set, the task to continue.",
)
@click.option("--out", type=_PATH, required=True, metavar="JSONL", help="The predictions file.")
@table_options
@click.option("--keep-columns", metavar="A,B", help="Keep only these other columns; '' for none.")
@click.option("--show-columns", metavar="A,B", help="The columns that moderators see.")
@click.option("--priority-column", metavar="NAME", help="Numbers; the highest is reviewed first.")
@click.option("--import-gold", is_flag=True, help="Make the gold labels verdicts in the queue.")
@click.option("--uniform", is_flag=True, help="Those labels are a uniform random sample.")
@click.option(
    "--model",
    default="calibrated_hf",
    metavar="NAME",
    help="A model's name on huggingface.co, its folder, or calibrated_api for a server.",
)
@click.option(
    "--model-args", "--model_args", default="", metavar="A=1,B=2", help="As lm-eval's --model_args."
)
@click.option("--apply-chat-template", is_flag=True, help="Ask in the model's chat template.")
@click.option("--calibrator", metavar="FILE", help="A file from `secondlook fit`.")
@guarantee_option
@click.option("--db", metavar="URL", help="The queue's database, in place of SECONDLOOK_DB.")
@click.option("--no-queue", is_flag=True, help="Only write the predictions file.")
def score(file: Path, out: Path, **options: Any) -> None:
    """Classify the texts in FILE, and queue the doubtful ones for review.

    FILE is CSV, TSV, xlsx, JSON, Parquet or one text a line. Columns with usual names are
    found without options. After an interruption, run the same command again to go on.
    """
    from harness_plugin.backends.protocol import Task
    from harness_plugin.core.settings import Settings
    from harness_plugin.pipeline import arguments
    from harness_plugin.pipeline.batch_job import Job, score_file

    settings, rest = Settings.take(
        _with_options(arguments.model_arguments(options["model_args"]), options)
    )
    label_set = chosen_labels(options, options["model"], rest)
    if options["uniform"] and not options["import_gold"]:
        raise SecondlookError("--uniform is about imported labels. Add --import-gold.")
    if options["import_gold"] and settings.queue == "off":
        raise SecondlookError("--import-gold needs the queue. Leave out one or the other.")
    _check_out(out, [file, options["label_set"], settings.calibrator])
    layout = layout_from(
        options,
        keep_columns=arguments.column_names(options["keep_columns"]),
        show_columns=arguments.column_names(options["show_columns"]),
        priority_column=options["priority_column"],
    )
    score_file(
        Job(
            path=file,
            layout=layout,
            task=Task(label_set, chat=options["apply_chat_template"]),
            out=out,
            settings=settings,
            model=options["model"],
            arguments=rest,
            import_gold=options["import_gold"],
            uniform=options["uniform"],
            require_guarantee=options["require_guarantee"],
        )
    )


def _with_options(model_args: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Add the options that are other names for model arguments."""
    if "predictions" in model_args:
        raise SecondlookError("Name the predictions file with --out, not in --model-args.")
    for option, name, value in (
        ("--calibrator", "calibrator", options["calibrator"]),
        ("--db", "queue", options["db"]),
        ("--no-queue", "queue", "off" if options["no_queue"] else None),
    ):
        if value == "":
            raise SecondlookError(f"{option} is empty. Fill it in, or leave it out.")
        if value is not None and model_args.setdefault(name, value) != value:
            raise SecondlookError(f"{option} names the {name} a second time. Name it once.")
    return model_args


def _check_out(out: Path, inputs: list[Path | str | None]) -> None:
    from harness_plugin.files.formats import TABLE_SUFFIXES
    from harness_plugin.files.output_check import check_output

    check_output(out, inputs)
    if out.suffix.lower() in TABLE_SUFFIXES:
        raise SecondlookError(
            f"Predictions are JSON Lines, so name the output {out.with_suffix('.jsonl')}. "
            "`secondlook export` writes a spreadsheet."
        )
