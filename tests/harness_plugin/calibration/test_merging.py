import numpy as np
import pytest

from harness_plugin.calibration.merging import merge_files
from harness_plugin.calibration.sampling import MAX_WEIGHT, Coverage, capped
from harness_plugin.core.errors import SecondlookError
from harness_plugin.files.predictions_file import write_predictions
from tests.synthetic import SOURCE, line

DOUBTFUL = {"route": "review", "audit": False, "review_probability": 1, "probs": [1, 1, 2]}
AUDITED = {"route": "review", "audit": True, "review_probability": 0.02, "probs": [8, 1, 1]}
ACCEPTED = AUDITED | {"route": "accept", "audit": False}
VERDICT = {"gold": ["b"], "decided_by": "person"}


def the_run(**fields):
    return [line(i, **how, **fields) for i, how in enumerate([DOUBTFUL, AUDITED, ACCEPTED])]


def the_export():
    return the_run(**VERDICT)[:2]


@pytest.fixture
def gathered(tmp_path):
    def gather_files(*files):
        paths = [tmp_path / f"{i}.jsonl" for i in range(len(files))]
        for path, predictions in zip(paths, files, strict=True):
            write_predictions(path, predictions)
        (pool,) = merge_files(paths)
        return pool

    return gather_files


def labels_of(gathered):
    return [(x.prediction.id, *x.prediction.gold, x.weight, x.uniform) for x in gathered.labels]


def test_an_export_is_weighted_and_only_its_audit_sample_is_uniform(gathered):
    result = gathered(the_export())
    assert labels_of(result) == [("0", "b", 1, False), ("1", "b", 50, True)]
    assert result.pool.label_means()[0] == pytest.approx((0.25 + 50 * 0.8) / 51)


def test_a_fully_labelled_run_is_uniform_whatever_its_routing(gathered):
    assert labels_of(gathered(the_run(gold=["a"]))) == [(str(i), "a", 1, True) for i in range(3)]


def test_a_partly_labelled_run_is_not_uniform(gathered):
    result = gathered([line(9, **ACCEPTED), *the_run(gold=["a"])])
    assert labels_of(result) == [(str(i), "a", 1, False) for i in range(3)]
    assert result.partly_labelled


@pytest.mark.parametrize("order", [1, -1])
def test_the_exports_gold_wins_in_either_order(gathered, order):
    result = gathered(*[the_run(gold=["a"]), the_export()][::order])
    assert labels_of(result) == [("0", "b", 1, True), ("1", "b", 1, True), ("2", "a", 1, True)]


@pytest.mark.parametrize("order", [1, -1])
def test_nothing_counts_twice_and_unlabelled_lines_serve(gathered, order):
    result = gathered(*[the_run(), the_export(), the_run(), the_export()][::order])
    assert labels_of(result) == [("0", "b", 1, False), ("1", "b", 50, True)]
    assert result.pool.documents == 3
    assert result.pool.label_means()[0] == pytest.approx((0.25 + 0.8 + 0.8) / 3)


def test_a_label_without_evidence_borrows_it_from_the_run(gathered):
    (label,) = gathered([line(0, **VERDICT)], the_run()).labels
    assert label.prediction.evidence.loglikelihoods.argmax() == 2


def test_a_label_never_attaches_to_other_text(gathered):
    result = gathered([line(0, text="old", **VERDICT)], the_run())
    assert result.labels[0].prediction.evidence is None
    assert result.audits_open == 1


def test_an_export_of_another_model_is_refused(gathered):
    with pytest.raises(SecondlookError, match="'big'"):
        gathered(the_run(source=SOURCE.model_copy(update={"model": "big"})), the_export())


def test_weights_are_capped_for_fitting_only():
    assert [Coverage().sampling(p)[0] for p in the_export()] == [1, 50]
    assert capped(np.array([1, 1000.0])).tolist() == [1, MAX_WEIGHT]
    assert capped(np.array([50, 80.0])).tolist() == [50, 80]
