"""From bytes to text, and from text to lines and JSON objects, for every file and request."""

import io
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any, NoReturn

from review_queue import limits
from review_queue.errors import BadLine

DEEPEST = 100
"""Levels of lists and objects. Far more than real records have, and less than the writers take."""

_UNDECODED = re.compile("[\udc80-\udcff]")
# UTF-8 cannot hold a lone surrogate, and some readers end a line at the other three.
_MUST_ESCAPE = re.compile("[\ud800-\udfff\x85\u2028\u2029]")
_SHAPE = "Write one JSON object on each line."

# It warns that it replaced characters, but only its choice of encoding is used here.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def decode(data: bytes, likely: Sequence[str] = ("utf-8",)) -> tuple[str, str]:
    """The text of a whole file that a person saved, and the name of its encoding."""
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=likely)
    return found.unicode_markup or "", found.original_encoding or "utf-8"


def read_lines(
    file: IO[bytes],
    encoding: str | None = None,
    *,
    longest: int = limits.LINE_BYTES,
    most: int | None = None,
) -> Iterator[str]:
    """Every line, blank or not, with the line end that it has. Without an `encoding` it is JSON,
    which is always Unicode. Little more is read than the `longest` line, or than `most` lines."""
    stream = io.BufferedReader(file)  # type: ignore[type-var]
    encoding = encoding or json.detect_encoding(stream.peek())
    damaged = f"it is not {encoding.upper().removesuffix('-SIG')} text. Save the file as UTF-8."
    number = 1
    # Bytes that cannot be decoded are kept where that is possible, to find their line.
    with io.TextIOWrapper(stream, encoding, "surrogateescape", newline="") as text:
        try:
            while line := text.readline(longest + 2):
                if len(line) > longest and len(line.rstrip("\r\n")) > longest:
                    raise BadLine(number, f"it is longer than {longest:,} characters.")
                if most is not None and number > most:
                    raise BadLine(number, f"there may be {most:,} lines, counting the empty ones.")
                if not line.isascii() and _UNDECODED.search(line):
                    raise BadLine(number, damaged)
                yield line.lstrip("\ufeff")  # files that were joined have a mark at each seam
                number += 1
        except UnicodeDecodeError as error:
            # Text is decoded a block at a time, so the fault may lie some lines further on.
            number += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            raise BadLine(number, damaged) from None


def json_object(line: str | bytes, number: int, *, allow_nan: bool = True) -> dict[str, Any]:
    """The object on the line with this number."""

    def refuse(word: str) -> NoReturn:
        raise BadLine(number, f"{word} is not a JSON number. Write null.")

    try:
        found = json.loads(line) if allow_nan else json.loads(line, parse_constant=refuse)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text. Save the file as UTF-8."
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        cause = f"it is not JSON, or was cut short ({fault}). {_SHAPE}"
    except (RecursionError, ValueError):
        cause = "it is nested too deeply, or holds a number that is too long."
    else:
        if not isinstance(found, dict):
            cause = "it is not a JSON object. Write each object on a line, and not in a list."
        elif is_nested_beyond(DEEPEST, found):
            cause = f"it is nested more than {DEEPEST} levels deep."
        else:
            return found
    raise BadLine(number, cause)


def is_nested_beyond(levels: int, value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    while level and (levels := levels - 1) >= 0:
        insides = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        level = [x for inside in insides for x in inside if x and type(x) in (dict, list)]
    return bool(level)


def json_line(fields: dict[str, Any]) -> str:
    """The object on one line, without the line break."""
    try:
        line = json.dumps(fields, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except ValueError:  # Python writes NaN and Infinity, and no other reader of JSON takes them.
        return json_line(json.loads(json.dumps(fields), parse_constant=lambda _: None))
    return line if line.isascii() else _MUST_ESCAPE.sub(lambda x: f"\\u{ord(x[0]):04x}", line)
