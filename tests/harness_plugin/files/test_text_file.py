import gzip
import lzma
import os
import random

import pytest

from harness_plugin.core.errors import SecondlookError
from harness_plugin.files import text_file
from harness_plugin.files.text_file import MAX_LINE


def test_an_accent_on_the_last_line_decides_the_encoding(read):
    found = read(("x" * 1000 + "\n").encode() * 600 + "café".encode("cp1252"), "in.txt")
    assert found[-1].text == "café"
    assert "read as windows-1252, which gives" in found.notes


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Привет всем", "windows-1251"), ("こんにちは世界", "shift_jis"), ("Příliš 😀", "utf-16le")],
)
def test_another_encoding_is_found_and_named(read, text, encoding):
    content = ("\ufeff" if "16" in encoding else "") + text
    found = read(content.encode(encoding), "in.txt")
    assert found[0].text == text
    assert f"read as {encoding}, which gives {text.split()[0]!r}" in found.notes
    assert read(None, "in.txt", encoding=encoding)[0].text == text


def test_a_wrong_choice_of_encoding_is_shown_and_can_be_overridden(read):
    found = read("it’s a café".encode("mac_roman"), "in.txt")
    assert repr(found[0].text.split()[0]) in found.notes and "--encoding" in found.notes
    assert read(None, "in.txt", encoding="mac_roman")[0].text == "it’s a café"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_a_long_file_of_wide_characters_is_read_whole(read, encoding):
    texts = ["xé", *["😀界" * 500] * 30]
    assert [x.text for x in read("\n".join(texts).encode(encoding), "in.txt")] == texts


def test_damage_in_utf8_is_located_or_shown(read):
    assert "which gives 'cafÃ©'" in read("café déjà\n".encode() + b"caf\xe9\n", "in.txt").notes
    with pytest.raises(SecondlookError, match="line 2: it is not UTF-8"):
        read(None, "in.txt", encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (random.Random(0).randbytes(5000), "binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde", "binary"),
        (bytes(4096), "binary"),
        (gzip.compress(b"text\nhello\n", mtime=0)[:-9], "not a whole gzip file"),
        (lzma.compress(b"text\nhello\n"), "Unpack it"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as a plain .xlsx"),
        ("text\nhello".encode("utf-16")[:-1], "is damaged"),
        (("text\n" + "hello\n" * 9000).encode("utf-16")[:-1], "is damaged"),
        (b"", "is empty"),
        (b"text\n" + b"x" * (MAX_LINE + 1), "line 2: it is longer than 4,000,000"),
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


def test_a_huge_file_is_streamed_in_the_encoding_that_it_is_said_to_have(read, monkeypatch):
    monkeypatch.setattr(text_file, "MAX_UNNAMED", 100)
    with pytest.raises(SecondlookError, match="--encoding utf-8"):
        read(gzip.compress(b"hello\n" * 50), "in.txt.gz")
    assert len(read(None, "in.txt.gz", encoding="utf-8")) == 50
