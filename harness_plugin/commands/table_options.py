"""The options that say how to read a table, for every command that reads one."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from harness_plugin.core.errors import SecondlookError

if TYPE_CHECKING:
    from harness_plugin.files.rows import Layout

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--text-column", metavar="NAME", help="The column of texts."),
    click.option("--id-column", metavar="NAME", help="The column of ids; '' for none."),
    click.option(
        "--gold-column",
        metavar="NAME",
        help="The column of right labels; '' for none; A,B for a 0/1 column for each label.",
    ),
    click.option("--gold-map", default="", metavar="0=A,1=B", help="What its values stand for."),
    click.option(
        "--rater-column", metavar="NAME", help="Who gave each row's label; rows are then votes."
    ),
    click.option("--no-header", is_flag=True, help="The first row is data; columns are 1, 2, ..."),
    click.option(
        "--header-row", type=click.IntRange(min=1), metavar="N", help="The row of column names."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--records", metavar="PATH", help="The list of records in a JSON object."),
    click.option("--encoding", metavar="NAME", help="The encoding, where the one found is wrong."),
    click.option("--separator", metavar="SIGN", help="What separates cells, such as ';' or tab."),
    click.option("--quoting/--no-quoting", default=None, help="Whether quotes enclose cells."),
    click.option("--unescape-html", is_flag=True, help="Turn HTML in the texts into plain text."),
)
_SAME_IN_LAYOUT = (
    *("text_column", "id_column", "gold_column", "header_row", "sheet", "records"),
    *("rater_column", "encoding", "quoting", "unescape_html"),
)


def table_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def layout_from(options: Mapping[str, Any], **more: Any) -> "Layout":
    """The layout that `table_options` describe. `more` are the command's own parts of it."""
    from harness_plugin.files.rows import Layout
    from harness_plugin.pipeline.arguments import gold_map

    if options["no_header"] and options["header_row"]:
        raise SecondlookError("--no-header and --header-row contradict each other. Keep one.")
    separator = "\t" if options["separator"] in ("tab", "\\t") else options["separator"]
    if separator and (len(separator) > 1 or separator in '"\r\n '):
        raise SecondlookError("--separator takes one sign, such as ';', or the word tab.")
    return Layout(
        **{name: options[name] for name in _SAME_IN_LAYOUT},
        gold_map=gold_map(options["gold_map"]),
        header=not options["no_header"],
        separator=separator,
        **more,
    )
