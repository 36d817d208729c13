from pathlib import Path

import pytest

from harness_plugin import Label, LabelSet, SecondlookError, read_label_set

RELEASED = Path(__file__).parents[2] / "fixtures" / "release-0.1" / "label-set.yaml"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "mine.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_label_set(path)

    return read


def test_the_label_set_of_release_0_1_opens_and_asks_the_same_question():
    label_set = read_label_set(RELEASED)
    assert label_set.prediction_fields() == {
        "task": "forum",
        "labels": ["fine", "spam", "violent_threat"],
        "multi_label": True,
        "guidelines": "Judge the comment, not its author.\nWhen in doubt, escalate.",
        "route_by": "softmax",
        "descriptions": {
            "spam": "advertises something",
            "violent_threat": "announces harm to someone",
        },
        "synonyms": {"violent_threat": ["violence", "intimidation"]},
        "always_review": ["violent_threat"],
    }
    assert label_set.question("Hi").prompt == (
        "What kind of comment is this?\nOptions:\n- fine\n- spam: advertises something\n"
        "- threat (violence, intimidation): announces harm to someone\n\nComment: Hi\nKind:"
    )
    # Users' calibrators name this fingerprint, and are refused under any other.
    assert label_set.fingerprint() == "feaa1b843b50b5d8"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_file_from_windows_reads_the_same(read, encoding):
    content = RELEASED.read_text().replace("author", "auteur é")
    assert read(content.replace("\n", "\r\n").encode(encoding)) == read(content)


def test_an_encoding_other_than_utf8_is_named(read, caplog):
    assert read("labels: [naïve, wise]".encode("cp1252")).names == ["naïve", "wise"]
    assert "read as windows-1252, which gives 'naïve'" in caplog.text


def test_null_is_no_description_unless_it_is_quoted(read):
    labels = read('labels: {a: null, b: "null"}').labels
    assert [label.description for label in labels] == [None, "null"]


def test_shown_columns_and_limits_reach_the_predictions(read):
    fields = read(
        "labels: [no, threat]\nShow columns: parent, link\nmax-error: 0.05\nmax_miss: {no: .1}"
    ).prediction_fields()
    assert fields["show_columns"] == ["parent", "link"]
    assert (fields["max_error"], fields["max_miss"]) == (0.05, {"no": 0.1})


def test_labels_stay_the_words_that_were_typed(read):
    label_set = read("labels: [yes, no, null, 007, 1.10, On]")
    assert (label_set.name, label_set.names) == ("mine", ["yes", "no", "null", "007", "1.10", "On"])


@pytest.mark.parametrize(
    "labels",
    [
        "[ok, {name: spam, description: sells, synonyms: [ad, scam], always_review: true}]",
        "\n  ok:\n  spam:\n    Description: sells\n    synonyms: ad, scam\n    always review: yes",
        "\n- ok: ~\n- spam:\n    description: sells\n    synonyms: ad,scam\n    always-review: On",
    ],
)
def test_labels_may_be_a_list_or_a_mapping(read, labels):
    spam = Label(name="spam", description="sells", synonyms=("ad", "scam"), always_review=True)
    assert read(f"Labels:\xa0{labels}") == LabelSet(name="mine", labels=("ok", spam))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("colour: red\nformat: 2\n", "line 2: format 2 is newer.*Upgrade"),
        ("format: one\nlabels: [a, b]", "line 1: 'one' is not a format"),
        (
            "labels: [a, b]\ninstrution: x",
            "line 2: unknown key 'instrution'. Did you mean 'instruction'",
        ),
        ("labels: [a, b]\nalways_review: [a]", "line 2: always_review belongs to one label"),
        ("labels: [a, b]\nlabels: [c, d]", "line 2: labels is given twice"),
        ("labels:\n- name: a\n  name: b", "line 3: name is given twice"),
        ("labels:\n  a: x\n  a: y", "two labels are called 'a'"),
        ("labels: [a, {description: x, answer: y}]", "line 1: this label has no name"),
        ("labels: [a, b]\nmax_error: 5%", "line 2: max_error must be a share.*0.05"),
        ("labels: [a, b]\nmax_miss:\n  a: 5", "line 3: max_miss must be a share"),
        ("labels: [a, b]\nmax_miss: 0.1", "line 2: max_miss takes a share for each label"),
        ("labels: [a, b]\nharmless: c", "harmless names 'c', which is not"),
        ("labels: [a, b]\nmax_miss: {c: 0.1}", "max_miss names 'c', which is not"),
        ("labels: [a]", "at least two labels"),
        ("labels:", "at least two labels"),
        ("name: x", "there are no labels"),
        ("labels: [a, b]\ninstruction:", "line 2: instruction is empty"),
        ("labels: [a, b]\ninstruction: [x]", "line 2: instruction must be text"),
        ("labels: [a, b]\nmulti_label: maybe", "line 2: multi_label must be true or false"),
        ("labels: [a, b]\nroute_by: sofmax", "Did you mean 'softmax'"),
        ("labels: [a, b]\ntemplate: no text", "the template needs {text}"),
        ("labels: [a, b]\ninstruction: Choose: one", "line 2: not valid YAML.*quotes"),
        ("labels:\n\t- a", "line 2: not valid YAML.*tabs"),
        ("labels: &x [*x, *x]", "line 1: not valid YAML.*recursive"),
        ("labels:\n- a\n- [b]", "line 3: name must be text"),
        ("labels:\n- a\n-", "line 3: a label is empty"),
        (
            "labels:\n  a:\n  b:\n    always_review: 2",
            "line 4: always_review must be true or false",
        ),
        ("labels: " + "[" * 600, "not YAML"),
        ("- a\n- b", "is not a label set"),
        ("# " + "x" * 1_000_000, "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_line(read, content, message):
    with pytest.raises(SecondlookError, match=rf"mine\.yaml.*{message}"):
        read(content)
