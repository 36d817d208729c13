from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as reference

from harness_plugin.metrics import formulas

OF_CONFIDENCE = [formulas.ece, formulas.brier, formulas.auroc, formulas.aurc]


def score(metric, confidence, right):
    return float(metric(np.array(confidence, float), np.array(right, bool), np.ones(len(right))))


def test_a_case_worked_by_hand():
    case = [0.9, 0.88, 0.62, 0.3], [1, 0, 1, 0]
    assert score(formulas.ece, *case) == pytest.approx((0.78 + 0.38 + 0.3) / 4)
    assert score(formulas.brier, *case) == pytest.approx((0.01 + 0.7744 + 0.1444 + 0.09) / 4)
    assert score(formulas.auroc, *case) == pytest.approx(3 / 4)
    assert score(formulas.aurc, *case) == pytest.approx((0 + 1 / 2 + 1 / 3 + 2 / 4) / 4)
    assert score(formulas.equal_mass_ece, *case) == pytest.approx((0.1 + 0.88 + 0.38 + 0.3) / 4)
    coverage, risk = formulas.risk_coverage(np.array(case[0]), np.array(case[1], bool), np.ones(4))
    assert coverage == pytest.approx([0.25, 0.5, 0.75, 1])
    assert risk == pytest.approx([0, 1 / 2, 1 / 3, 1 / 2])


def test_zero_and_one_get_no_bin_of_their_own():
    assert formulas.equal_width_bins(np.array([0, 0.06, 0.94, 1])).tolist() == [0, 0, 14, 14]
    assert score(formulas.ece, [1, 0.95], [0, 1]) == pytest.approx(0.475)


def test_equal_mass_bins_hold_equal_numbers_and_never_split_a_tie():
    assert np.bincount(formulas.equal_mass_bins(np.linspace(0, 1, 150) ** 3)).tolist() == [10] * 15
    assert score(formulas.equal_mass_ece, [0.5] * 30, [1] * 15 + [0] * 15) == 0


def test_aurc_under_ties_is_the_mean_over_all_orders():
    confidence, right = np.array([0.9, 0.5, 0.5, 0.5, 0.2, 0.2]), np.array([1, 0, 1, 0, 1, 0])
    areas = []
    for order in map(list, permutations(range(6))):
        wrong = 1 - right[order][np.argsort(-confidence[order], kind="stable")]
        areas.append(np.mean(wrong.cumsum() / np.arange(1, 7)))
    assert score(formulas.aurc, confidence, right) == pytest.approx(np.mean(areas))


@pytest.mark.parametrize("seed", range(5))
def test_agreement_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    confidence, weights = random.random(200).round(1), random.uniform(0.1, 3, 200)
    right = random.random(200) < confidence
    assert formulas.auroc(confidence, right, weights) == pytest.approx(
        reference.roc_auc_score(right, confidence, sample_weight=weights)
    )
    assert formulas.brier(confidence, right, weights) == pytest.approx(
        reference.brier_score_loss(right, confidence, sample_weight=weights)
    )
    probs, gold = random.dirichlet(np.ones(5), 200), random.random((200, 5)) < 0.3
    chosen = probs == probs.max(axis=1, keepdims=True)
    assert formulas.macro_f1(chosen, gold, weights) == pytest.approx(
        reference.f1_score(gold, chosen, average="macro", sample_weight=weights)
    )
    assert formulas.class_auroc(probs, gold, weights) == pytest.approx(
        reference.roc_auc_score(gold, probs, sample_weight=weights)
    )


@pytest.mark.parametrize("metric", OF_CONFIDENCE)
def test_a_weight_is_that_many_copies(metric):
    random = np.random.default_rng(0)
    confidence, right = random.random(40).round(1), random.random(40) < 0.6
    counts = random.integers(0, 4, (3, 40))
    copies = [score(metric, confidence.repeat(n), right.repeat(n)) for n in counts]
    assert metric(confidence, right, counts.astype(float)) == pytest.approx(copies)
