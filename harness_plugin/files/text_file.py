"""The lines of a text file, and the refusal of a file that is not text."""

import gzip
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.spelling import quoted
from review_queue.contract.text import decode, read_lines
from review_queue.errors import BadLine

MAX_LINE = 4_000_000
"""In characters. A line holds a whole row, so this is far above the limit for one text."""

MAX_UNNAMED = 250_000_000
"""In bytes. To find its encoding, a file is held in memory, at up to five times its size."""

_START = 1 << 15
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as a plain .xlsx",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"%PDF-": "a PDF. Copy its texts into a spreadsheet",
    b"{\\rtf": "rich text. Save it as plain text",
}
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def first_bytes(path: Path) -> bytes:
    """The start of a file that exists, can be read and is not empty, unpacked if it is gzip."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            kind = "a folder" if path.is_dir() else "a pipe or a device"
            raise SecondlookError(f"{path} is {kind}. Name a file.")
        with _unpacked(path) as file:
            start = file.read(_START)
    except OSError as error:
        raise SecondlookError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if not start:
        raise SecondlookError(f"{path} is empty. Export or save it again.")
    return start


@dataclass(frozen=True, slots=True)
class TextFile:
    path: Path
    encoding: str
    note: str | None = None
    """Which encoding was taken, where that is not UTF-8 and the user named none."""

    @classmethod
    def open(
        cls, path: Path, encoding: str | None = None, *, likely: tuple[str, ...] = ("utf-8",)
    ) -> "TextFile":
        """Open a file in the user's `encoding`, or else find one, trying `likely` first."""
        start, note = first_bytes(path), None
        for signature, what in _NOT_TEXT.items():
            if start.startswith(signature):
                raise SecondlookError(f"{path} is {what}.")
        if not encoding:
            with _unpacked(path) as file:
                data = file.read(MAX_UNNAMED + 1)
            if len(data) > MAX_UNNAMED:
                raise SecondlookError(
                    f"{path} has over {MAX_UNNAMED:,} bytes, too many to find its encoding. Name "
                    "it, as in --encoding utf-8."
                )
            text, encoding = decode(data, likely)
            if encoding != "utf-8":
                word = _first_foreign_word(text)
                example = f", which gives {quoted(word)}" if word else ""
                note = f"It is not UTF-8, so it was read as {encoding}{example}."
        try:
            text = start.decode(encoding, errors="replace")
        except (LookupError, ValueError):
            raise SecondlookError(
                f"Unknown encoding {encoding!r}. Use a name such as utf-8 or windows-1251."
            ) from None
        if _is_binary(text):
            raise SecondlookError(f"{path} is binary, or is damaged. Save it as UTF-8 text.")
        return cls(path, encoding, note)

    def lines(self, longest: int = MAX_LINE) -> Iterator[str]:
        """Each line, with the line end that the file has."""
        try:
            with _unpacked(self.path) as file:
                yield from read_lines(file, self.encoding, longest=longest)
        except BadLine as error:
            raise SecondlookError(f"{self.path}, line {error.number}: {error.fault}") from None

    def unfenced_lines(self, longest: int = MAX_LINE) -> Iterator[str]:
        """`lines`, with blanks for the code fence around a file that was copied from a chat."""
        lines = self.lines(longest)
        first = next(lines, "")
        fenced = re.fullmatch(r"```\w*\s*", first)
        yield "\n" if fenced else first
        for line in lines:
            yield "\n" if fenced and line.strip() == "```" else line


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise SecondlookError(f"{path} is not a whole gzip file. Fetch it again.") from None


def _first_foreign_word(text: str) -> str:
    """The first word that is not plain ASCII, by which a person can tell a wrong encoding."""
    at = letter.start() if (letter := re.search(r"[^\0-\x7f]", text)) else len(text)
    word = re.search(r"\w*[^\0-\x7f]\w*", text[max(at - 20, 0) : at + 50])
    return word[0] if word else ""


def _is_binary(sample: str) -> bool:
    # A few control characters do turn up in comments, and fixed-width exports pad with NULs.
    controls = len(_CONTROLS.findall(re.sub("\0+", "\0", sample)))
    return controls > 2 + len(sample) / 50 or sample.count("\0") > 0.9 * len(sample)
