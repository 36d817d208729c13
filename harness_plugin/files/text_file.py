"""The lines of a text file, and the refusal of a file that is not text."""

import gzip
import io
import logging
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.spelling import quoted

MAX_LINE = 4_000_000
"""In characters. A line holds a whole row, so this is far above the limit for one text."""

_BLOCK = 1 << 15
"""In bytes. Two blocks are enough to tell an encoding by, and take a tenth of a second."""
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as a plain .xlsx",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"%PDF-": "a PDF. Copy its texts into a spreadsheet",
    b"{\\rtf": "rich text. Save it as plain text",
}
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UNDECODED = re.compile("[\udc80-\udcff]")

# It warns that it replaced characters, but only its choice of encoding is used here.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def first_bytes(path: Path) -> bytes:
    """The start of a file that exists, can be read and is not empty, unpacked if it is gzip."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            kind = "a folder" if path.is_dir() else "a pipe or a device"
            raise SecondlookError(f"{path} is {kind}. Name a file.")
        with _unpacked(path) as file:
            start = file.read(_BLOCK)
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
        cls, path: Path, encoding: str | None = None, *, expected: tuple[str, ...] = ("utf-8",)
    ) -> "TextFile":
        """Open a file in the user's `encoding`, or else find one, trying `expected` first."""
        start, note = first_bytes(path), None
        for signature, what in _NOT_TEXT.items():
            if start.startswith(signature):
                raise SecondlookError(f"{path} is {what}.")
        if not encoding:
            found = UnicodeDammit(_sample(path), user_encodings=expected)
            encoding = str(found.original_encoding)
            if encoding != "utf-8":
                word = re.search(r"\w{0,20}[^\0-\x7f]\w*", str(found.unicode_markup))
                example = f", which gives {quoted(word[0])}" if word else ""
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
        number = 0
        try:
            with (
                _unpacked(self.path) as raw,
                io.TextIOWrapper(raw, self.encoding, "surrogateescape", newline="") as file,
            ):
                while line := file.readline(longest + 1):
                    number += 1
                    if len(line) > longest:
                        raise SecondlookError(
                            f"{self.path}, line {number}: longer than {longest:,} characters. "
                            "Shorten or remove it."
                        )
                    if not line.isascii() and _UNDECODED.search(line):
                        raise self._undecodable(f"line {number}")
                    # Files that were joined end to end have a byte-order mark at each seam.
                    yield line.lstrip("\ufeff")
        except UnicodeError:
            raise self._undecodable(f"line {number + 1} or later") from None

    def unfenced_lines(self, longest: int = MAX_LINE) -> Iterator[str]:
        """`lines`, with blanks for the code fence around a file that was copied from a chat."""
        lines = self.lines(longest)
        first = next(lines, "")
        fenced = re.fullmatch(r"```\w*\s*", first)
        yield "\n" if fenced else first
        for line in lines:
            yield "\n" if fenced and line.strip() == "```" else line

    def _undecodable(self, place: str) -> SecondlookError:
        return SecondlookError(
            f"{self.path}, {place}: not valid {self.encoding}. The file is damaged, or mixes "
            "encodings. Save it again as UTF-8."
        )


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise SecondlookError(f"{path} is not a whole gzip file. Fetch it again.") from None


def _sample(path: Path) -> bytes:
    """The first part of a file that is not plain ASCII, which may be its last line."""
    with _unpacked(path) as file:
        while (sample := file.read(_BLOCK)).isascii() and file.peek(1):
            pass
        sample += file.read(_BLOCK)
        # A sample must not end inside a character. None does at a space on a four-byte boundary.
        whole = re.match(rb"(?s)(?:....)*...[\0- ]", sample)
        return whole[0] if whole and file.peek(1) else sample


def _is_binary(sample: str) -> bool:
    # A few control characters do turn up in comments, and fixed-width exports pad with NULs.
    controls = len(_CONTROLS.findall(re.sub("\0+", "\0", sample)))
    return controls > 2 + len(sample) / 50 or sample.count("\0") > 0.9 * len(sample)
