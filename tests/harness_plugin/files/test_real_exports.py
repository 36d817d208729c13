"""Small files in the shapes that platforms, labelling tools and spreadsheets really export."""

import json
from pathlib import Path

import pytest

from harness_plugin import LabelSet, SecondlookError
from harness_plugin.core.ids import content_ids
from harness_plugin.files.markup import unescape_html

CASES = Path(__file__).parent / "cases"
LABELS = LabelSet(name="forum", labels=("fine", "spam", "insult"))
TWO = LabelSet(name="forum", labels=("fine", "toxic"))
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


def test_a_link_keeps_its_address_whatever_is_inside_it(case):
    assert [x.text for x in case("link_around_tag.csv", unescape_html=True)] == [
        "Nice post! more here (https://example.com/cheap-pills)",
        "See the map (https://example.com/map)",
    ]


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("<A rel=x HREF = 'a.org/it\"s'>go</A> now", 'go (a.org/it"s) now'),
        ("<a href=a.org><img src=b.png></a>", "<img src=b.png> (a.org)"),
        ('<a href="a.org"></a>', "(a.org)"),
        ('<a href="a.org"><b>a.org</b></a>', "a.org"),
        ('<a href="a.org">one <3 <a data-href="x" href="b.org">two', "one <3  (a.org)two (b.org)"),
        ('<a name="top">top</a>', "top"),
    ],
)
def test_links_as_people_and_programs_write_them(marked, plain):
    assert unescape_html(marked) == plain


def test_telegrams_marked_pieces_are_one_text(case):
    found = case("telegram_mixed_text.json")
    assert [(x.id, x.text) for x in found] == [
        ("2", "When do we plant the beans?"),
        ("3", "Cheap seeds, order here (https://example.com/seeds) today"),
        ("4", "After the last frost."),
    ]
    assert found.documents[1].table["text_cell"][0] == "Cheap seeds, "


def test_label_studios_full_export_gives_its_labels(case, read):
    assert case("label_studio_full.json") == [
        ("1", "Thanks for the map.", ["fine"]),
        ("2", "Cheap watches, write to me.", ["spam"]),
        ("3", "You are a clown.", ["insult"]),
    ]
    tasks = json.loads((CASES / "label_studio_full.json").read_text())
    tasks[0]["annotations"][0]["result"].append({"value": {"text": ["a remark"]}})
    tasks[1]["annotations"][0]["was_cancelled"] = True
    tasks[2]["annotations"] = []
    found = read(json.dumps(tasks), "in.json", labels=LABELS)
    assert [x.gold for x in found] == [["fine"], None, None]


def test_records_under_their_ids_with_a_list_of_raters(case):
    found = case("keyed_by_id.json")
    assert [(x.id, x.gold) for x in found] == [("p1", ["fine"]), ("p2", None), ("p3", ["fine"])]
    assert "more than half of the raters in record 2" in found.notes


def test_pandas_columns_and_texts_that_are_lists_of_words(read):
    columns = {"text": {"0": ["so", "kind"], "1": ["ad"]}, "label": {"0": "fine", "1": "spam"}}
    found = read(json.dumps(columns), "in.json")
    assert [x[1:] for x in found] == [("so kind", ["fine"]), ("ad", ["spam"])]


@pytest.mark.parametrize("layout", [{}, {"id_column": ""}, {"labels_only": True}])
def test_raters_rows_are_votes(case, layout):
    assert [x[1:] for x in case("row_per_rater.csv", **layout)] == [
        ("Thanks for the map.", ["fine"]),
        ("That was a silly thing to say.", ["fine"]),
        ("You are a clown.", ["insult"]),
    ]


def test_votes_in_any_order_under_any_name(read):
    rows = "1,a,x,toxic 2,a,y,fine 1,b,x,fine 2,b,y,toxic 1,c,x,toxic 1,c,x,toxic 1,d,x,"
    content = "\n".join(["id,who,text,label", *rows.split()])
    with pytest.raises(SecondlookError, match=r"line 4: .*--rater-column"):
        read(content, labels=TWO)
    found = read(content, labels=TWO, rater_column="who").documents
    assert [(x.id, x.gold, x.gold_share) for x in found] == [
        ("1", ["toxic"], 2 / 3),
        ("2", None, 0.5),
    ]
    with pytest.raises(SecondlookError, match="another text"):
        read(content + "\n2,c,z,fine", labels=TWO, rater_column="who")


def test_a_column_of_classes_is_named(case):
    assert "add --gold-column class and a --gold-map" in case("label_column_unnoticed.csv").notes


def test_shares_of_raters_are_labels_from_a_half(read):
    content = "text;toxicity\na;0\nb;0,3\nc;0.5\nd;1.0\ne;\n"
    assert "--gold-column toxicity --gold-map 0=fine,1=toxic." in read(content, labels=TWO).notes
    found = read(content, labels=TWO, gold_column="toxicity", gold_map={"0": "fine", "1": "toxic"})
    assert [x.gold for x in found] == [["fine"], ["fine"], ["toxic"], ["toxic"], None]
    assert [x.gold_share for x in found.documents] == [0, 0.3, 0.5, 1, None]
    found = read(
        "text,spam,insult\na,0.2,0.4\nb,0.8,0.5\n", labels=LABELS, gold_column="spam,insult"
    )
    assert [x.gold for x in found] == [["fine"], ["spam", "insult"]]
