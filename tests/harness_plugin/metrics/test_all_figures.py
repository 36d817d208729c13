import random
from math import log, sqrt

import pytest

from harness_plugin.calibration.predicting import predict
from harness_plugin.core.records import Answer
from harness_plugin.core.settings import Settings
from harness_plugin.metrics import figures
from tests.synthetic import line, run


def scored(predictions):
    return predict(predictions, Settings(methods="softmax+semantic")).predictions


def test_a_case_worked_by_hand():
    predictions = scored(
        [
            line(1, "ab", probs=[0.8, 0.2], gold=["a"], gold_share=0.3),
            line(2, "ab", probs=[0.6, 0.4], gold=["b"], gold_share=0.6),
            line(3, "ab", probs=[0.1, 0.9], gold=["a", "b"], gold_share=0.5),
            line(4, "ab", probs=[0.1, 0.9]),
        ]
    )
    values = figures(predictions, extra=True).values
    expected = {
        "acc": 2 / 3,
        "macro_f1": (2 / 4 + 2 / 3) / 2,
        "soft_brier": (0.01 + 0.04 + 0.16) / 3,
        "multiclass_brier": (0.08 + 0.72 + 0.32) / 3,
        "log_loss": -(log(0.8) + log(0.4) + log(1)) / 3,
        "class_auroc": (0.5 + 1) / 2,
    }
    assert {name: values[f"{name},softmax"] for name in expected} == pytest.approx(expected)


def test_standard_errors_are_seeded_sized_right_and_blind_to_order():
    predictions = scored(run(400))
    first = figures(predictions, extra=True)
    random.Random(0).shuffle(predictions)
    assert figures(predictions, extra=True) == first
    accuracy = first.values["acc,softmax"]
    binomial = sqrt(accuracy * (1 - accuracy) / 400)
    assert first.values["acc_stderr,softmax"] == pytest.approx(binomial, rel=0.1)


def test_an_undefined_figure_is_left_out_with_its_reason():
    result = figures(scored([line(i, probs=[0.5, 0.3, 0.2], gold=["a"]) for i in range(3)]))
    assert result.left_out["auroc,softmax"] == "every answer is right"
    assert "too few or too alike" in result.left_out["acc_stderr,softmax"]
    assert not result.left_out.keys() & result.values.keys()


def test_labels_that_differ_by_question_have_no_macro_f1():
    predictions = [
        line(1, ["x", "y"], probs=[0.7, 0.3], gold=["x"]),
        line(2, ["p", "q", "p"], probs=[0.2, 0.2, 0.6], gold=["q"]),
    ]
    result = figures(scored(predictions), extra=True)
    assert result.values["acc,softmax"] == 0.5
    assert result.left_out["macro_f1,softmax"] == "the labels differ by question"


def test_no_answer_is_wrong_but_does_not_flatter_the_calibration():
    failed = line(2, evidence={"failure": "refused"}, gold=["a"])
    values = figures(scored([line(1, probs=[0.6, 0.2, 0.2], gold=["a"]), failed])).values
    assert values["acc,softmax"] == 0.5
    assert values["ece,softmax"] == pytest.approx(0.4)
    assert values["unanswered_rate,softmax"] == 0.5


def test_flips_and_fall_backs_are_counted_without_gold():
    hints = [{"style": "probe", "hinted": 1, "answer": a, "confidence": 1} for a in (0, 1, 1, 1)]
    votes = {"tokens": ["x"], "probs": [1], "cosines": [[0, 0, 0]], "tau": 0.5}
    result = figures(
        scored([line(probs=[3, 2, 1], evidence={"distracted": hints, "votes": votes})])
    )
    assert result.values == {"flip_rate,calidist": 0.75, "fallback_rate,semantic": 1}
    assert result.left_out["acc,softmax"] == "there are no gold labels"


def test_a_method_that_one_subtask_lacks_is_not_pooled():
    one, other = (line(task=task, label="a", gold=["a"]) for task in ("one", "other"))
    one.methods = {"fused": Answer(label="a", confidence=1)}
    assert figures([one, other]).left_out["acc,fused"] == "fused was left out of other"


def test_another_classifiers_lines_can_be_weighted():
    lines = [line(i, label="a", confidence=0.5, gold=[gold]) for i, gold in enumerate("ab")]
    assert figures(lines, weights=[3, 1]).values["acc,given"] == 0.75


def test_no_predictions_give_no_figures():
    assert figures([]).values == {}
