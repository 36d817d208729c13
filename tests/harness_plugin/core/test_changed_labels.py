import numpy as np
import pytest

from harness_plugin.core.changed_labels import with_current_evidence
from harness_plugin.core.records import Prediction

EVIDENCE = {
    "loglikelihoods": np.log([0.1, 0.2, 0.2]).tolist(),
    "votes": {"tokens": ["x"], "probs": [0.5], "cosines": [[0.25, 0.75, 0.5]], "tau": 0.3},
    "distracted": [{"style": "assertion", "hinted": 2, "answer": 1, "confidence": 0.6}],
    "stated": {"answer": 2, "confidence": 0.9},
    "samples": [2, -1, 1],
    "hidden": [1.0, 2.0],
}
LINE = {"task": "t", "id": "1", "text": "x", "label": "a", "confidence": 0.5, "evidence": EVIDENCE}


def test_merged_labels_add_up_and_an_added_one_is_unlikely():
    line = LINE | {"labels": ["a", "b", "new"], "scored_labels": ["a", "b", "a"]}
    prediction = Prediction.model_validate(with_current_evidence(line))
    evidence = prediction.evidence
    assert np.exp(evidence.loglikelihoods) == pytest.approx([0.3, 0.2, 0.0005], rel=1e-5)
    assert evidence.votes.cosines.tolist() == [[0.5, 0.75, 0]]
    assert (evidence.distracted[0].hinted, evidence.distracted[0].answer) == (0, 1)
    assert (evidence.stated.answer, evidence.samples) == (0, [0, -1, 1])
    assert evidence.hidden.tolist() == [1, 2]
    assert "scored_labels" not in prediction.model_dump()


@pytest.mark.parametrize("scored", [None, "other use", ["a", "unknown", "b"], ["a", "b"]])
def test_any_other_line_is_left_as_it_is(scored):
    line = LINE | {"labels": ["a", "b", "c"], "scored_labels": scored}
    assert with_current_evidence(line) is line
