import numpy as np
import pytest

from harness_plugin.core.batch import Batch, by_document, evidence_of
from tests.synthetic import line


def test_parts_of_parts_take_their_rows_from_one_computation():
    sizes = []

    @by_document
    def ids(batch):
        sizes.append(len(batch))
        return np.array([int(p.id) for p in batch.documents])

    whole = Batch([line(i) for i in range(6)], "abc")
    odd = whole.where(np.arange(6) % 2 == 1)
    assert ids(odd.where(np.array([False, True, True]))).tolist() == [3, 5]
    assert ids(odd).tolist() == [1, 3, 5]
    assert sizes == [6]


def test_a_part_is_right_beside_documents_that_lack_evidence_or_have_more_labels():
    whole = Batch([line(1, "wxyz"), line(2, "ab", probs=[1, 3])], None)
    part = whole.where(np.array([False, True]))
    assert np.exp(part.log_probs[0]) == pytest.approx([0.25, 0.75, 0, 0])


def test_evidence_comes_before_probs_and_a_probability_of_zero_stays_finite():
    foreign = line().model_copy(update={"probs": [0.0, 0.2, 0.8]})
    assert np.exp(evidence_of(foreign).loglikelihoods) == pytest.approx([1e-6, 0.2, 0.8], rel=1e-5)
    both = line(probs=[1, 1, 1]).model_copy(update={"probs": [0.0, 0.2, 0.8]})
    assert evidence_of(both) is both.evidence
    assert evidence_of(line()) is None
