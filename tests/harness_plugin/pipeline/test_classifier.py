from pathlib import Path

import pandas as pd
import pytest

from harness_plugin import Classifier, SecondlookError, write_predictions


@pytest.fixture(scope="module")
def classifier(tiny):
    return Classifier(["kind", "rude"], instruction="Which?", model=tiny())


def test_it_gives_what_the_command_gives(classifier, score, tiny):
    texts = ["a good day", " cafe\u0301 ", "a good day", "<|end|> you"]
    Path("in.txt").write_text("\n".join(texts), encoding="utf-8")
    score(
        "in.txt",
        "--labels",
        "kind,rude",
        "--instruction",
        "Which?",
        "--model",
        tiny(),
        "--no-queue",
    )
    write_predictions("api.jsonl", classifier.score(iter(texts)))
    assert Path("api.jsonl").read_bytes() == Path("out.jsonl").read_bytes()


def test_it_queues_only_when_asked(classifier):
    predictions = classifier.score(["one", "half \ud83d"], ids=["007", "8"], gold=["Rude", None])
    assert [(p.id, p.gold) for p in predictions] == [("007", ["rude"]), ("8", None)]
    assert not list(Path().iterdir())
    assert "Queued 1 of 2" in classifier.enqueue(predictions)


def test_a_data_frames_rows_travel_as_fields(classifier):
    frame = pd.DataFrame({"id": [7, 8], "text": [" a", "b"], "parent": ["p", None], "n": [1, 2]})
    frame["at"] = pd.to_datetime(["2026-03-01 09:00", None])
    first, second = classifier.score(
        frame["text"], ids=["7", "x"], fields=frame.to_dict("records"), priority=frame["n"].values
    )
    assert first.fields == {"parent": "p", "n": 1, "at": "2026-03-01 09:00:00"}
    assert second.fields == {"original_id": 8, "parent": None, "n": 2, "at": None}
    assert (first.priority, first.table.text_cell) == (1, " a")
    assert first.table.columns == ["id", "text", "parent", "n", "at", "original_id"]


def test_no_texts_give_no_predictions(classifier):
    assert classifier.score([]) == []


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("one text", {}, "texts is one string"),
        (["a", float("nan")], {}, r"texts\[1\] is a float"),
        (["a", " "], {}, r"texts\[1\] has 0 characters"),
        (["a", "b"], {"ids": ["1"]}, "1 entries for 2 texts"),
        (["a", "b"], {"ids": ["1", "1"]}, r"ids\[1\].*not unique"),
        (["a"], {"fields": {"parent": ["p"]}}, r"fields\[0\] is a str.*to_dict"),
        (["a"], {"priority": ["high"]}, r"priority\[0\] is not a number"),
        (["a"], {"gold": ["nice"]}, r"gold\[0\]: 'nice' is not a label"),
    ],
)
def test_bad_arguments_are_named(classifier, texts, options, message):
    with pytest.raises(SecondlookError, match=message):
        classifier.score(texts, **options)


def test_a_path_is_not_a_list_of_labels():
    with pytest.raises(SecondlookError, match="read_label_set"):
        Classifier("labels.yaml")
