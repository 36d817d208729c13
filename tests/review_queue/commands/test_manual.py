from pathlib import Path

import click

from review_queue import limits
from review_queue.commands import COMMANDS

MANUAL = Path(__file__).parents[3] / "docs" / "queue.md"


def test_the_manual_has_every_command_option_and_limit():
    def words(group):
        for each in group:
            yield each.name
            yield from (x for p in each.params if isinstance(p, click.Option) for x in p.opts)
            yield from words(getattr(each, "commands", {}).values())

    manual = MANUAL.read_text()
    assert [word for word in words(COMMANDS) if word not in manual] == []
    for name, value in vars(limits).items():
        if name.endswith("_BYTES"):
            assert f"{value // limits.MEGABYTE} MB" in manual
        elif name.endswith("_CHARACTERS") and isinstance(value, int):
            assert f"{value:,} characters" in manual
