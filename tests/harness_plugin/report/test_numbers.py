import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_fscore_support

from harness_plugin.core.records import Distracted, Votes
from harness_plugin.metrics.formulas import equal_width_bins
from harness_plugin.report import internals, tables
from harness_plugin.report.curves import by_bin, cuts
from harness_plugin.report.part import split
from tests.synthetic import line, run


def test_reliability_points_are_scikit_learns():
    random = np.random.default_rng(0)
    confidence = random.beta(5, 1, 300)
    right = random.random(300) < confidence**2
    points = by_bin(equal_width_bins(confidence), confidence, right, np.ones(300))
    found = [[p.right.share for p in points], [p.x for p in points]]
    np.testing.assert_allclose(found, calibration_curve(right, confidence, n_bins=15))


def test_a_cut_off_never_splits_a_tie():
    found = cuts(np.array([0.5, 0.9, 0.5, 0.1]), np.array([1, 1, 0, 0], bool), np.ones(4))
    assert [(x.confidence, x.accepted, x.error.share) for x in found] == [
        ("0.900", 0.25, 0),
        ("0.500", 0.75, 1 / 3),
        ("0.100", 1, 0.5),
    ]


def test_label_rows_are_scikit_learns():
    gold, said = np.random.default_rng(1).choice(["a", "b", "c"], (2, 90)).tolist()
    (part,) = split(line(n, gold=[gold[n]], label=said[n], confidence=0.5) for n in range(90))
    rows = sorted(tables.label_rows(part))
    precision, recall, _, support = precision_recall_fscore_support(gold, said)
    np.testing.assert_allclose(
        [(x.precision.share, x.recall.share, x.recall.of) for x in rows],
        np.c_[precision, recall, support],
    )


def test_a_cut_off_has_the_digits_that_it_takes_to_accept_the_same_answers():
    confidence = np.append(1 - 10 ** -np.random.default_rng(0).uniform(0.5, 9, 200), [1] * 30)
    found = cuts(confidence, np.ones(230, bool), np.ones(230))
    assert found[0].confidence == "1.000" and len({x.confidence for x in found}) == 6
    for cut in found:
        assert (confidence >= float(cut.confidence)).mean() == pytest.approx(cut.accepted)


def exported(count, label, gold, *, accepted=True, audit=False, **fields):
    """Lines as `export --all` writes them, with an audit sample of one in ten."""
    waits = audit or not accepted
    routing = {"would_accept": accepted, "audit": audit, "sample_rate": 0.1, "confidence": 0.5}
    verdict = {"gold": [gold], "decided_by": "person"} if gold else {}
    return [
        line(
            f"{label} {gold} {accepted} {audit} {fields} {n}",
            route="review" if waits or gold else "accept",
            label=label,
            **routing | verdict | fields,
        )
        for n in range(count)
    ]


def test_only_the_audit_sample_of_an_export_estimates_a_rate():
    sample = exported(36, "a", "a", audit=True) + exported(4, "a", "b", audit=True)
    sample += exported(10, "b", "a", accepted=False, audit=True)
    doubtful = exported(90, "b", "a", accepted=False)
    overruled = exported(25, "a", "b", review_probability=1)
    taught = exported(30, "a", "a", audit=True, held_out=False)
    (part,) = split(sample + doubtful + overruled + taught + exported(305, "a", None))
    assert (part.rates.error.count, part.rates.error.of, part.rates.error.share) == (4, 40, 0.1)
    assert (part.rates.automated.share, len(part.labelled)) == (0.8, 50)
    assert tables.summarise(part).accuracy.share == pytest.approx(36 / 50)
    assert tables.MethodTable(part).value("acc", "given") == pytest.approx(36 / 50)
    assert len(tables.confident_mistakes(part)) == tables.DOCUMENTS_SHOWN


def test_two_hand_picked_mistakes_are_no_error_rate():
    (part,) = split(
        exported(2, "a", "b") + exported(98, "a", None) + exported(30, "b", "b", accepted=False)
    )
    assert (part.rates.error.of, part.random) == (0, False)
    assert not tables.summarise(part).accuracy.enough
    assert not any(row.recall.enough for row in tables.label_rows(part))


def test_a_rare_labels_row_is_about_the_texts_whose_right_label_it_is():
    """The model never accepts a text as "b", and yet lets 26 of the 48 through as "a"."""
    missed = exported(26, "a", "b", audit=True) + exported(200, "a", "a", audit=True)
    caught = exported(22, "b", "b", accepted=False, audit=True)
    (part,) = split(missed + caught + exported(198, "b", "b", accepted=False))
    (row,) = (row for row in tables.label_rows(part) if row.label == "b")
    assert row.routing.missed.share == pytest.approx(26 / 48)
    assert (row.reviewed.share, row.recall.share) == pytest.approx((22 / 48, 22 / 48))


def test_an_export_of_the_first_release():
    decided = {"route": "review", "decided_by": "person", "gold": ["a"], "probs": [0.5, 0.3, 0.2]}
    sampled = {"audit": True, "review_probability": 0.02, **decided}
    lines = [line(n, label="ab"[n < 4], reason="audit", **sampled) for n in range(16)]
    # A later fit would have accepted these, but no sample had drawn them.
    lines += [line(f"x{n}", label="a", review_probability=1, **decided) for n in range(204)]
    (part,) = split(lines)
    assert (part.rates.error.count, part.rates.error.of, part.decided_only) == (4, 16, True)


@pytest.mark.parametrize(("labelled", "used"), [(100, 100), (97, 0), (60, 0)])
def test_a_data_sets_labels_are_random_only_where_it_has_all(labelled, used):
    golds = [["a"]] * labelled + [None] * (100 - labelled)
    (part,) = split(line(n, label="a", route="accept", gold=x) for n, x in enumerate(golds))
    assert (part.rates.error.of, len(part.labelled)) == (used, labelled)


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
    assert [(p.x, p.right.share) for p in mu.points] == [(0, 1), (pytest.approx(0.6), 0)]


def test_the_feature_that_marks_wrong_answers_is_found():
    (part,) = split(run(400))
    always, widest, *_ = internals.trajectories(part).features
    assert (always.feature, widest.feature) == ("direction to final", "curvature")
    assert widest.second[-1] - widest.first[-1] == pytest.approx(1.5, abs=0.3)
