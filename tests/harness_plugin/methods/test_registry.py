"""The methods that are a line of arithmetic each, and what holds for all of them."""

import subprocess
import sys
from math import log

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import softmax

from harness_plugin import read_predictions
from harness_plugin.commands.apply import apply
from harness_plugin.core.batch import Batch
from harness_plugin.core.method_table import METHODS, Entry
from harness_plugin.core.pool import survey
from harness_plugin.core.settings import Settings
from harness_plugin.methods import Answers, LeftOut, Method
from harness_plugin.methods.registry import METHOD_CLASSES
from harness_plugin.metrics import figures
from tests.synthetic import fitted, line, run, training


def answer(name, prediction):
    answers = METHOD_CLASSES[name]().answer(Batch([prediction], prediction.labels))
    return prediction.labels[answers.choice[0]], pytest.approx(answers.confidence[0], abs=1e-6)


def test_the_table_has_the_methods_that_settings_accept():
    assert tuple(METHOD_CLASSES) == tuple(METHODS)


def test_every_entry_names_a_method():
    assert all(issubclass(method, Method) for method in METHOD_CLASSES.values())


def test_settings_check_a_name_without_importing_a_method():
    program = (
        "import sys; from harness_plugin.core.settings import Settings; Settings(methods='fused');"
        "sys.exit('harness_plugin.methods' in sys.modules or 'scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


class Contrary(Method):
    """A toy: the least likely label, with the share of the labels on which that was right."""

    needs_gold = True
    share: float

    @classmethod
    def fit(cls, training):
        return cls(share=training.batch.right(training.batch.log_probs.argmin(axis=1)).mean())

    def answer(self, batch):
        return Answers(batch.log_probs.argmin(axis=1), np.full(len(batch), self.share))


def test_a_new_method_takes_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(METHODS, "contrary", Entry(f"{__name__}:Contrary"))
    assert Settings(methods="contrary").wants("contrary")

    lines = [line(i, "ab", probs=[0.8, 0.2], gold=["ab"[i % 4 == 0]]) for i in range(60)]
    assert fitted(tmp_path, lines).fits[0].methods["contrary"] == Contrary(share=0.25)
    calibrator, given, out = (str(tmp_path / x) for x in ("fitted.json", "fitted.jsonl", "out"))
    assert CliRunner().invoke(apply, [calibrator, given, "--out", out]).exit_code == 0
    predictions = list(read_predictions(out))
    assert {p.methods["contrary"].label for p in predictions} == {"b"}
    values = figures(predictions, standard_errors=False).values
    assert (values["acc,contrary"], values["ece,contrary"]) == pytest.approx((0.25, 0))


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
