"""The rates against a case worked by hand, and against simulations in which the truth is known."""

import numpy as np
import pytest
from scipy.stats import binomtest

from review_queue.rates import Row, Tally, measure, measure_each, sentences, wilson_interval


def text(label, verdict="", *, accepted=True, rate=0.1, **fields):
    """A sampled text. Without a verdict it still waits."""
    row = Row(None, accepted, False, label, True, rate, verdict=tuple(verdict.split()))
    return row._replace(**fields)


def unsampled(label, *, accepted=True, **fields):
    return Row(None, accepted, False, label)._replace(**fields)


@pytest.mark.parametrize(("count", "n"), [(0, 1), (1, 1), (0, 50), (3, 50), (700, 1000)])
def test_the_interval_matches_scipy(count, n):
    expected = binomtest(count, n).proportion_ci(method="wilson")
    assert wilson_interval(count / n, n) == pytest.approx(tuple(expected))


def test_a_case_worked_by_hand():
    rates = measure(
        Tally(
            {
                unsampled("fine"): 640,
                unsampled("hate", accepted=False): 100,
                # One in ten of these was sampled, and each stands for 10 texts.
                text("fine", "fine"): 54,
                text("fine", "hate"): 6,
                # One in two of these was, and each stands for 2.
                text("fine", "fine", rate=0.5): 90,
                text("hate", "hate", rate=0.5): 25,
                text("hate", "fine", rate=0.5): 5,
                # Half of these still wait, so the others stand for 4 each.
                text("hate", "hate", accepted=False, rate=0.5): 20,
                text("hate", accepted=False, rate=0.5): 20,
                text("fine", "hate", held_out=False): 40,
            }
        ),
        labels=["threat"],
    )
    assert (rates.texts, rates.accepted) == (1000, 860)
    assert (rates.sample.labels, rates.sample.waiting, rates.sample.taught) == (200, 20, 40)
    assert (rates.error.count, rates.error.of) == (11, 180)
    assert rates.error.share == pytest.approx((60 + 10) / (600 + 240))
    # The variance of a ratio is Σ w²(y − p)² / (Σw)², and here p is 1/12.
    squares = (6 * 10**2 + 5 * 2**2) * (11 / 12) ** 2 + (54 * 10**2 + 115 * 2**2) / 12**2
    assert rates.error.size == pytest.approx((1 / 12) * (11 / 12) / (squares / 840**2))

    hate = rates.of("hate")
    assert (hate.accepted, hate.missed.count, hate.missed.of) == (30, 6, 51)
    assert hate.missed.share == pytest.approx(60 / (60 + 50 + 80))
    assert hate.wrongly_accepted.share == pytest.approx(5 / 30)
    assert rates.of("fine").missed.share == pytest.approx(10 / (540 + 180 + 10))
    assert rates.of("fine").wrongly_accepted.share == pytest.approx(60 / (600 + 180))
    assert list(rates.by_label) == ["fine", "hate", "threat"]
    assert sentences.in_full(rates.of("threat").missed) == "too few to tell (no labels)"
    assert sentences.basis(rates) == (
        "The rates are about the 1,000 texts routed with no calibrator, and rest on 200 labels "
        "from the audit sample. They leave out 40 labels that may have taught the calibrator. The "
        "sample lacks the labels of 20 texts."
    )


def test_a_verdict_outside_the_sample_estimates_nothing():
    picked = text("fine", "hate", sampled=False)
    rates = measure(Tally({text("fine", "fine"): 30, picked: 500}))
    assert sentences.in_full(rates.error) == "0.0% (0.0% to 11.4%; 0 of 30)"


def test_a_few_labels_give_their_count_and_no_rate():
    error = measure(Tally({text("fine", "hate"): 2})).error
    assert sentences.in_full(error) == "too few to tell (2 of 2)"
    assert error.as_json() == {"count": 2, "of": 2, "rate": None, "interval": None}


def test_many_caught_examples_do_not_vouch_for_accepted_texts_that_nobody_has_seen():
    caught = {text("hate", "hate", accepted=False): 100}
    for decided, enough in ((0, False), (5, False), (1000, True)):
        tally = Tally(caught | {text("fine", "fine"): decided, text("fine"): 1000 - decided})
        assert measure(tally).of("hate").missed.enough == enough


def test_texts_that_were_decided_before_they_were_drawn_stand_for_themselves_alone():
    overruled = {text("fine", "hate", late=True): 30}
    assert not measure(Tally(overruled | {text("fine"): 970})).error.enough
    error = measure(Tally(overruled | {text("fine"): 870, text("fine", "fine"): 100})).error
    assert error.share == pytest.approx(0.03)


def test_a_line_without_a_rate_gets_the_commonest():
    tally = Tally({text("a", "a"): 30, text("a", "a", rate=0.5): 10, text("a", "b", rate=None): 8})
    assert measure(tally).error.share == pytest.approx(80 / (300 + 20 + 80))


def test_each_calibrator_has_its_own_figures():
    tally = Tally({text("a", "b", calibrator="old"): 90, text("a", "a", calibrator="new"): 30})
    found = [(x.calibrator, x.texts, x.error.share) for x in measure_each(tally, "new")]
    assert found == [("new", 30, 0), ("old", 90, 1)]


# A text's right label, what routing does with it, and how common that is in each of two batches.
KINDS = {
    ("fine", "fine", True): (0.790, 0.700),
    ("fine", "hate", True): (0.010, 0.020),
    ("fine", "hate", False): (0.120, 0.150),
    ("hate", "fine", True): (0.015, 0.050),
    ("hate", "hate", True): (0.025, 0.030),
    ("hate", "fine", False): (0.040, 0.050),
}


def simulated(random, texts, rates, *, decided=(1, 1), picked=0):
    """`decided` is the share of the sample that is done, of accepted texts and of the others.
    People had decided the share `picked` of all wrong answers before the sample was drawn."""
    tally = Tally()
    for batch, rate in enumerate(rates):
        counts = random.multinomial(texts, [shares[batch] for shares in KINDS.values()])
        for (right, label, accepted), n in zip(KINDS, counts, strict=True):
            drawn = random.binomial(n, rate)
            late = random.binomial(drawn, picked * (right != label))
            done = random.binomial(drawn - late, decided[not accepted])
            kind = {"accepted": accepted, "rate": rate}
            tally[unsampled(label, accepted=accepted)] += n - drawn
            tally[text(label, right, late=True, **kind)] += late
            tally[text(label, right, **kind)] += done
            tally[text(label, **kind)] += drawn - late - done
    return tally


@pytest.mark.parametrize(
    ("rates", "options"),
    [
        ((0.1, 0.1), {}),
        ((0.4, 0.05), {}),
        ((0.3, 0.3), {"decided": (0.3, 0.9)}),
        ((0.3, 0.3), {"decided": (0.4, 0.4), "picked": 0.3}),
    ],
    ids=["one rate", "two rates", "accepted texts wait longer", "mistakes were picked out"],
)
def test_the_intervals_cover_the_truth(rates, options):
    random = np.random.default_rng(0)
    # Both batches have 5,000 texts, so the truth follows from the sums of the shares in KINDS.
    truth = np.array([(0.03 + 0.065) / 1.64, 0.065 / 0.21, 0.03 / 0.085])
    values, covered, shown = [], np.zeros(3), np.zeros(3)
    for _ in range(500):
        found = measure(simulated(random, 5000, rates, **options))
        estimates = [found.error, found.of("hate").missed, found.of("hate").wrongly_accepted]
        low, high = np.array([x.interval for x in estimates]).T
        enough = np.array([x.enough for x in estimates])
        values.append([x.share for x in estimates])
        covered += enough & (low <= truth) & (truth <= high)
        shown += enough
    print(f"covered {covered / shown}, shown {shown}, mean {np.mean(values, 0)}, truth {truth}")
    assert (shown[:2] > 475).all()
    assert (covered / shown > 0.92).all()
    assert np.mean(values, axis=0) == pytest.approx(truth, rel=0.04)
