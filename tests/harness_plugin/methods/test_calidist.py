from math import exp

import numpy as np
import pytest

from harness_plugin.core.batch import Batch
from harness_plugin.methods.calidist import CaliDist, instability, raw_stability
from tests.synthetic import line, run, training


def hinted(*answers, **fields):
    hints = [{"style": "probe", "hinted": 1, "answer": a, "confidence": c} for a, c in answers]
    evidence = {"distracted": hints} | fields.pop("evidence", {})
    return line(evidence=evidence, **fields)


def test_a_case_worked_by_hand():
    # μ = (0.6 + 0.3) / 3, δ = |0.8 − 0.6|, λ_raw = 0.7 / 0.2, λ = 10 · (3.5 − 1) / (11 − 1).
    prediction = hinted((1, 0.6), (0, 0.9), (2, 0.3), probs=[0.8, 0.15, 0.05])
    batch = Batch([prediction], prediction.labels)
    method = CaliDist(scale="minmax", knots=[1, 11], levels=[0, 10], alpha=2, beta=3)
    assert instability(prediction.evidence) == pytest.approx((0.3, 0.2), abs=1e-6)
    assert raw_stability(batch) == pytest.approx([3.5], abs=1e-5)
    assert method.stability(batch) == pytest.approx([2.5], abs=1e-5)
    answers = method.answer(batch)
    assert answers.choice.tolist() == [0]
    assert answers.confidence == pytest.approx([0.8 / (1 + exp(-1.5))], abs=1e-5)


def test_it_runs_on_a_stated_confidence():
    prediction = hinted((2, 0.9), (1, 0.5), evidence={"stated": {"answer": 2, "confidence": 0.9}})
    assert instability(prediction.evidence) == pytest.approx((0.25, 0.2))
    flat = CaliDist(scale="robust", knots=[1], levels=[5], alpha=5, beta=1)
    answers = flat.answer(Batch([prediction], prediction.labels))
    assert (answers.choice[0], answers.confidence[0]) == (2, pytest.approx(0.45))


def test_one_tiny_delta_flattens_min_max_but_not_the_default():
    predictions = run(200)
    predictions[0] = hinted(
        (0, 0.7),
        evidence={"stated": {"answer": 0, "confidence": 0.7}},
        labels=predictions[0].labels,
        gold=["label0"],
    )
    data = training(predictions)
    robust = CaliDist.fit(data)
    paper = CaliDist.fit(training(predictions, scale="minmax"))
    assert np.median(paper.stability(data.batch)) < 0.001
    assert np.median(robust.stability(data.batch)) == pytest.approx(5, abs=0.1)
    assert -5 <= paper.alpha <= 5
    assert 0.1 <= paper.beta <= 5


def test_only_the_default_can_raise_an_underconfident_models_confidence():
    predictions = run(400, sharpness=0.3)
    gaps = {}
    for scale in ("robust", "minmax"):
        data = training(predictions, scale=scale)
        answers = CaliDist.fit(data).answer(data.batch)
        gaps[scale] = np.mean(answers.confidence - data.batch.right(answers.choice))
    assert gaps["minmax"] < -0.2
    assert abs(gaps["robust"]) < 0.04
    assert CaliDist.fit(training(run(400))).power == 1


@pytest.mark.parametrize("scale", ["robust", "minmax"])
def test_the_fit_has_the_lowest_brier_score_nearby(scale):
    data = training(run(300), scale=scale)
    fitted = CaliDist.fit(data)

    def brier(method):
        answers = method.answer(data.batch)
        return np.mean((answers.confidence - data.batch.right(answers.choice)) ** 2)

    for alpha, beta in [(-5, 0.1), (-3, 0.5), (0, 1), (2, 2), (-5, 5)]:
        assert (
            brier(fitted) <= brier(fitted.model_copy(update={"alpha": alpha, "beta": beta})) + 1e-6
        )
