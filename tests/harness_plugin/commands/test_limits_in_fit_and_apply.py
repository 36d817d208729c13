import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict
from harness_plugin.calibration.sampling import Coverage
from harness_plugin.commands.apply import apply
from harness_plugin.commands.fit import fit
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import read_predictions, write_predictions
from tests.rare_harm import rare_harm
from tests.synthetic import line, run


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(command, arguments, status=0, **files):
    for name, predictions in files.items():
        write_predictions(f"{name}.jsonl", predictions)
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def applied(predictions, options=""):
    said = invoke(apply, f"c.json new.jsonl --out new.jsonl {options}", new=predictions)
    return said, list(read_predictions("new.jsonl"))


def missed(routed):
    return np.mean([p.would_accept and p.label != "hate" for p in routed if p.gold == ["hate"]])


def test_a_miss_limit_stops_what_an_error_limit_lets_through():
    said = invoke(fit, "run.jsonl --out c.json --max-error 0.06", run=rare_harm(2000))
    assert re.search(r"hate +\d+ of \d+ \([4-7]\d\.\d%\) +\d+ of \d+", said)
    assert missed(applied(rare_harm(2000, seed=1))[1]) > 0.4

    said = invoke(fit, "run.jsonl --out c.json --max-error 0.06 --max-miss hate=0.2")
    assert "and at most 20% of the “hate” texts are accepted under another label" in said
    said, routed = applied(rare_harm(2000, seed=1))
    assert "Guaranteed: with probability 95%" in said
    assert missed(routed) < 0.2
    assert np.mean([p.would_accept for p in routed]) > 0.6
    assert "possible miss" in {p.reason for p in routed}
    assert {(p.promised, p.held_out) for p in routed} == {(True, True)}
    assert Calibrator.load("c.json").fits[0].guarantee.tested == 2000  # None was held back.
    assert json.loads(Path("c.json").read_text())["format"] == 2


def test_the_label_set_gives_limits_and_an_option_goes_before_them():
    lines = rare_harm(1000, max_error=0.5, max_miss={"hate": 0.3})
    invoke(fit, "run.jsonl --out c.json --max-error 0.1", run=lines)
    found = Calibrator.load("c.json").fits[0].guarantee
    assert (found.max_error, found.max_miss) == (0.1, {"hate": 0.3})


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("hat=0.1", 1, "Did you mean 'hate'?"),
        ("hate", 2, "as hate=0.1"),
        ("0.1", 2, "as hate=0.1"),
        ("hate=10%", 2, "as hate=0.1"),
        ("hate=10", 2, "Write 5% as 0.05"),
        ("hate=nan", 2, "between 0 and 1"),
        ("hate=0.1 --max-miss hate=0.2", 2, "two limits"),
    ],
)
def test_a_bad_miss_limit_is_named(option, status, message):
    arguments = f"run.jsonl --out c.json --max-miss {option}"
    assert message in invoke(fit, arguments, status, run=rare_harm(5))


def test_a_guarantee_ends_when_always_review_changes():
    invoke(
        fit, "run.jsonl --out c.json --max-error 0.1", run=rare_harm(500, always_review=["hate"])
    )
    assert all(p.promised for p in applied(rare_harm(20, always_review=["hate"]))[1])
    said, routed = applied(rare_harm(20))
    assert "The guarantee has ended" in said
    assert "always_review on 'hate', and the label set now has it on no label" in said
    assert not any(p.promised for p in routed)


def test_apply_says_that_nothing_is_guaranteed():
    assert "Nothing is guaranteed" in invoke(
        fit, "run.jsonl --out c.json --max-error 0.001", run=rare_harm(200)
    )
    said, routed = applied(rare_harm(100))
    assert "Nothing is guaranteed" in said
    assert not any(p.promised for p in routed)


@pytest.mark.parametrize("as_released", [False, True])
def test_each_task_keeps_its_own_audit_rate(as_released):
    before = []
    for task, rate in (("one", 0.02), ("two", 0.3)):
        before += predict(rare_harm(300, task=task), Settings(audit_rate=rate)).predictions
    if as_released:
        before = [p.model_copy(update={"sample_rate": None}) for p in before]
    invoke(fit, "run.jsonl --out c.json", run=before)
    _, after = applied(before)
    assert [p.audit for p in after] == [p.audit for p in before]
    assert {(p.task, p.sample_rate) for p in after} == {("one", 0.02), ("two", 0.3)}


def test_a_label_weighs_by_its_chance_over_all_rounds():
    first, second = (
        predict(rare_harm(3000), Settings(audit_rate=rate)).predictions for rate in (0.05, 0.2)
    )
    verdicts = [
        (old if old.route == "review" else new).model_copy(
            update={"sample_rate": new.sample_rate, "decided_by": "person"}
        )
        for old, new in zip(first, second, strict=True)
        if new.route == "review"
    ]
    assert sum(Coverage().sampling(p)[0] for p in verdicts) == pytest.approx(3000, rel=0.1)


def test_copies_of_a_text_stay_on_one_side_and_count_once():
    texts = rare_harm(200, offers="evidence")
    copies = [p.model_copy(update={"id": f"{p.id}/{n}"}) for p in texts for n in range(3)]
    invoke(fit, "run.jsonl --out c.json --max-error 0.5", run=copies)
    (stored,) = Calibrator.load("c.json").fits
    assert stored.labelled / 3 + stored.guarantee.tested == 200
    assert sum(p.held_out for p in applied(texts)[1]) == stored.guarantee.tested


def test_a_label_without_an_example_is_named():
    lines = [p for p in run(120) if p.gold != ["label2"]]
    assert "no example of 'label2'" in invoke(fit, "run.jsonl --out c.json", run=lines)


def test_a_table_of_labels_tests_only_if_it_is_said_to_be_uniform():
    lines = rare_harm(600)
    rows = "".join(f"{p.id},{p.gold[0]}\n" for p in lines[:400])
    Path("labels.csv").write_text(f"id,label\n{rows}")
    hidden = [p.model_copy(update={"gold": None}) for p in lines]
    said = invoke(fit, "run.jsonl labels.csv --out c.json --max-error 0.1", run=hidden)
    assert "400 with labels, 0 of those sampled uniformly" in said
    assert Calibrator.load("c.json").fits[0].guarantee is None
    invoke(fit, "run.jsonl labels.csv --out c.json --max-error 0.1 --uniform")
    assert Calibrator.load("c.json").fits[0].guarantee.tested == 400


def test_a_released_calibrator_leaves_another_classifier_its_own_answers():
    stored = {"sources": {"toy": None}, "labels": ["a", "b", "c"], "labelled": 0, "route_by": None}
    content = {"format": 1, "kind": "calibrator", "fits": [stored | {"methods": {}}]}
    Path("c.json").write_text(json.dumps(content))
    own = line(label="b", confidence=0.4).model_copy(update={"probs": [0.5, 0.4, 0.1]})
    (routed,) = applied([own], "--review-rate 0 --audit-rate 0")[1]
    assert (routed.label, routed.confidence, routed.route) == ("b", 0.4, "accept")


def test_a_text_that_was_not_read_is_never_accepted():
    lines = [
        line(1, probs=[99, 1, 1], evidence={"unreadable": "The tokenizer lacks its script."}),
        line(2, probs=[99, 1, 1], evidence={"shortened": True}),
        line(3, probs=[2, 1, 1]),
    ]
    routed = predict(lines, Settings(review_rate=0, audit_rate=0)).predictions
    assert [p.reason for p in routed] == ["unreadable", "not read whole", None]


def test_texts_that_escaped_review_by_being_confident_are_no_fair_sample():
    lines = predict(rare_harm(300, offers="evidence", gold=None), Settings(review_rate=0.3))
    truth = {p.id: p.gold for p in rare_harm(300)}
    verdicts = [
        p.model_copy(update={"gold": truth[p.id], "decided_by": "person"})
        for p in lines.predictions
        if p.route == "review"
    ]
    invoke(fit, "labels.jsonl --out c.json", labels=verdicts)
    assert not any(p.held_out for p in applied(lines.predictions)[1])
    assert all(p.held_out for p in applied(rare_harm(50, seed=1, offers="evidence"))[1])
