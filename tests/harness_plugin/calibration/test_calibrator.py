import json
import re

import pytest

from harness_plugin.calibration.calibrator import Calibrator
from harness_plugin.calibration.predicting import predict
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.method_table import LOCAL_METHODS
from harness_plugin.core.settings import Settings
from harness_plugin.files.predictions_file import to_line, write_predictions
from tests.synthetic import SOURCE, fitted, run

LABELS = ["label0", "label1", "label2", "label3"]


def other(**changes):
    return SOURCE.model_copy(update=changes)


@pytest.fixture(scope="module")
def calibrator(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("fit"), run(300, group="toys"), "--max-error", "0.2")


def test_a_saved_calibrator_answers_exactly_as_before(calibrator, tmp_path):
    calibrator.save(tmp_path / "copy.json")
    documents = run(5, seed=1, gold=None)
    predicted = predict(documents, Settings(), calibrator)
    assert predicted.left_out == {"toy": {}}
    first = predicted.predictions
    second = predict(documents, Settings(), Calibrator.load(tmp_path / "copy.json")).predictions
    assert list(map(to_line, first)) == list(map(to_line, second))
    assert tuple(first[0].methods) == LOCAL_METHODS


def test_a_document_is_answered_the_same_alone_and_among_others(calibrator):
    many = predict(run(40, seed=1), Settings(), calibrator).predictions
    alone = predict(run(1, seed=1, gold=None), Settings(), calibrator).predictions
    assert (many[0].methods, many[0].route) == (alone[0].methods, alone[0].route)


def test_the_threshold_routes_whatever_the_other_settings(calibrator):
    settings = Settings(methods="softmax", review_rate=1, audit_rate=0)
    predictions = predict(run(200, seed=1), settings, calibrator).predictions
    threshold = calibrator.fits[0].guarantee.threshold
    assert {p.route for p in predictions} == {"accept", "review"}
    for p in predictions:
        assert (p.route == "accept") == (p.methods["fused"].confidence >= threshold)


def test_the_threshold_is_never_used_on_another_confidence(calibrator):
    predictions = run(20, seed=1)
    for prediction in predictions:
        prediction.evidence.features = None
    predicted = predict(predictions, Settings(), calibrator)
    assert "lacks evidence" in predicted.left_out["toy"]["fused"]
    assert {p.reason for p in predicted.predictions} == {"missing evidence"}


@pytest.mark.parametrize(
    ("task", "labels", "source", "reason"),
    [
        ("toy", LABELS, other(model="big"), "the model 'toy', not 'big'"),
        ("toy", LABELS, other(prompt="p2"), "another prompt"),
        ("toy", LABELS, other(settings={"top_k": 9}), "top_k=8, not top_k=9"),
        ("toy", LABELS, None, "do not name their source"),
        ("toy", [*LABELS, "new"], SOURCE, "another label list, without 'new'"),
        ("toy", LABELS[:3], SOURCE, "another label list, which also has 'label3'"),
        ("toy", LABELS[::-1], SOURCE, "the same labels in another order"),
        ("toy", None, SOURCE, "not labels that differ by question"),
        ("quiz", LABELS, other(prompt="p2"), "fitted for 'toy'.*carry_calidist"),
    ],
)
def test_it_is_refused_for_anything_else(calibrator, task, labels, source, reason):
    with pytest.raises(SecondlookError, match=reason):
        calibrator.check(task, labels, source)


def test_it_holds_for_the_same_question_and_for_the_rest_of_its_group(calibrator):
    (fit,) = calibrator.fits
    assert calibrator.check("renamed", LABELS, SOURCE) is fit
    assert calibrator.check("subject", LABELS, other(prompt="p2"), group="toys") is fit


def test_calidist_alone_is_carried_on_request(calibrator):
    quiz = run(30, labels=3, task="quiz", source=other(prompt="p2"))
    predicted = predict(quiz, Settings(carry_calidist=True), calibrator)
    assert {(p.method, *p.methods) for p in predicted.predictions} == {
        ("calidist", "softmax", "debiased", "semantic", "calidist")
    }
    assert "only CaliDist is carried" in predicted.left_out["quiz"]["fused"]
    carried = calibrator.check("quiz", None, other(prompt="p2"), carry_calidist=True)
    assert carried.methods["calidist"] == calibrator.fits[0].methods["calidist"]
    assert carried.guarantee is None
    with pytest.raises(SecondlookError, match=r"cannot be carried.*not 'big'"):
        calibrator.check("quiz", None, other(model="big"), carry_calidist=True)


def edited(change):
    def edit(text):
        content = json.loads(text)
        change(content["fits"][0])
        return json.dumps(content)

    return edit


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[]", "not a calibrator"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "newer format 3.*Upgrade"),
        (lambda text: re.sub(r'"alpha": [^,]+', '"alpha": NaN', text), "calidist.*alpha"),
        (edited(lambda fit: fit["labels"].pop()), "another number of labels"),
        (edited(lambda fit: fit["methods"].pop("fused")), "routes by fused"),
        (edited(lambda fit: fit["methods"].update(magic={})), "know the method 'magic'"),
        (edited(lambda fit: fit["methods"]["trajectory"].update(centre=[1])), "do not fit"),
        (edited(lambda fit: fit["methods"]["fused"].update(inputs=[])), "inputs do not list"),
    ],
)
def test_a_damaged_file_is_refused_with_the_reason(calibrator, tmp_path, damage, reason):
    path = tmp_path / "c.json"
    calibrator.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(SecondlookError, match=reason):
        Calibrator.load(path)


def test_other_files_are_refused(tmp_path):
    write_predictions(tmp_path / "run.jsonl", run(2))
    with pytest.raises(SecondlookError, match="a predictions file, not a calibrator"):
        Calibrator.load(tmp_path / "run.jsonl")
    with pytest.raises(SecondlookError, match="Cannot read the calibrator"):
        Calibrator.load(tmp_path / "absent.json")
