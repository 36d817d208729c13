import codecs
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from review_queue import limits
from review_queue.contract.text import json_line, read_lines
from review_queue.errors import BadLine
from review_queue.intake.lines import parse
from tests.review_queue.samples import WHY
from tests.review_queue.support import line


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"format": 1,', "not JSON"),
        ("[1]", "not a JSON object"),
        (b"\xff\xfa", "not UTF-8"),
        ("[" * 100_000, "nested too deeply"),
        (line(more=json.loads("[" * 200 + "]" * 200)), "more than 100 levels deep"),
        ("{}", '"format" is missing'),
        ('{"format": 1}', '"task" is missing'),
        (line(format=2), "newer release"),
        (line(format="1"), "must be the number 1"),
        (line(id=7), '"id" is 7. It must be a string'),
        (line(id=" "), '"id" is empty'),
        (line(text=None), '"text" is null'),
        (line(confidence=1.5), "from 0 to 1"),
        (line(confidence=True), "from 0 to 1"),
        (line(confidence=float("nan")), "from 0 to 1"),
        (line(label="Calm"), "not among"),
        (line(labels=[]), "0 entries"),
        (line(labels="calm,rude"), "must be a list"),
        (line(labels=["calm", 1]), '"labels[1]" is 1'),
        (line(route="reject"), '"accept" or "review"'),
        (line(methods={"softmax": {"label": "calm"}}), "methods['softmax'].confidence"),
        (line(explanation={"trajectory": ["up"]}), "explanation.trajectory[0]"),
        (line(route="\ud83d"), '"accept" or "review"'),
        (line(audit=1), '"audit" is 1. It must be true or false'),
        (line(synonyms={"calm": [None]}), "synonyms['calm'][0]\" is null. It must be a string"),
        (line(explanation=[]), '"explanation" is []. It must be an object'),
        (line(explanation={"alarms": [{"layer": 1.0}]}), "must be a whole number"),
        (line(text="x" * (limits.TEXT_CHARACTERS + 1)), "the limit is 100,000"),
        (line(id="x" * (limits.ID_CHARACTERS + 1)), "the limit is 300"),
        (line(labels=["calm"] * (limits.LABELS + 1)), "1,001 entries"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_refused_with_its_number_and_cause(bad, cause):
    with pytest.raises(BadLine) as caught:
        parse(bad, 17)
    assert caught.value.message.startswith("Line 17: ")
    assert cause in caught.value.message


def test_unknown_fields_and_nulls_are_kept_as_they_came():
    text = line(route=None, evidence={"anything": [1]}, later="field", **WHY)
    assert parse(f"{text}\r\n", 1) == (json.loads(text), text.encode())


def test_what_is_written_is_json_for_any_reader():
    fields = {"a": [float("nan"), float("inf"), 1.5], "b": "\ud83d\u2028é"}
    assert json_line(fields) == '{"a":[null,null,1.5],"b":"\\ud83d\\u2028é"}'


class Unclosed(io.BytesIO):
    def close(self):
        """It can then tell how much was read."""


def test_an_endless_line_is_refused_without_being_read():
    file = Unclosed(b"x" * (3 * limits.LINE_BYTES))
    with pytest.raises(BadLine, match="longer than 8,388,608 characters"):
        next(read_lines(file))
    assert file.tell() < 1.1 * limits.LINE_BYTES
    with pytest.raises(BadLine, match="longer than 8 MB"):
        parse("é" * limits.LINE_BYTES, 1)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")],
)
def test_files_as_windows_saves_them(mark, encoding):
    text = line().replace("Text a", "café\u2028crème")
    file = io.BytesIO(mark + f"{text}\r\n\r\n{text}".encode(encoding))
    parsed = [parse(each, 1) for each in read_lines(file)]
    assert [each[0]["text"] for each in parsed if each] == ["café\u2028crème"] * 2


@pytest.mark.parametrize(
    ("encoding", "damage"), [("utf-8", b"caf\xe9\n"), ("utf-16", b"\0\xdc\0\xdc")]
)
def test_bytes_that_are_not_text_are_refused_with_their_own_line(encoding, damage):
    file = io.BytesIO((f"{line()}\n" * 300).encode(encoding) + damage)
    with pytest.raises(BadLine, match=f"Line 301: it is not {encoding.upper()}"):
        list(read_lines(file))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_lone_carriage_return_ends_a_line(encoding):
    assert len(list(read_lines(io.BytesIO(f"{line()}\r{line()}".encode(encoding))))) == 2


def test_endless_empty_lines_are_refused_without_being_read():
    file = Unclosed(b"\n" * limits.API_REQUEST_BYTES)
    with pytest.raises(BadLine, match="Line 1001: there may be 1,000 lines"):
        list(read_lines(file, most=1000))
    assert file.tell() < 100_000


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from([*json.loads(line(**WHY)), "route", "synonyms", "guidelines"]), values)
def test_any_value_in_any_field_is_either_taken_or_refused_clearly(name, value):
    text = json.dumps(json.loads(line()) | {name: value})
    try:
        assert parse(text, 1)[1] == text.encode()
    except BadLine as error:
        assert name in error.message
