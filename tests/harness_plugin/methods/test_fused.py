"""The probe, and the fused method that builds on it."""

import numpy as np
import pytest

from harness_plugin.core.errors import SecondlookError
from harness_plugin.methods.fused import Fused
from harness_plugin.methods.trajectory import Trajectory
from harness_plugin.metrics import formulas
from tests.synthetic import line, run, training


@pytest.fixture(scope="module")
def seen():
    return training(run(600))


@pytest.fixture(scope="module")
def unseen():
    return training(run(1500, seed=1)).batch


def score(metric, method, batch):
    answers = method.answer(batch)
    return metric(answers.confidence, batch.right(answers.choice), np.ones(len(batch)))


def accuracy(method, batch):
    return batch.right(method.answer(batch).choice).mean()


def test_the_probe_finds_where_errors_form_and_is_calibrated(seen, unseen):
    probe = Trajectory.fit(seen)
    effects = probe.effects()
    assert np.unravel_index(effects.argmax(), effects.shape) == (2, 3)
    assert (effects == 0).mean() > 0.4
    assert score(formulas.auroc, probe, unseen) > 0.86
    assert score(formulas.ece, probe, unseen) < 0.05


def test_the_probes_contributions_and_the_msp_make_up_its_log_odds(seen, unseen):
    probe = Trajectory.fit(seen)
    rest = probe.slope * probe.score(unseen) - probe.contributions(unseen).sum(axis=(1, 2))
    by_msp = rest[np.argsort(unseen.log_probs.max(axis=1))]
    assert (np.diff(by_msp) < 1e-4).all()


def test_features_of_another_depth_are_refused(seen):
    with pytest.raises(SecondlookError, match="33 numbers, and these have 55"):
        Trajectory.fit(seen).answer(training(run(60, layers=5)).batch)


def test_fused_beats_its_inputs(seen, unseen):
    fused, probe = Fused.fit(seen), Trajectory.fit(seen)
    assert accuracy(fused, unseen) > accuracy(probe, unseen) + 0.05
    assert score(formulas.aurc, fused, unseen) < score(formulas.aurc, probe, unseen)
    assert score(formulas.ece, fused, unseen) < 0.05


def test_a_hidden_state_of_noise_gets_no_head():
    predictions, random = run(300), np.random.default_rng(0)
    for prediction in predictions:
        prediction.evidence.hidden = random.normal(size=12)
    fused = Fused.fit(training(predictions))
    assert fused.correction.head is None
    assert "hidden" not in fused.inputs


def test_it_learns_that_long_choices_are_not_worse():
    random, predictions = np.random.default_rng(0), []
    for i in range(300):
        lengths = random.integers(10, 80, size=random.integers(2, 6))
        labels = [f"{i}.{j}".ljust(length, "x") for j, length in enumerate(lengths)]
        gold = random.integers(len(labels))
        per_character = random.normal(-1, 0.1, len(labels)) + 0.25 * np.eye(len(labels))[gold]
        evidence = {"loglikelihoods": per_character * lengths}
        predictions.append(line(i, labels, evidence=evidence, gold=[labels[gold]]))
    data = training(predictions)
    assert data.batch.right(data.batch.log_probs.argmax(axis=1)).mean() < 0.6
    assert accuracy(Fused.fit(data), data.batch) > 0.85


def test_doubtful_labels_alone_do_not_overrule_a_sure_model():
    random = np.random.default_rng(0)
    doubtful = [
        line(i, "ab", probs=random.uniform(0.49, 0.51, 2), gold=["ab"[i % 4 == 0]])
        for i in range(100)
    ]
    sure = training([line(1, "ab", probs=[0.01, 0.99])]).batch
    assert Fused.fit(training(doubtful)).answer(sure).choice.tolist() == [1]


def test_weights_undo_a_sample_that_favours_one_label():
    random = np.random.default_rng(0)
    predictions = [
        line(i, "ab", probs=random.uniform(0.4, 0.6, 2), gold=["ab"[i % 2]]) for i in range(400)
    ]
    weighted = training(predictions, weights=[9, 1] * 200)
    answers = Fused.fit(weighted).answer(weighted.batch)
    assert (answers.choice == 0).all()
    assert answers.confidence.mean() == pytest.approx(0.9, abs=0.02)
