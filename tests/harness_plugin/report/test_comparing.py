import numpy as np
import pytest
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score

from harness_plugin.report.comparing import Comparison, paired_difference
from harness_plugin.report.matching import shared_documents
from harness_plugin.report.part import split
from tests.synthetic import line


def shared(*runs):
    (found,) = shared_documents([split(run) for run in runs], list("ABC"))
    return found


def test_the_paired_interval_worked_by_hand():
    """Of 98 documents, 14 are gained and 4 lost. One more of each makes 15 and 5 of 100."""
    first, second = np.repeat([[0, 1, 1], [1, 0, 1]], [14, 4, 80], axis=1) > 0
    found = paired_difference(first, second, np.full(98, 3.0))
    radius = 1.96 * np.sqrt((0.2 - 0.1**2) / 100)
    assert found == pytest.approx((10 / 98, 0.1 - radius, 0.1 + radius), abs=1e-4)


@pytest.mark.parametrize(("gained", "lost"), [(0.01, 0.01), (0.08, 0.03)])
def test_the_paired_interval_covers_the_truth(gained, lost):
    random, covered = np.random.default_rng(0), 0
    for kinds in random.choice(3, (500, 200), p=[gained, lost, 1 - gained - lost]):
        found = paired_difference(kinds > 0, kinds != 1, np.ones(200))
        covered += found.low <= gained - lost <= found.high
    assert covered >= 0.93 * 500


def test_a_metrics_interval_is_scipys_paired_bootstrap():
    random = np.random.default_rng(0)
    right = random.random(150) < 0.7
    first = (random.random(150) + 0.3 * right) / 2
    second = first + 0.1 * right + random.random(150) / 10
    runs = [
        [line(n, label="ba"[int(right[n])], confidence=x, gold=["a"]) for n, x in enumerate(run)]
        for run in (first, second)
    ]
    (auroc,) = (x for x in Comparison(shared(*runs)).answers if x.title == "AUROC")
    assert auroc.values == pytest.approx([roc_auc_score(right, x) for x in (first, second)])

    def gap(right, first, second):
        pairs = right[:, None] > right
        return np.mean((second[:, None] > second)[pairs]) - np.mean((first[:, None] > first)[pairs])

    expected = bootstrap(
        (right, first, second), gap, paired=True, n_resamples=800, method="basic", random_state=0
    )
    (found,) = auroc.differences
    assert (found.high - found.low) / 2 == pytest.approx(1.96 * expected.standard_error, rel=0.15)
    assert found.sign == 1


def test_only_shared_documents_with_undisputed_unfitted_labels_count():
    first = [line(n, label="a", gold=["a"]) for n in range(40)]
    second = [line(n, label="b", task="renamed", text=f"text toy {n}") for n in range(10, 60)]
    second[0].text, second[1].gold, second[2].held_out = "edited", ["c"], False
    found = shared(first, second)
    assert (found.name, len(found.weights)) == ("toy / renamed", 29)
    assert (found.labelled, found.disputed, found.taught) == (27, 1, 1)
    assert Comparison(found).answers[0].values == [1, 0]


def test_an_exports_sample_judges_another_run_on_the_same_texts():
    sampled = {"audit": True, "would_accept": True, "route": "review", "decided_by": "person"}
    export = [line(n, label="a", gold=["a"], sample_rate=0.5, **sampled) for n in range(30)]
    export += [line(n, label="a", gold=["b"], sample_rate=0.25, **sampled) for n in range(30, 40)]
    export += [line(40, label="a", gold=["b"], route="review", decided_by="person")]
    export += [line(n, label="a", route="accept") for n in range(41, 100)]
    other = [line(n, label="ab"[30 <= n < 40], route="accept") for n in range(100)]
    figures = {x.title: x for x in Comparison(shared(other, export)).routing}
    assert figures["Automated"].values == [1, 0.99]
    assert figures["Wrong among the accepted"].values == pytest.approx([0, 40 / 100])
    assert (figures["Missed: b"].documents, figures["Missed: b"].values) == (10, [])


def test_in_lm_eval_a_document_stays_the_same_under_another_prompt():
    runs = [[line("d", text=text, doc_id=3, gold=["a"], label="a")] for text in ("Q: x", "x?")]
    assert shared(*runs).labelled == 1
