"""Bytes to lines: which encoding a file has, and whether it is text at all."""

import codecs
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness_plugin.core.errors import SecondlookError

MAX_LINE = 4_000_000
"""Characters. A line holds a whole row, so this is far above the limit for one text."""
GUESSED_ENCODING = "windows-1252"

_BLOCK = 1 << 18
_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it comes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as a plain .xlsx",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"%PDF-": "a PDF. Copy its texts into a spreadsheet",
    b"{\\rtf": "rich text. Save it as plain text",
}
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
_NOT_WESTERN = re.compile(
    # Bytes that Windows-1252 lacks; a run of accented letters and signs, which is how another
    # script looks in it; or, inside a word, a sign that is a letter in Mac or Polish text.
    rb"[\x81\x8d\x8f\x90\x9d]|[\x82-\x84\x86-\x8e\x98-\x9f\xa1-\xff]{4}"
    rb"|[a-z][\x82\x83\x86-\x8a\x8c\x8e\x9f\xb3\xb9\xd2-\xd5][a-z]"
)


def first_bytes(path: Path) -> bytes:
    """The start of a file that exists, can be read and is not empty."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            kind = "a folder" if path.is_dir() else "a pipe or a device"
            raise SecondlookError(f"{path} is {kind}. Name a file.")
        with path.open("rb") as file:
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

    @classmethod
    def open(cls, path: Path, encoding: str | None = None) -> "TextFile":
        start = first_bytes(path)
        for signature, what in _NOT_TEXT.items():
            if start.startswith(signature):
                raise SecondlookError(f"{path} is {what}.")
        declared = encoding or _declared_encoding(start)
        try:
            sample = start.decode(declared or "utf-8", errors="replace")
        except (LookupError, ValueError):
            raise SecondlookError(
                f"Unknown encoding {encoding!r}. Use a name such as utf-8 or windows-1251."
            ) from None
        if _is_binary(sample):
            raise SecondlookError(f"{path} is a binary file, not text. Save it as UTF-8 text.")
        return cls(path, declared or _utf8_or_western(path))

    def lines(self, longest: int = MAX_LINE) -> Iterator[str]:
        """Each line, ending in "\\n" whichever line ends the file has."""
        number = 0
        try:
            with self.path.open(encoding=self.encoding, errors="surrogateescape") as file:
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


def _declared_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in its spaces and line ends: every NUL is on one side.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) / 8, 10 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _is_binary(sample: str) -> bool:
    # A few control characters do turn up in comments, and fixed-width exports pad with NULs.
    controls = len(_CONTROLS.findall(re.sub("\0+", "\0", sample)))
    return controls > 2 + len(sample) / 50 or sample.count("\0") > 0.9 * len(sample)


def _utf8_or_western(path: Path) -> str:
    """Look at the whole file, since its first accent may be on its last line."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    good = bad = 0
    foreign = False
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            if block.isascii() and not decoder.getstate()[0]:
                continue
            text = decoder.decode(block, final=not file.peek(1))
            good += len(_DECODED.findall(text))
            if undecoded := len(_UNDECODED.findall(text)):
                bad += undecoded
                foreign = foreign or bool(_NOT_WESTERN.search(block))
    if not bad or (good and good >= bad):
        return "utf-8"  # `lines` names the line of any damage
    if foreign or good > bad / 100:
        raise SecondlookError(
            f"{path} is not UTF-8, and its encoding cannot be told. Save it as UTF-8, or give "
            "`secondlook score` its --encoding, such as windows-1252, windows-1251 or mac_roman."
        )
    return GUESSED_ENCODING
