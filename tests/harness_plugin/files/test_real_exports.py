"""Small files in the shapes that platforms, labelling tools and spreadsheets really export."""

from pathlib import Path

import pytest

from harness_plugin import LabelSet, SecondlookError
from harness_plugin.core.ids import content_ids

CASES = Path(__file__).parent / "cases"
LABELS = LabelSet(name="forum", labels=("fine", "spam", "insult"))
HARBOUR, FOOL = "Nice photo of the harbour", "Only a fool would park there"
THANKS, WATCHES = "Thanks that fixed it", "Cheap watches click here"


@pytest.fixture
def case(read):
    return lambda name, **layout: read((CASES / name).read_bytes(), name, labels=LABELS, **layout)


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("last_comment_is_total.csv", ["hello there", "Total"]),
        ("pandas_index.csv", [THANKS, WATCHES, "You are a fool"]),
        ("czech_1250.csv", ["Děkuji za přečtení", "Příliš hloupé"]),
        ("wrapped_messages.json", [HARBOUR, FOOL]),
        ("nested_fields.jsonl", [HARBOUR, FOOL]),
        ("packed.jsonl.gz", [HARBOUR, FOOL]),
        ("bom_only_text.jsonl", [f"{HARBOUR}\ufeff"]),
        ("wide.xlsx", ["hello", *(f"text {n}" for n in range(3, 503))]),
    ],
)
def test_it_is_read_without_options(case, name, texts):
    assert [document.text for document in case(name)] == texts


@pytest.mark.parametrize(
    ("name", "question", "answer", "texts"),
    [
        (
            "title_reviews.csv",
            r"line 1 \('Reviews'.*line 3 \('Date', 'Feedback'\).*--text-column",
            {"text_column": "feedback"},
            [THANKS, WATCHES],
        ),
        (
            "row_like_a_header.csv",
            "line 1 .* or on line 4 .*--header-row",
            {"header_row": 1},
            ["first comment", "second comment", "message", "third"],
        ),
        (
            "row_like_a_header.csv",
            "--text-column",
            {"text_column": "body"},
            ["first comment", "second comment", "message", "third"],
        ),
        (
            "ragged.tsv",
            "line 2: .*--no-quoting",
            {"quoting": False},
            ['"I hate this', "It is ok", 'the screen is 5"', "last"],
        ),
        (
            "comments_count.csv",
            "--text-column.*'caption'",
            {"text_column": "caption"},
            [WATCHES, "You are a fool"],
        ),
    ],
)
def test_two_plausible_readings_are_settled_by_an_option(case, name, question, answer, texts):
    with pytest.raises(SecondlookError, match=question):
        case(name)
    assert [document.text for document in case(name, **answer)] == texts


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("reordered.csv", "line 3: the column names come again, in another order"),
        ("disqus_export.xml", "XML is not supported"),
        ("cells.xlsx", "a cell or a row in it must be oversized"),
    ],
)
def test_it_is_refused_with_the_cause(case, name, message):
    with pytest.raises(SecondlookError, match=message):
        case(name)


def test_a_named_column_settles_the_header(case):
    assert case("pandas_index.csv", text_column="text") == case("pandas_index.csv")


@pytest.mark.parametrize(
    ("name", "column", "gold"),
    [
        ("one_column_per_label.csv", "spam,insult", [["fine"], ["spam", "insult"], ["insult"]]),
        ("label_gold_column.csv", "label_gold", [["fine"], ["insult"]]),
        ("nested_fields.jsonl", "responses.label", [["fine"], ["insult"]]),
    ],
)
def test_unused_labels_are_named_with_the_option_that_uses_them(case, name, column, gold):
    assert f"add --gold-column {column}." in case(name).notes
    assert [document.gold for document in case(name, gold_column=column)] == gold
    assert "--gold-column" not in case(name, gold_column="").notes


@pytest.mark.parametrize("name", ["doccano_hash_labels.csv", "label_studio_choices.csv"])
def test_a_labelling_tools_cell_gives_both_labels(case, name):
    assert [document.gold for document in case(name)] == [["spam", "insult"], ["fine"]]


def test_html_stays_as_written_until_it_is_unescaped(case):
    found = case("html_in_text.csv")
    assert found[1].text == "You&#39;re an &quot;expert&quot;? &#129313;&#129313;"
    assert "HTML in lines 2, 3, 4" in found.notes and "--unescape-html" in found.notes
    plain = case("html_in_text.csv", unescape_html=True)
    assert [document.text for document in plain] == [
        "I'm glad you made this <3\nThank you!",
        'You\'re an "expert"? 🤡🤡',
        "1:05 (https://example.org/watch?v=1&t=1m05s) made my day",
    ]
    assert plain.documents[1].table["text_cell"] == found[1].text


def test_json_in_a_text_stays_as_written_with_a_note(case):
    found = case("takeout_json_cells.csv")
    assert found[0].text == '{"text":"Lovely bread, I will bake it on Sunday"}'
    assert "The text is JSON in lines 2, 3, 4" in found.notes


def test_an_unused_id_column_is_named_and_made_ids_stay(read):
    found = read("post_id,body\np1,hello\np2,bye\n")
    assert [document.id for document in found] == list(content_ids(["hello", "bye"]))
    assert "'post_id', name that column with --id-column" in found.notes
    assert "--id-column" not in read("paid,body\nyes,hello\n").notes
