"""`secondlook score`."""

from pathlib import Path
from typing import Any

import click

from harness_plugin.core.errors import SecondlookError

_PATH = click.Path(path_type=Path, readable=False)
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet")


@click.command(short_help="Classify your own texts, and queue the doubtful ones.")
@click.argument("file", type=_PATH)
@click.option("--labels", metavar="A,B,C", help="The labels to choose from.")
@click.option("--label-set", type=_PATH, metavar="YAML", help="Or a label-set file.")
@click.option("--task", metavar="NAME", help="Or a bundled task, such as goemotions.")
@click.option("--instruction", help="The question to ask about each text.")
@click.option("--out", type=_PATH, required=True, metavar="JSONL", help="The predictions file.")
@click.option("--text-column", metavar="NAME", help="The column of texts.")
@click.option("--id-column", metavar="NAME", help="The column of ids; '' for none.")
@click.option("--gold-column", metavar="NAME", help="The column of right labels; '' for none.")
@click.option("--gold-map", default="", metavar="0=A,1=B", help="What its values stand for.")
@click.option("--no-header", is_flag=True, help="The first row is data; columns are 1, 2, ...")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option(
    "--encoding", metavar="NAME", help="The file's encoding, where the one found is wrong."
)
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
@click.option("--db", metavar="URL", help="The queue's database, in place of SECONDLOOK_DB.")
@click.option("--no-queue", is_flag=True, help="Only write the predictions file.")
def score(file: Path, out: Path, **options: Any) -> None:
    """Classify the texts in FILE, and queue the doubtful ones for review.

    FILE is CSV, TSV, xlsx, JSON Lines, Parquet or one text a line. Columns with usual names are
    found without options. After an interruption, run the same command again to go on.
    """
    from harness_plugin.backends.protocol import Task
    from harness_plugin.core.settings import Settings
    from harness_plugin.files.columns import Layout
    from harness_plugin.pipeline import arguments
    from harness_plugin.pipeline.batch_job import Job, score_file

    label_set = arguments.choose_label_set(
        options["labels"], options["task"], options["label_set"], options["instruction"]
    )
    settings, rest = Settings.take(
        _with_options(arguments.model_arguments(options["model_args"]), options)
    )
    _check_out(out, [file, options["label_set"], settings.calibrator])
    layout = Layout(
        text_column=options["text_column"],
        id_column=options["id_column"],
        gold_column=options["gold_column"],
        header=not options["no_header"],
        sheet=options["sheet"],
        encoding=options["encoding"],
    )
    score_file(
        Job(
            path=file,
            layout=layout,
            gold_map=arguments.gold_map(options["gold_map"]),
            task=Task(label_set, chat=options["apply_chat_template"]),
            out=out,
            settings=settings,
            model=options["model"],
            arguments=rest,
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
    from harness_plugin.files.output_check import check_output

    check_output(out, inputs)
    if out.suffix.lower() in _TABLE_SUFFIXES:
        raise SecondlookError(
            f"Predictions are JSON Lines, so name the output {out.with_suffix('.jsonl')}. "
            "`secondlook export` writes a spreadsheet."
        )
