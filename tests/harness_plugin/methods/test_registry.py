"""The methods that are a line of arithmetic each, and what holds for all of them."""

from math import log

import numpy as np
import pytest
from scipy.special import softmax

from harness_plugin.core.batch import Batch
from harness_plugin.core.method_table import METHODS
from harness_plugin.core.pool import survey
from harness_plugin.methods import LeftOut
from harness_plugin.methods.registry import METHOD_CLASSES
from tests.synthetic import line, run, training


def answer(name, prediction):
    answers = METHOD_CLASSES[name]().answer(Batch([prediction], prediction.labels))
    return prediction.labels[answers.choice[0]], pytest.approx(answers.confidence[0], abs=1e-6)


def test_the_table_has_the_methods_that_settings_accept():
    assert tuple(METHOD_CLASSES) == tuple(METHODS)


def test_softmax_normalises_over_the_labels():
    assert answer("softmax", line(probs=[0.01, 0.03, 0.01])) == ("b", 0.6)


def test_softmax_survives_impossible_labels():
    prediction = line(evidence={"loglikelihoods": [-np.inf, -5000, -np.inf]})
    assert answer("softmax", prediction) == ("b", 1)


def test_verbalized_is_what_the_model_said():
    prediction = line(evidence={"stated": {"answer": 2, "confidence": 0.7}})
    assert answer("verbalized", prediction) == ("c", 0.7)


ENTROPY_631 = -(0.6 * log(0.6) + 0.3 * log(0.3) + 0.1 * log(0.1))


@pytest.mark.parametrize(
    ("samples", "label", "self_consistency", "entropy", "fsd"),
    [
        ([1] * 6 + [0] * 3 + [2], "b", 0.6, 1 - ENTROPY_631 / log(3), 0.3),
        ([2] * 5, "c", 1, 1, 1),
        ([1, 0, 0, 1], "b", 0.5, 0, 0),
        ([-1] * 6 + [0] * 3 + [2], "a", 0.3, 1 - ENTROPY_631 / log(3), 0.2),
    ],
)
def test_sampling_baselines(samples, label, self_consistency, entropy, fsd):
    prediction = line(evidence={"samples": samples})
    assert answer("self_consistency", prediction) == (label, self_consistency)
    assert answer("entropy", prediction) == (label, entropy)
    assert answer("fsd", prediction) == (label, fsd)


@pytest.mark.parametrize("temperature", [0.5, 1, 4])
def test_temperature_recovers_the_true_one_and_keeps_every_answer(temperature):
    random = np.random.default_rng(0)
    predictions = []
    for i, scores in enumerate(random.normal(size=(2000, 3)) * 2):
        gold = [random.choice(["a", "b", "c"], p=softmax(scores)).item()]
        predictions.append(line(i, evidence={"loglikelihoods": scores * temperature}, gold=gold))
    data = training(predictions)
    fitted = METHOD_CLASSES["temperature"].fit(data)
    assert fitted.temperature == pytest.approx(temperature, rel=0.1)
    assert (fitted.answer(data.batch).choice == data.batch.log_probs.argmax(axis=1)).all()


def test_debiased_divides_by_the_mean_distribution():
    rows = [[0.9, 0.1]] * 10 + [[0.7, 0.3]] * 10
    predictions = [line(i, "ab", probs=row) for i, row in enumerate(rows)]
    method = METHOD_CLASSES["debiased"].without_gold(survey((p, 1) for p in predictions)[0])
    assert method.means == pytest.approx([0.8, 0.2])
    # (0.7 / 0.8, 0.3 / 0.2), normalised.
    assert method.answer(Batch(predictions, "ab")).probs[-1] == pytest.approx([7 / 19, 12 / 19])


def test_debiased_does_not_favour_a_label_that_few_questions_offer():
    predictions = [line(i, "ab", probs=[1, 1]) for i in range(30)] + [line(30, probs=[1, 1, 1])]
    method = METHOD_CLASSES["debiased"].without_gold(survey((p, 1) for p in predictions)[0])
    assert method.means == pytest.approx([1 / 3] * 3)


def test_debiased_refuses_a_few_documents():
    with pytest.raises(LeftOut, match="needs 20 documents, not 5"):
        METHOD_CLASSES["debiased"].without_gold(survey((p, 1) for p in run(5))[0])
