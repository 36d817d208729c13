import csv
import io
import random

import pytest

from harness_plugin.core.errors import SecondlookError

HEADER = ["id", "text", "label"]
ROWS = [
    ["007", 'Café, "déjà vu"; €5 – it’s fine', "fine"],
    ["8", "first line\nsecond line", "spam"],
    ["1e5", "NA", ""],
    ["10", "null", "hate speech"],
]
EXPECTED = [(id_, text, [gold] if gold else None) for id_, text, gold in ROWS]


def saved(rows=(HEADER, *ROWS), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


FORMS = {
    "clean": saved(),
    "byte-order mark": saved().encode("utf-8-sig"),
    "utf-16": saved().encode("utf-16"),
    "utf-16 without a mark": saved().encode("utf-16-be"),
    "utf-32": saved().encode("utf-32"),
    "windows-1252": saved().encode("cp1252"),
    "separate accents": saved().replace("é", "e\u0301"),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "bars": saved(delimiter="|"),
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "crlf": saved().replace("\n", "\r\n"),
    "cr": saved().replace("\n", "\r"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces": saved(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "title": saved([["Comments", "", ""], [], HEADER, *ROWS]),
    "title with a comma": "Comments, March\n" + saved(delimiter=";"),
    "export details": "# Exported: today\nSource,forum,\n" + saved(),
    "group names": saved([["Details", "", "Verdict"], HEADER, *ROWS]),
    "empty rows": saved([HEADER, [], ROWS[0], ["", "", ""], ["  "], *ROWS[1:], [], []]),
    "other spelling": saved([[" ID", "Comment Text ", "GOLD_LABEL"], *ROWS]),
    "gold spelling": saved().replace(",spam", ", Spam. ").replace("hate speech", "Hate_Speech"),
    "other order": saved([row[::-1] for row in (HEADER, *ROWS)]),
    "trailing separator": saved([[*row, ""] for row in (HEADER, *ROWS)]),
    "pandas index": saved([["", *HEADER], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "two files joined": saved([HEADER, *ROWS[:2]]) + "\ufeff" + saved([HEADER, *ROWS[2:]]),
    "code fence": f"```csv\n{saved()}```\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_reads_the_same(read, form):
    assert read(FORMS[form]) == EXPECTED


def test_excels_unicode_text_is_a_table(read):
    assert read(saved(delimiter="\t").encode("utf-16"), "in.TXT") == EXPECTED


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("header", [["id", "text"], ["text", "id", "who"], ["text"]])
def test_whatever_pythons_writer_saves_comes_back(read, separator, header):
    pieces = ['"', ",", ";", "\t", "|", "\n", " ", "text", "id", "é", "😀", "'", "#", "\\", "NA"]
    draw = random.Random(0)
    for _ in range(25):
        texts = ["".join(draw.choices(pieces, k=draw.randint(1, 6))) + "x" for _ in range(5)]
        rows = [[{"text": x}.get(name, str(n)) for name in header] for n, x in enumerate(texts)]
        # In a TSV, a text with a tab and a line break could also be two rows.
        doubtful = separator == "\t" and any("\t" in x and "\n" in x for x in texts)
        found = read(saved([header, *rows], delimiter=separator), quoting=doubtful or None)
        assert [document.text for document in found] == [text.strip() for text in texts]


def test_quotes_in_a_scripts_tsv_are_text(read):
    found = read('id\ttext\n0\t"Hello" she said\n1\tb\n', "in.tsv")
    assert [document.text for document in found] == ['"Hello" she said', "b"]
    assert "read as text" in found.notes


def test_quotes_that_may_join_the_lines_of_a_tsv_need_a_choice(read):
    with pytest.raises(SecondlookError, match=r"line 2: .*--quoting.*--no-quoting"):
        read('id\ttext\n0\t"an open quote\n1\tbetween\n2\tand inches: 5"\n', "in.tsv")
    texts = [document.text for document in read(None, "in.tsv", quoting=False)]
    assert texts == ['"an open quote', "between", 'and inches: 5"']
    (document,) = read(None, "in.tsv", quoting=True)
    assert document.text == "an open quote\n1\tbetween\n2\tand inches: 5"


def test_two_separators_that_fit_alike_need_a_choice(read):
    with pytest.raises(SecondlookError, match=r"by ',' or by ';'.*--separator"):
        read("so, so;1\nwell, well;2\n", header=False, text_column="1")
    found = read(None, header=False, text_column="1", separator=";")
    assert [document.text for document in found] == ["so, so", "well, well"]


@pytest.mark.parametrize(
    "cells", [("5", "1,200"), ("2026-03-01", "2026-03-02"), ("t3_a", "1 March")]
)
def test_a_usual_name_over_counts_or_codes_is_not_the_text(read, cells):
    rows = [["this is a comment", cell] for cell in cells]
    with pytest.raises(SecondlookError, match="which column holds the text"):
        read(saved([["caption", "post"], *rows]))


def test_a_count_is_no_rival_for_the_text_but_a_short_comment_is(read):
    assert read("body,comments\nthis is a post,5\n")[0].text == "this is a post"
    with pytest.raises(SecondlookError, match="'post' and 'comment' could each be"):
        read("post,comment\nthis is a post,lol\n")


def test_a_title_with_the_named_columns_name_needs_the_header_row(read):
    with pytest.raises(SecondlookError, match=r"line 1 .* or on line 3 .*--header-row"):
        read("Comments,March\n\nDate,Comments\n1 March,hello\n", text_column="comments")
    assert read(None, header_row=3)[0].text == "hello"


def test_a_quoted_tsv_that_was_cut_short_is_not_read_as_bare_lines(read):
    with pytest.raises(SecondlookError, match="line 4: a cell starts with a double quote"):
        read('id\ttext\n1\t"two\nlines"\n2\t"cut', "in.tsv")


def test_a_header_row_that_is_not_there_is_refused(read):
    with pytest.raises(SecondlookError, match="line 2 is empty"):
        read("text\n\nhello\n", header_row=2)


def test_one_column_may_have_bare_commas_and_a_title(read):
    found = read("Weekly report\n\nComment\nwell, well\ntext\n")
    assert [document.text for document in found] == ["well, well", "text"]
    assert "Passed over line 1" in found.notes


def test_a_comment_that_looks_like_a_column_name_is_not_the_header(read):
    with pytest.raises(SecondlookError, match="'who', 'what'"):
        read("who,what\nann,hello\nbob,comment\ncy,bye\n")


def test_without_a_header_columns_are_numbered(read):
    found = read(
        "so, so\tfine\tx1\nbuy\tspam\tx2\n",
        header=False,
        text_column="1",
        gold_column="2",
        id_column="3",
    )
    assert found == [("x1", "so, so", ["fine"]), ("x2", "buy", ["spam"])]


def test_our_own_export_reads_back(read):
    found = read(
        "id,text,gold,decided_by,label,confidence\n'-1,'=1+1,spam|fine,person,fine,0.5\n2,''@you,,model,fine,1\n"
    )
    assert found == [("-1", "=1+1", ["fine", "spam"]), ("2", "'@you", None)]
    assert read("id,text\n1,'=1+1\n")[0].text == "'=1+1"


def test_a_text_split_by_a_bare_line_break_is_pointed_out(read):
    assert (
        "Fewer cells than column names on lines 2, 3" in read("id,text,who\n1,one\ntwo,ann\n").notes
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,ok\n2,well, well\n", "line 3: 3 cells under 2 column names"),
        ('id,text\n1,"never closed\n2,b\n', "line 2: a cell starts with a double quote"),
        ('id,text\n1,"open\n2,b\n3,"c"\n', "line 2: a cell starts with a double quote"),
        (
            "title,body,comment\na,b,c\n",
            "'body' and 'comment' could each.*'title', 'body', 'comment'",
        ),
        ("text,Text\na,b\n", "could each be the text column"),
        ("who;what\nann;hello there\n", "which column holds the text.*'who', 'what'"),
        ("id,label,date\n1,fine,2024-01-01\n", "which column holds the text"),
        ("a first comment\na second one\n", "--no-header"),
        ("id,text\n", "no text to score"),
        ("\n\n", "no rows"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(read, content, message):
    with pytest.raises(SecondlookError, match=message):
        read(content)


def test_columns_can_be_named_or_switched_off(read):
    content = "id,body,comment,label\n1,a,b,nonsense\n"
    (document,) = read(content, text_column=" COMMENT", id_column="", gold_column="")
    assert (document.text, document.gold) == ("b", None) and document.id != "1"
    with pytest.raises(SecondlookError, match=r"no column 'txt'.*'id', 'body'"):
        read(content, text_column="txt")


def test_the_one_column_of_prose_is_the_text(read):
    assert read("id,Kommentar\n1,das ist sehr gut\n") == [("1", "das ist sehr gut", None)]


def test_a_parents_id_is_not_the_comments_id(read):
    assert read("post_id,comment_id,comment\n1,a,x\n1,b,y\n") == [
        ("a", "x", None),
        ("b", "y", None),
    ]
