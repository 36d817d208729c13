import numpy as np
import pytest

from harness_plugin.core.batch import Batch
from harness_plugin.core.records import Source
from harness_plugin.methods.semantic import Semantic
from tests.synthetic import line, run, training


def voted(tau):
    votes = {
        "tokens": ["joy", "happy", "anger"],
        "probs": [0.1, 0.4, 0.2],
        "cosines": [[1, 0.25], [0.75, 0], [0.25, 1]],
        "tau": tau,
    }
    labels = ["joy", "anger"]
    return Batch([line(labels=labels, probs=[0.1, 0.2], evidence={"votes": votes})], labels)


def test_a_synonym_outvotes_the_softmax():
    # joy: 0.1 · 0.5 + 0.4 · 0.25 = 0.15; anger: 0.2 · 0.5 = 0.1.
    answers = Semantic().answer(voted(0.5))
    assert answers.probs[0] == pytest.approx([0.6, 0.4])
    assert not answers.fell_back[0]


def test_a_fitted_tau_replaces_that_of_the_run():
    assert Semantic(tau=0.8).answer(voted(0.5)).probs[0] == pytest.approx([1 / 3, 2 / 3])


def test_without_any_vote_it_falls_back_to_the_softmax():
    batch = voted(0.5)
    batch.evidence[0].votes.cosines = np.zeros((3, 2))
    answers = Semantic().answer(batch)
    assert answers.probs[0] == pytest.approx([1 / 3, 2 / 3])
    assert answers.fell_back[0]


@pytest.mark.parametrize(("tau", "joy"), [("auto", 1 / 3), (0.5, 0.6)])
def test_only_under_auto_does_a_vote_need_a_quorum(tau, joy):
    batch = voted(0.5)
    batch.evidence[0].votes.probs /= 100
    batch.documents[0].source = Source(model="m", prompt="p", settings={"tau": tau})
    assert Semantic().answer(batch).probs[0, 0] == pytest.approx(joy)


def test_labels_choose_a_tau_that_separates_neighbours_from_strangers():
    predictions = run(300, top_k=30)
    for prediction in predictions:
        prediction.evidence.votes.tau = 0.0
    # Strangers' cosines end at 0.3, and neighbours' begin at 0.5.
    assert 0.15 < Semantic.fit(training(predictions)).tau < 0.7
