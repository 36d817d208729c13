import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_fscore_support

from harness_plugin.core.records import Distracted, Votes
from harness_plugin.metrics.formulas import equal_width_bins
from harness_plugin.report import internals, tables
from harness_plugin.report.part import split
from harness_plugin.report.rates import by_bin, cuts, rate
from tests.synthetic import line, run


@pytest.mark.parametrize(("hits", "size"), [(0, 5), (3, 10), (40, 40)])
def test_intervals_are_wilsons(hits, size):
    found = rate(np.arange(size) < hits, np.full(size, 7.0))
    expected = binomtest(hits, size).proportion_ci(method="wilson")
    assert found == pytest.approx((hits / size, *expected, size), abs=1e-4)


def test_reliability_points_are_scikit_learns():
    random = np.random.default_rng(0)
    confidence = random.beta(5, 1, 300)
    right = random.random(300) < confidence**2
    points = by_bin(equal_width_bins(confidence), confidence, right, np.ones(300))
    found = [[p.rate.value for p in points], [p.x for p in points]]
    np.testing.assert_allclose(found, calibration_curve(right, confidence, n_bins=15))


def test_a_cut_off_never_splits_a_tie():
    found = cuts(np.array([0.5, 0.9, 0.5, 0.1]), np.array([1, 1, 0, 0], bool), np.ones(4))
    assert [(x.confidence, x.accepted, x.error.value) for x in found] == [
        (0.9, 0.25, 0),
        (0.5, 0.75, 1 / 3),
        (0.1, 1, 0.5),
    ]


def test_label_rows_are_scikit_learns():
    gold, said = np.random.default_rng(1).choice(["a", "b", "c"], (2, 90)).tolist()
    (part,) = split(line(n, gold=[gold[n]], label=said[n], confidence=0.5) for n in range(90))
    rows = sorted(tables.label_rows(part))
    precision, recall, _, support = precision_recall_fscore_support(gold, said)
    np.testing.assert_allclose(
        [(x.precision.value, x.recall.value, x.gold) for x in rows],
        np.c_[precision, recall, support],
    )


def test_an_exports_labels_stand_for_the_documents_that_were_not_reviewed():
    reviewed = {"gold": ["a"], "route": "review", "decided_by": "person", "confidence": 0.5}
    doubtful = [line(n, label="b", review_probability=1, **reviewed) for n in range(10)]
    audit = {"audit": True, "reason": "audit", "review_probability": 0.02, **reviewed}
    (part,) = split([*doubtful, line("x", label="a", **audit), line("y", label="b", **audit)])
    summary = tables.summarise(part)
    assert summary.accuracy.value == pytest.approx(50 / 110)
    assert tables.MethodTable(part).value("acc", "given") == pytest.approx(50 / 110)
    assert (summary.accepted_error.value, summary.accepted_error.documents) == (0.5, 2)
    assert summary.accepted is None
    assert summary.commonest == ("a", pytest.approx(1))


def test_neighbours_share_a_labels_votes():
    cosines = [[1, 0], [0.75, 0.25], [0, 1]]
    votes = Votes(tokens=[" a", "ay", "b"], probs=[0.25, 0.25, 0.5], cosines=cosines, tau=0.5)
    (part,) = split([line(labels="ab", probs=[0.3, 0.7], evidence={"votes": votes})])
    assert part.neighbours.of("a") == [
        ("a", 1, pytest.approx(2 / 3)),
        ("ay", 0.75, pytest.approx(1 / 3)),
    ]


def test_instability_is_set_against_the_first_answer():
    def hinted(id_, gold, answer):
        hint = Distracted(style="probe", hinted=1, answer=answer, confidence=0.6)
        return line(
            id_, "ab", probs=[0.9, 0.1], evidence={"distracted": [hint]}, gold=[gold], label="b"
        )

    (part,) = split([hinted(1, "a", 0), hinted(2, "a", 0), hinted(3, "b", 1)])
    mu, _ = internals.instabilities(part)
    assert [(p.x, p.rate.value) for p in mu.points] == [(0, 1), (pytest.approx(0.6), 0)]


def test_the_feature_that_marks_wrong_answers_is_found():
    (part,) = split(run(400))
    always, widest, *_ = internals.trajectories(part).features
    assert (always.feature, widest.feature) == ("direction to final", "curvature")
    assert widest.second[-1] - widest.first[-1] == pytest.approx(1.5, abs=0.3)
