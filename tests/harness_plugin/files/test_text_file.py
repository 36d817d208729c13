import gzip
import os
import random

import pytest

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.text_file import MAX_LINE


def test_an_accent_on_the_last_line_decides_the_encoding(read):
    found = read(("x" * 1000 + "\n").encode() * 600 + "café".encode("cp1252"), "in.txt")
    assert found[-1].text == "café"
    assert "Windows-1252" in found.notes


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Привет всем", "cp1251"), ("こんにちは世界", "shift_jis"), ("it’s a café", "mac_roman")],
)
def test_another_encoding_must_be_named(read, text, encoding):
    with pytest.raises(SecondlookError, match="--encoding"):
        read(text.encode(encoding), "in.txt")
    assert read(None, "in.txt", encoding=encoding)[0].text == text


def test_damage_in_utf8_is_located_not_read_as_windows_1252(read):
    with pytest.raises(SecondlookError, match="line 2: not valid utf-8"):
        read("café déjà\n".encode() + b"caf\xe9\n", "in.txt")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (random.Random(0).randbytes(5000), "binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde", "binary"),
        (bytes(4096), "binary"),
        (gzip.compress(b"text\nhello\n", mtime=0), "Unpack it"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as a plain .xlsx"),
        ("text\nhello".encode("utf-16")[:-1], "not valid utf-16"),
        (b"", "is empty"),
        (b"text\n" + b"x" * (MAX_LINE + 1), "line 2: longer than 4,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_refused(read, content, message):
    with pytest.raises(SecondlookError, match=message):
        read(content)


def test_what_is_not_a_file_is_refused(read, tmp_path):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for name, message in {"folder": "a folder", "pipe": "a pipe", "none": "No such file"}.items():
        with pytest.raises(SecondlookError, match=message):
            read(None, name)


@pytest.mark.parametrize("encoding", ["klingon", "hex", "idna"])
def test_an_unknown_encoding_is_refused(read, encoding):
    with pytest.raises(SecondlookError, match="Unknown encoding"):
        read("text\na\n", encoding=encoding)


def test_a_stray_control_character_is_part_of_the_text(read):
    assert read("text\n\x1b[1mloud\x1b[0m\0\n")[0].text == "\x1b[1mloud\x1b[0m\0"
