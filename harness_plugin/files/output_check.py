"""Whether a command may write where it was told to, asked before it starts its work."""

from collections.abc import Iterable
from pathlib import Path

from harness_plugin.core.errors import SecondlookError


def check_output(out: Path, inputs: Iterable[Path | str | None]) -> None:
    """Refuse a folder, a device, or one of the command's own inputs."""
    check_not_an_input(out, inputs)
    if out.exists() and not out.is_file():
        raise SecondlookError(f"{out} is not a file. Give --out a file's name.")


def check_not_an_input(out: Path, inputs: Iterable[Path | str | None]) -> None:
    try:
        if out.exists() and any(x and Path(x).exists() and out.samefile(x) for x in inputs):
            raise SecondlookError(f"{out} is an input, and would be lost. Choose another --out.")
    except OSError as error:
        raise SecondlookError(f"Cannot use {error.filename}: {error.strerror}.") from None
