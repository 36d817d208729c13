import random

import pytest

from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.ids import content_ids
from harness_plugin.core.label_set import LabelSet
from review_queue import limits


def test_made_ids_hold_in_any_order_and_never_name_another_text(read):
    rows = ["same,fine", "same,spam", "same,", *(f"text {n},fine" for n in range(20))]
    first = read("\n".join(["text,label", *rows]))
    random.Random(0).shuffle(rows)
    second = read("\n".join(["text,label", *rows]))
    assert first != second and sorted(first) == sorted(second)
    assert len({document.id for document in first}) == 23
    other = read("\n".join(f"other {n}" for n in range(23)), "other.txt")
    assert not {x.id for x in other} & {x.id for x in first}


def test_made_ids_are_those_of_the_lm_eval_tasks(read):
    texts = ["a", "b", "a"]
    assert [x.id for x in read("\n".join(texts), "in.txt")] == list(content_ids(texts))


def test_a_missing_id_is_made_and_avoids_the_given_ones(read):
    (taken,) = content_ids(["x"])
    found = read(f"id,text\n,x\n{taken},x\n")
    assert found[1].id == taken != found[0].id
    assert "No id in line 2" in found.notes


def test_skipped_rows_are_counted_and_named(read):
    found = read('id,text,likes\n1,"a\nb",1\n2,,1\n3, ,1\n1,"a\nb",1\nid,text,likes\n')
    assert found == [("1", "a\nb", None)]
    assert "Skipped 2 with no text: lines 4, 5." in found.notes
    assert "Skipped 1 with the id and text of an earlier row: line 6." in found.notes
    assert "Skipped 1 with the column names again: line 8." in found.notes


def test_many_skipped_rows_make_a_short_note(read):
    found = read("id,text\n0,a\n" + "".join(f"{n},\n" for n in range(1, 1001)))
    assert "Skipped 1,000 with no text" in found.notes and "22 and 980 more" in found.notes


def test_a_last_row_that_may_be_sums_is_kept_and_pointed_out(read):
    found = read("text,likes\nTotal,3\nnice,4\nTotal,7\n")
    assert [document.text for document in found] == ["Total", "nice", "Total"]
    assert "The last text, on line 4, is 'Total'" in found.notes


def test_one_id_for_two_texts_is_refused(read):
    with pytest.raises(SecondlookError, match="line 4: the id '1' is also on line 2"):
        read("id,text\n1,a\n2,b\n1,c\n")


def test_no_text_or_id_is_read_that_the_queue_would_refuse(read):
    longest = "x" * limits.TEXT_CHARACTERS
    assert read(f"id,text\n1,{longest}\n")[0].text == longest
    with pytest.raises(SecondlookError, match="line 2: the text has 100,001 characters"):
        read(f"id,text\n1,{longest}x\n")
    with pytest.raises(SecondlookError, match="line 2: the id has"):
        read(f"id,text\n{'1' * (limits.ID_CHARACTERS + 1)},x\n")


@pytest.mark.parametrize(
    ("cell", "gold"),
    [
        ("ＳＰＡＭ", ["spam"]),
        ("advert", ["spam"]),
        ("hate", ["hate speech"]),
        ("hate-speech; Fine", ["fine", "hate speech"]),
        ("spam,spam,", ["spam"]),
        ("['spam', 'hate speech']", ["spam", "hate speech"]),
        ("[]", None),
    ],
)
def test_gold_labels_as_people_type_them(read, cell, gold):
    assert read(f'text,label\nx,"{cell}"\n')[0].gold == gold


def test_a_misspelt_gold_label_is_refused_with_the_nearest(read):
    with pytest.raises(
        SecondlookError, match=r"line 3: 'spma' is not a label\. Did you mean 'spam'"
    ):
        read("text,label\na,fine\nb,spma\n")


def test_numbers_are_labels_only_through_a_map(read):
    content = "text,label\na,0\nb,1.0\n"
    with pytest.raises(SecondlookError, match="--gold-map"):
        read(content)
    assert [x.gold for x in read(content, gold_map={"0": "fine", "1": "Spam"})] == [
        ["fine"],
        ["spam"],
    ]
    with pytest.raises(SecondlookError, match="--gold-map: 'toxic' is not a label"):
        read(content, gold_map={"1": "toxic"})


def test_labels_that_look_alike_stay_apart(read):
    labels = LabelSet(name="x", labels=("US", "us", "-1", "1", "a, b"))
    found = read('text,label\na,US\nb,us\nc,-1\nd,1\ne,"a, b"\n', labels=labels)
    assert [x.gold for x in found] == [[name] for name in labels.names]
    with pytest.raises(SecondlookError, match="'Us' could be 'US' or 'us'"):
        read("text,label\na,Us\n", labels=labels)
